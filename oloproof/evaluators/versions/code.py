"""A digest of the project code that a function or a class uses.

Source is read as syntax trees, so the digest is the same in any folder and under any version of
Python. Loaded objects add what source cannot tell: which function was passed, what a closure
holds, what a registry was filled with. Only code with no source, as in a notebook, is taken as
bytecode.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from hashlib import sha256
from inspect import getattr_static
from itertools import islice
from numbers import Number
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import WeakKeyDictionary

from oloproof.evaluators.versions.modules import is_library
from oloproof.evaluators.versions.reach import ProjectModule, Reach
from oloproof.evaluators.versions.syntax import changed_names, spelt
from oloproof.masking import is_credential, looks_random

_MAX_DEPTH = 24
_SEARCH_DEPTH, _SEARCH_WIDTH = 4, 1000
"""How far a global variable is searched for functions, which could be a whole dataset."""
_PLAIN = (str, bytes, Number, type(None), range, date, time, timedelta)
_CONTAINERS = (list, tuple, set, frozenset, dict)
_DATA = (str, bytes, *_CONTAINERS, Enum, re.Pattern, SimpleNamespace)
_CODE = (FunctionType, MethodType, partial, type)

_first_seen: WeakKeyDictionary[FunctionType, dict[str, Any]] = WeakKeyDictionary()
"""The closure variables that a function itself changes, such as a cache, before it ever ran."""


def code_digest(target: Any) -> str:
    """Of a function, a class or any callable object, and of all the project code that it uses."""
    inner = getattr(target, "func", target) if isinstance(target, partial) else target
    home = getattr(inner, "__module__", None) or ""
    return _LoadedCode(home).digest(target)


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()


def _is_secret(name: object, value: object) -> bool:
    """A credential counts for nothing, since each machine has its own."""
    return (
        type(name) is str
        and type(value) is str
        and is_credential(name, value)
        and looks_random(value)
    )


def _attributes(value: object) -> dict[str, Any]:
    """Read without running any of the object's own code."""
    attributes: dict[str, Any] = {}
    with suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    for base in type(value).__mro__:
        for name, member in vars(base).items():
            if type(member).__name__ == "member_descriptor":
                with suppress(AttributeError):
                    attributes[name] = member.__get__(value)
    return attributes


def _bytecode(code: CodeType) -> object:
    constants = [
        _bytecode(c)
        if isinstance(c, CodeType)
        else sorted(map(ascii, c))
        if isinstance(c, frozenset)
        else c
        for c in code.co_consts
    ]
    return code.co_code, code.co_names, constants


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


