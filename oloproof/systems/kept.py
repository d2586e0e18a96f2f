"""Noticing what an app keeps in its modules between calls, which the run's systems then share."""

import os
import sys
from collections.abc import Container, Iterator, Sequence
from inspect import getattr_static
from types import ModuleType
from typing import Any

_NAMED = 3


class KeptState:
    """The modules' variables as they are now, with the attributes of their classes and objects."""

    def __init__(self, files: Container[str]) -> None:
        self._modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if type(module) is ModuleType and _is_among(name, module, files)
        }
        self._before = {name: (value, _size(value)) for name, value in self._variables()}

    def _variables(self) -> Iterator[tuple[str, Any]]:
        for module_name, module in self._modules.items():
            for name, value in vars(module).copy().items():
                yield f"{module_name}.{name}", value
                kind = value if issubclass(type(value), type) else type(value)
                if kind.__module__ in self._modules and getattr_static(value, "__dict__", None):
                    for attribute, held in vars(value).copy().items():
                        yield f"{module_name}.{name}.{attribute}", held

    def changed(self) -> list[str]:
        """What has been set or filled since. Counters and lists are taken for bookkeeping."""
        names = []
        for name, value in self._variables():
            old, size = self._before.get(name, (None, None))
            is_bookkeeping = type(old) in (int, float) or name.endswith("__")
            if not (is_bookkeeping or (value is old and _size(value) == size)):
                names.append(name)
        return names


def _is_among(name: str, module: ModuleType, files: Container[str]) -> bool:
    file = vars(module).get("__file__")
    return os.path.abspath(file) in files if file else name == "__main__"  # a notebook has no file


def _size(value: Any) -> int | None:
    return len(value) if issubclass(type(value), dict) else None


def sharing_warning(names: Sequence[str]) -> str:
    return (
        f"The app keeps {', '.join(names[:_NAMED])} between calls, and the systems being compared "
        "share that. If it depends on `params`, key it by them, or one system answers for another."
    )
