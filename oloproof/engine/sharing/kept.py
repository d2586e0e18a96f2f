"""Noticing what an app keeps in its modules and objects between calls."""

import gc
import os
import sys
from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cache, cached_property, partial
from inspect import getattr_static
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from oloproof.systems.loading import words_in

_CACHED = type(cache(id))
_WRAPPED: dict[type, tuple[str, ...]] = {
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    MethodType: ("__func__", "__self__"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}
_PLAIN = {type(None), bool, int, float, str, bytes}
_DEPTH, _HOLDERS = 7, 10_000
_ENTRIES = 100
"""A larger container counts as changed only when its size does."""


class Variable(NamedTuple):
    holder: int
    """The `id` of the module, object, function or dict that it is in."""
    word: str
    """What the source calls it. A number, for what has only a position."""


ENVIRONMENT = Variable(id(os.environ), "environ")


class Change(Enum):
    set = auto()
    number = auto()
    """As a count is, or a setting."""
    born = auto()
    """It came with a new object or module, so it may have been set only by their making."""


class Reach(NamedTuple):
    variables: set[Variable]
    words: set[str]
    code: set[CodeType]


class _Holder(NamedTuple):
    name: str
    value: Any
    parts: dict[str, Any]
    is_open: bool
    """Whether code that has it may use its parts without naming them."""

    def name_of(self, word: str) -> str:
        """Never by a dict's key, which may be a secret or a case's text."""
        is_entry = word.isdigit() or issubclass(type(self.value), dict)
        return self.name if is_entry else f"{self.name}.{word}"


class KeptState:
    """The variables of the app's modules as they are now, and those of what they and the systems
    hold: classes, objects, closures, defaults and small containers."""

    def __init__(self, files: Container[str], systems: Iterable[Any]) -> None:
        self.modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if type(module) is ModuleType and _is_among(name, module, files)
        }
        self._holders: dict[int, _Holder] = {}
        self._sizes: dict[int, int] = {}
        self._environment = os.environ.copy()
        roots = [*self.modules.items(), *(("system", system) for system in systems)]
        waiting = deque((name, value, _DEPTH) for name, value in roots)
        self._met = met = set[int]()
        while waiting and len(self._holders) < _HOLDERS:
            name, value, depth = waiting.popleft()
            if id(value) in met:
                continue
            met.add(id(value))
            if type(value) is FunctionType and _holds_nothing(value):  # as most do
                continue
            with suppress(Exception):  # a proxy of the app's own, or an empty cell
                if (holder := self._open(name, value)).parts:
                    self._holders[id(value)] = holder
                waiting += (
                    (holder.name_of(word), part, depth - 1)
                    for word, part in holder.parts.items()
                    if depth and type(part) not in _PLAIN and id(part) not in met
                )

    def _open(self, name: str, value: Any) -> _Holder:
        kind, inside = type(value), list[Any]()
        if kind is CellType:
            name, _, word = name.rpartition(".")
            return _Holder(name, value, {word: value.cell_contents}, True)
        if kind in _WRAPPED:
            inside = [getattr(value, attribute) for attribute in _WRAPPED[kind]]
        elif kind is _CACHED:
            self._sizes[id(value)] = value.cache_info().misses
            if value.cache_info().currsize <= _ENTRIES:
                inside = gc.get_referents(value)  # the function, and its results
        elif kind in (list, tuple, set, deque):
            self._sizes[id(value)] = size = len(value)
            inside = list(value) if size <= _ENTRIES and kind is not set else []
        elif issubclass(kind, dict):
            self._sizes[id(value)] = size = dict.__len__(value)
            entries = enumerate(dict.items(value) if size <= _ENTRIES else ())
            parts = {key if type(key) is str else str(at): part for at, (key, part) in entries}
            return _Holder(name, value, parts, True)
        elif kind is SimpleNamespace or _module_of(value) in self.modules:
            return _Holder(name, value, _attributes(value), kind is FunctionType)
        return _Holder(name, value, {str(at): part for at, part in enumerate(inside)}, True)

    def changes(self, before: "KeptState") -> Iterator[tuple[Variable, Change]]:
        """What has been set or filled since then."""
        if self._environment != before._environment:
            yield ENVIRONMENT, Change.set
        filled = {at for at in self._sizes.keys() & before._sizes if self._is_filled(at, before)}
        for at, holder in self._holders.items():
            old = before._holders[at].parts if at in before._holders else {}
            values = holder.parts.values()
            if _are_same(values, old.values()) and filled.isdisjoint(map(id, values)):
                continue
            for word, value in holder.parts.items():
                if word.isdigit() or (word not in old and type(value) is ModuleType):
                    continue
                if at not in before._met:
                    if value is not None and value is not False and self._sizes.get(id(value), 1):
                        yield Variable(at, word), Change.born
                elif word not in old:
                    if at not in filled:  # a new entry counts as a change of its dict
                        yield Variable(at, word), Change.set
                elif type(value) in (int, float) and type(old[word]) in (int, float):
                    if value is not old[word] and value != old[word]:
                        yield Variable(at, word), Change.number
                elif value is not old[word] or id(value) in filled:
                    yield Variable(at, word), Change.set

    def _is_filled(self, container: int, before: "KeptState") -> bool:
        def unnamed(state: KeptState) -> list[Any]:
            holder = state._holders.get(container)
            is_plain = holder and type(holder.value) is not _CACHED
            return (
                [v for w, v in holder.parts.items() if w.isdigit()] if holder and is_plain else []
            )

        is_resized = self._sizes[container] != before._sizes[container]
        return is_resized or not _are_same(unnamed(self), unnamed(before))

    def reach(self, start: Iterable[Any], words: Iterable[str] = ()) -> Reach:
        """What code or modules may use, by these words or through other code of the app."""
        reach, holders = Reach(set(), set(words), set()), set[int]()
        found = list(start)
        while found:
            for value in found:
                holders.update(map(id, (value, *type(value).__mro__)))
                if issubclass(type(value), type):
                    holders.update(map(id, value.__mro__))
                elif type(value) is FunctionType:
                    with suppress(Exception):  # it closes over a proxy
                        reach.words.update(words_in(value))
                    if module := self.modules.get(value.__globals__.get("__name__", "")):
                        reach.code.add(value.__code__)
                        holders.add(id(module))
            imported = (m for name, m in self.modules.items() if {*name.split(".")} <= reach.words)
            holders.update(map(id, imported))
            new = {
                Variable(at, word)
                for at in holders & self._holders.keys()
                for word in self._holders[at].parts
                if self._holders[at].is_open or word in reach.words or word.endswith("__")
            } - reach.variables
            reach.variables.update(new)
            found = list(map(self.value, new))
        return reach

    def value(self, variable: Variable, default: Any = None) -> Any:
        if variable == ENVIRONMENT:
            return os.environ
        holder = self._holders.get(variable.holder)
        return holder.parts.get(variable.word, default) if holder else default

    def name(self, variable: Variable) -> str:
        holder = self._holders.get(variable.holder)
        if holder:
            return holder.name_of(variable.word)
        return "os.environ" if variable == ENVIRONMENT else "something"

    def cached_function(self, variable: Variable) -> Any:
        """The function whose results `functools` keeps there, if it does."""
        holder = self._holders.get(variable.holder)
        owner = type(holder.value if holder else None)
        for value in self.value(variable), getattr_static(owner, variable.word, None):
            if type(value) in (_CACHED, cached_property):
                return value
        return None