class _LoadedCode:
    def __init__(self, home: str) -> None:
        self._home = getattr(sys.modules.get(home), "__file__", None)
        folders = [Path.cwd(), *([Path(self._home).parent] if self._home else [])]
        self._folders = {
            str(up) for folder in folders for up in (folder, *folder.parents) if up.name
        }
        self._prefixes = tuple(folder + os.sep for folder in self._folders)
        self._reach = Reach(home.partition(".")[0])
        self._described: dict[int, tuple[object, str]] = {}
        """By id. The object is kept so that its id is not used again."""

    def digest(self, target: Any) -> str:
        reach, root = self._reach, self._describe(target, 0)
        values: dict[tuple[ProjectModule, str], object] = {}
        while True:
            reach.complete()
            reached = [(m, name) for m in reach.modules.values() for name in sorted(m.names())]
            if not (new := [key for key in reached if key not in values]):
                break
            values |= {key: self._global(*key) for key in new}
        parts = {_digest((self._label(m), name, value)) for (m, name), value in values.items()}
        parts |= {_digest((self._label(m), m.texts())) for m in reach.modules.values() if m.covered}
        parts |= {sha256(file.read_bytes()).hexdigest() for file in reach.binaries}
        return _digest((root, sorted(parts)))

    def _label(self, module: ProjectModule) -> str:
        """The evaluator's own file has no name, since it may be run as a script or imported."""
        return "" if self._home and module.file == Path(self._home) else module.file.name

    def _global(self, module: ProjectModule, name: str) -> object:
        """The value of a global variable, which may have come from a file or the environment.

        Of one that functions change, such as a cache, and of a library's object, such as a client,
        only the project's code inside it counts.
        """
        if not module.namespace or name not in module.namespace or name in module.source.counters:
            return None
        value = module.namespace[name]
        kind = type(value)
        is_data = issubclass(kind, _DATA) or self._is_project(kind)
        changes = any(name in s.changes_when_called for s in module.source.statements)
        if issubclass(kind, Number) or (is_data and not changes):
            return self._named({name: value}, 0)
        return sorted({self._describe(code, 0) for code in self._code_in(value, _SEARCH_DEPTH)})

    def _is_project(self, thing: FunctionType | type) -> bool:
        namespace = self._namespace(thing)
        name = str(namespace.get("__name__", thing.__module__))
        return not is_library(name, namespace.get("__file__"), self._reach.own_package)

    def _namespace(self, thing: FunctionType | type) -> Mapping[str, Any]:
        if isinstance(thing, FunctionType):
            return thing.__globals__
        return getattr(sys.modules.get(thing.__module__), "__dict__", {})

    def _module_of(self, thing: FunctionType | type) -> ProjectModule | None:
        namespace = self._namespace(thing)
        if not isinstance(file := namespace.get("__file__"), str):
            return None
        return self._reach.module(Path(file), namespace.get("__package__") or "", namespace)

    def _code_in(self, value: Any, depth: int) -> Iterator[FunctionType | type]:
        """The project's functions and classes that a value holds."""
        kind = type(value)
        parts: Any = ()
        if not depth or issubclass(kind, (*_PLAIN, ModuleType)):
            return
        if issubclass(kind, FunctionType | type) and self._is_project(value):
            yield value
        elif issubclass(kind, _CONTAINERS):
            parts = islice(value.values() if issubclass(kind, dict) else value, _SEARCH_WIDTH)
        elif issubclass(kind, partial):
            parts = value.func, value.args, value.keywords
        elif kind is MethodType:
            parts = value.__func__, value.__self__
        elif self._is_project(kind):
            parts = kind, *_attributes(value).values()
        elif not issubclass(kind, type):
            parts = [_attributes(value).get("__wrapped__")]
        for part in list(parts):
            yield from self._code_in(part, depth - 1)

    def _describe(self, value: Any, depth: int) -> str:
        kind = type(value)
        if kind is str and (value in self._folders or value.startswith(self._prefixes)):
            return ascii(self._local_path(value))
        if issubclass(kind, _PLAIN) and not issubclass(kind, Enum):
            return ascii(value)
        if id(value) not in self._described:
            self._described[id(value)] = value, kind.__name__  # what a cycle finds
            if depth < _MAX_DEPTH:
                self._described[id(value)] = value, _digest(self._parts(value, depth + 1))
        return self._described[id(value)][1]

    def _local_path(self, path: str) -> str:
        """A path's last part, since the folders above a project differ between machines."""
        return "" if path in self._folders else PurePath(path).name

    def _named(self, values: Mapping[str, Any], depth: int) -> list[tuple[str, str]]:
        return [
            (name, self._describe(value, depth))
            for name, value in sorted(values.items())
            if not _is_secret(name, value)
        ]

    def _parts(self, value: Any, depth: int) -> object:
        kind = type(value)
        if kind is FunctionType:
            return self._function(value, depth)
        if issubclass(kind, type):
            return [
                self._class(base, depth) for base in value.__mro__ if self._is_project(base)
            ] or value.__name__
        if issubclass(kind, ModuleType):
            self._reach.add_module(value.__name__)
            return value.__name__
        if issubclass(kind, PurePath):
            return self._local_path(str(value))
        if issubclass(kind, set | frozenset):
            return sorted(self._describe(item, depth) for item in value)
        parts: Any
        if issubclass(kind, _CONTAINERS):
            parts = (
                [item for item in value.items() if not _is_secret(*item)]
                if issubclass(kind, dict)
                else value
            )
        elif issubclass(kind, partial):
            parts = value.func, value.args, self._named(value.keywords, depth)
        elif kind is MethodType:
            parts = value.__func__, value.__self__
        elif kind is BuiltinFunctionType:
            parts = value.__name__, value.__self__
        elif kind is re.Pattern:
            parts = value.pattern, value.flags
        elif issubclass(kind, Enum):
            parts = kind, value.name
        elif getattr_static(kind, "tolist", None):
            parts = [value.tolist()]
        else:
            return self._describe(kind, depth), self._named(self._state(value), depth)
        return [self._describe(part, depth) for part in parts]

    def _state(self, value: object) -> dict[str, Any]:
        """An object's attributes. Of a library's object, only those that look like settings."""
        attributes = _attributes(value)
        if "__wrapped__" in attributes:
            return {"__wrapped__": attributes["__wrapped__"]}
        if self._is_project(type(value)):
            return attributes
        return {
            name: attribute
            for name, attribute in attributes.items()
            if not name.startswith("_")
            and (
                issubclass(type(attribute), (*_PLAIN, *_DATA, *_CODE))
                or self._is_project(type(attribute))
            )
        }

    def _function(self, function: FunctionType, depth: int) -> object:
        code, held = function.__code__, dict[str, Any]()
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                held[name] = cell.cell_contents
        if not self._is_project(function):
            wrapped = vars(function).get("__wrapped__")
            return function.__name__, self._named(
                {"__wrapped__": wrapped} if wrapped else held, depth
            )
        module = self._module_of(function)
        nodes = module.source.functions(code) if module else []
        if not (module and len(nodes) == 1 and module.source.is_top_level(nodes[0])):
            held |= {"<defaults>": function.__defaults__, **(function.__kwdefaults__ or {})}
        if not (module and nodes):
            namespace = function.__globals__
            held |= {name: namespace[name] for name in _global_names(code) if name in namespace}
            return _bytecode(code), self._named(held, depth)
        for node in nodes:
            self._reach.add(module, node, frozenset(code.co_freevars))
            for name in changed_names(node) & held.keys():
                value = held[name]
                snapshot = value.copy() if type(value) in (list, dict, set) else value
                held[name] = _first_seen.setdefault(function, {}).setdefault(name, snapshot)
        ambiguous = _bytecode(code) if len(nodes) > 1 else None
        return spelt(nodes), ambiguous, self._named(held, depth)

    def _class(self, kind: type, depth: int) -> object:
        module = self._module_of(kind)
        nodes = module.source.classes(kind.__name__) if module else []
        members = {
            name: getattr(member, "fget", getattr(member, "__func__", member))
            if isinstance(member, property | classmethod | staticmethod)
            else member
            for name, member in vars(kind).items()
            if not name.startswith("_") or isinstance(member, FunctionType)
        }
        if module:
            for node in nodes:
                self._reach.add(module, node)
            if "<locals>" not in kind.__qualname__:
                return spelt(nodes)
            # Methods that a library generated, such as a dataclass's, vary with its version.
            members = {
                name: member
                for name, member in members.items()
                if not isinstance(member, FunctionType) or module.source.functions(member.__code__)
            }
        return spelt(nodes), self._named(members, depth)
