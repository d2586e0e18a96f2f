"""Noticing what an app keeps in its modules between calls."""

import os
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from inspect import getattr_static
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from oloproof.systems.loading import words_in

ENVIRONMENT = "os.environ"
_CACHED = type(cache(id))
_WRAPPERS: dict[type, str] = {
    _CACHED: "__wrapped__",
    cached_property: "func",
    partial: "func",
    property: "fget",
    **dict.fromkeys([MethodType, classmethod, staticmethod], "__func__"),
}
_CALLED_UNNAMED = {"__init__", "__new__", "__call__"}
_DEPTH = 3
_ENTRIES = 100
"""A larger dict counts as changed only when its size does."""


class Reach(NamedTuple):
    variables: set[str]
    words: set[str]
    code: set[CodeType]


class KeptState:
    """The modules' variables as they are now, with the attributes of their classes, objects and
    functions, and the functions' closures and defaults. Each is named by its dotted path."""

    def __init__(self, files: Container[str]) -> None:
        self._modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if type(module) is ModuleType and _is_among(name, module, files)
        }
        self.values = dict(self._variables(self._modules))
        self._contents = {name: _contents(value) for name, value in self.values.items()}
        self._environment = os.environ.copy()

    def _variables(self, modules: Iterable[str]) -> Iterator[tuple[str, Any]]:
        for name in modules:
            yield from self._inside(name, vars(self._modules[name]).copy(), _DEPTH)

    def _inside(self, owner: str, parts: dict[str, Any], depth: int) -> Iterator[tuple[str, Any]]:
        for part, value in parts.items():
            yield (name := f"{owner}.{part}"), value
            if depth > 1:
                with suppress(Exception):  # a proxy of the app's own, which may raise on any use
                    yield from self._inside(name, self._parts(value), depth - 1)

    def _parts(self, value: Any) -> dict[str, Any]:
        is_own = type(value) is SimpleNamespace or _module_of(value) in self._modules
        if type(value) is ModuleType or not is_own or not getattr_static(value, "__dict__", None):
            return {}
        parts: dict[str, Any] = vars(value).copy()
        if type(value) is FunctionType:
            code = value.__code__
            named = reversed(code.co_varnames[: code.co_argcount])
            parts.update(zip(named, reversed(value.__defaults__ or ()), strict=False))
            parts.update(value.__kwdefaults__ or {})
            for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
                with suppress(ValueError):  # an empty cell
                    parts[name] = cell.cell_contents
        return parts

    def changed(self) -> dict[str, bool]:
        """What has been set or filled since, and whether it may hold a model or an answer. A count
        cannot, nor can a module that was only imported."""
        names = {ENVIRONMENT: False} if os.environ != self._environment else {}
        for name, value in self._variables(self._modules):
            old = self.values.get(name)
            if value is not old or not _are_same(_contents(value), self._contents.get(name)):
                is_import = type(value) is ModuleType and name not in self.values
                names[name] = not (type(old) in (int, float) or is_import or name.endswith("__"))
        return names

    def reach(self, start: Iterable[Any], words: Iterable[str] = ()) -> Reach:
        """What code or modules may use, by these words or through other code of the modules."""
        reach, modules = Reach(set(), {*_CALLED_UNNAMED, *words}, set()), set[str]()
        found = list(start)
        while found:
            for value in (*found, *map(_unwrapped, found)):
                with suppress(Exception):  # a proxy
                    modules.add(module := _module_of(value))
                    if type(value) in (FunctionType, partial):
                        reach.words.update(words_in(value))
                    if type(value) is FunctionType and module in self._modules:
                        reach.code.add(value.__code__)
            new = {
                name
                for name, _ in self._variables(modules & self._modules.keys())
                if last_word(name) in reach.words and name not in reach.variables
            }
            reach.variables.update(new)
            found = [self.values.get(name) for name in new]
        return reach

    def cached_function(self, name: str) -> Any:
        """The function whose results `functools` keeps there, if it does."""
        owner = self.values.get(name.rpartition(".")[0])
        for value in self.values.get(name), getattr_static(type(owner), last_word(name), None):
            if type(value) in (_CACHED, cached_property):
                return value
        return None

    @property
    def modules(self) -> list[ModuleType]:
        return list(self._modules.values())


def last_word(name: str) -> str:
    return name.rpartition(".")[2]


def _unwrapped(value: Any) -> Any:
    while inner := _WRAPPERS.get(type(value)):
        value = getattr(value, inner)
    return value


def _module_of(value: Any) -> str:
    """Without asking the value, which may be a proxy that connects on any use."""
    if type(value) is ModuleType:
        return value.__name__
    is_definition = issubclass(type(value), type | FunctionType)
    return str((value if is_definition else type(value)).__module__)


def _is_among(name: str, module: ModuleType, files: Container[str]) -> bool:
    file = vars(module).get("__file__")
    return os.path.abspath(file) in files if file else name == "__main__"  # a notebook has no file


_Contents = tuple[int | None, list[Any]] | None


def _contents(value: Any) -> _Contents:
    """A container's size, and a dict's first values other than counts."""
    if type(value) is _CACHED:
        return value.cache_info().misses, []
    if issubclass(type(value), dict):
        first = list(islice(dict.values(value), _ENTRIES))
        return dict.__len__(value), [each for each in first if type(each) not in (int, float)]
    return (len(value), []) if type(value) in (list, set) else None


def _are_same(one: _Contents, other: _Contents) -> bool:
    if not (one and other):
        return one is other
    return one[0] == other[0] and [*map(id, one[1])] == [*map(id, other[1])]