def _are_same(one: Collection[Any], other: Collection[Any]) -> bool:
    return len(one) == len(other) and all(map(is_, one, other))


def _holds_nothing(function: FunctionType) -> bool:
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    return not (function.__closure__ or function.__dict__) and {*map(type, defaults)} <= _PLAIN


def _attributes(value: Any) -> dict[str, Any]:
    """Of the special names, only methods are kept."""
    parts: dict[str, Any]
    if issubclass(type(value), type | ModuleType | FunctionType):
        parts = vars(value).copy()
    else:
        state: Any = object.__getstate__(value)
        own, slots = state if type(state) is tuple else (state, {})
        parts = {**(own or {}), **slots, **(slots.get("__pydantic_private__") or {})}
    if type(value) is FunctionType:
        code = value.__code__
        named = reversed(code.co_varnames[: code.co_argcount])
        parts.update(zip(named, reversed(value.__defaults__ or ()), strict=False))
        parts.update(value.__kwdefaults__ or {})
        parts.update(zip(code.co_freevars, value.__closure__ or (), strict=True))
    return {
        word: part
        for word, part in parts.items()
        if not word.endswith("__") or type(part) in (FunctionType, staticmethod)
    }


def _module_of(value: Any) -> str:
    """Without asking the value, which may be a proxy that connects on any use."""
    if type(value) is ModuleType:
        return value.__name__
    is_definition = issubclass(type(value), type | FunctionType)
    return str((value if is_definition else type(value)).__module__)


def _is_among(name: str, module: ModuleType, files: Container[str]) -> bool:
    file = vars(module).get("__file__")
    return os.path.abspath(file) in files if file else name == "__main__"  # a notebook has no file
