"""Noticing what an app keeps in its modules between calls, which the run's systems then share."""

import os
import sys
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from dis import get_instructions
from inspect import getargs, getattr_static, unwrap
from types import CodeType, FunctionType, ModuleType
from typing import Any

from oloproof.systems.loading import words_in

_NO_ARGUMENT = {"self", "cls", None}


class KeptState:
    """The modules' variables as they are now, with the attributes of their classes and objects,
    and the closures of their functions. Each is named by its dotted path."""

    def __init__(self, files: Container[str]) -> None:
        self._modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if type(module) is ModuleType and _is_among(name, module, files)
        }
        self.values = dict(self._variables(self._modules))
        self._sizes = {name: _size(value) for name, value in self.values.items()}

    def _variables(self, modules: Iterable[str]) -> Iterator[tuple[str, Any]]:
        for module_name in modules:
            for name, value in vars(self._modules[module_name]).copy().items():
                yield f"{module_name}.{name}", value
                for part, held in self._parts(value).items():
                    yield f"{module_name}.{name}.{part}", held

    def _parts(self, value: Any) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        if type(value) is ModuleType or _module_of(value) not in self._modules:
            return parts
        if type(value) is FunctionType:
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with suppress(ValueError):  # an empty cell
                    parts[name] = cell.cell_contents
        elif getattr_static(value, "__dict__", None):
            parts = vars(value).copy()
        return parts

    def changed(self) -> list[str]:
        """What has been set or filled since. Counters and lists are taken for bookkeeping."""
        names = []
        for name, value in self._variables(self._modules):
            old = self.values.get(name)
            is_bookkeeping = type(old) in (int, float) or name.endswith("__")
            if not (is_bookkeeping or (value is old and _size(value) == self._sizes.get(name))):
                names.append(name)
        return names

    def named_by(self, function: Any) -> set[str]:
        """The variables that its code names, itself or through other code of the modules."""
        words, modules = {"__init__", "__call__"}, set[str]()
        named, found = set[str](), [function]
        while found:
            words.update(*map(words_in, filter(callable, found)))
            modules.update(map(_module_of, found))
            new = {
                name
                for name, _ in self._variables(modules & self._modules.keys())
                if _last_word(name) in words and name not in named
            }
            named |= new
            found = [self.values.get(name) for name in new]
        return named

    def made_from_arguments(self, names: Collection[str]) -> set[str]:
        """Those that some function looks up, and also sets from what it was given."""
        kinds = FunctionType, classmethod, staticmethod
        functions = [value for value in self.values.values() if type(value) in kinds]
        words = {
            word
            for function in (*functions, *map(unwrap, functions))
            if type(function) is FunctionType
            for word in _kept_from_arguments(function.__code__)
        }
        return {name for name in names if _last_word(name) in words}


def _kept_from_arguments(code: CodeType) -> set[str]:
    """The outer names that it reads, and assigns in a statement which uses a local. None, if it
    first tests one of them against a local, as in `if loaded != name`."""
    named, *starred = getargs(code)
    if {*named, *starred} <= _NO_ARGUMENT and "current_case" not in code.co_names:
        return set()
    own = {*code.co_varnames, *code.co_cellvars, "current_case"} - _NO_ARGUMENT
    read, assigned, tested, statement = (set[str]() for _ in range(4))
    for step in get_instructions(code):
        if step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST":
            statement.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
            read |= statement
        elif step.opname.startswith(("STORE_", "POP_")):
            if step.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF") and statement & own:
                assigned.add(step.argval)
            elif step.opname.startswith("POP_JUMP") and statement & own and not assigned:
                tested |= statement
            statement.clear()
    return set() if assigned & tested else assigned & read


def _module_of(value: Any) -> str:
    """Without asking the value, which may be a proxy that connects on any use."""
    if type(value) is ModuleType:
        return value.__name__
    is_definition = issubclass(type(value), type | FunctionType)
    return str((value if is_definition else type(value)).__module__)


def _last_word(name: str) -> str:
    return name.rpartition(".")[2]


def _is_among(name: str, module: ModuleType, files: Container[str]) -> bool:
    file = vars(module).get("__file__")
    return os.path.abspath(file) in files if file else name == "__main__"  # a notebook has no file


def _size(value: Any) -> int | None:
    return len(value) if issubclass(type(value), dict) else None
