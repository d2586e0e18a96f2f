"""Finding the user's code by name, and telling what it is made of."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from hashlib import sha256
from inspect import getattr_static, signature
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

from oloproof.calls.steps import Failure
from oloproof.errors import ConfigError, nearest
from oloproof.files.folders import GENERATED

_DEPTH = 8
_PLAIN = (str, bytes, int, float, bool, type(None))


def load(target: str, root: Path, *field: str) -> Any:
    """The object that `module:attribute` names, imported from the project's folder."""
    module_name, _, attributes = (part.strip() for part in target.partition(":"))
    if not module_name or not attributes or module_name.endswith(".py") or "/" in module_name:
        raise ConfigError(f"'{target}' is not of the form module:name, as in app:answer.", *field)
    if sys.path[0] != str(root):
        sys.path.insert(0, str(root))
    try:
        loaded: Any = importlib.import_module(module_name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise ConfigError(_import_problem(module_name, root, error), *field) from None
    own_file = root / f"{module_name}.py"
    if own_file.is_file() and source_file(loaded) != own_file:
        raise ConfigError(
            f"the name {module_name} is taken by a library that is already loaded. Rename "
            f"{own_file.name}.",
            *field,
        )
    for name in attributes.split("."):
        if not hasattr(loaded, name):
            raise ConfigError(f"{module_name} has no '{name}'.{nearest(name, dir(loaded))}", *field)
        loaded = getattr(loaded, name)
    return loaded


def _import_problem(module_name: str, root: Path, error: BaseException) -> str:
    from traceback import extract_tb

    failure = Failure.of(error)
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        hint = nearest(module_name, [path.stem for path in root.glob("*.py")])
        return f"ModuleNotFoundError: there is no module {module_name} in {root}.{hint}"
    own = [f for f in extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(root)]
    place = f" at {os.path.relpath(own[-1].filename, root)}:{own[-1].lineno}" if own else ""
    return f"importing {module_name} failed{place}: {failure.type}: {failure.message}"


def source_file(thing: object) -> Path | None:
    """The file of a module, or of the module that defines a function, a class or an instance."""
    module = sys.modules.get(getattr(thing, "__module__", ""), thing)
    file = getattr(module, "__file__", None)
    return Path(file).absolute() if isinstance(file, str) and os.path.isfile(file) else None


def takes(function: Callable[..., Any], arguments: int, keywords: Iterable[str] = ()) -> bool:
    try:
        signature(function).bind(*[None] * arguments, **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:
        pass  # a built-in with no signature
    return True


def loaded_code(function: Callable[..., Any]) -> str:
    """A digest of the code in memory, which in a notebook no file describes, and of the plain
    values that it holds: its defaults, its closure and a partial's arguments."""
    return sha256(repr(_held(function, _DEPTH, {})).encode()).hexdigest()


def words_in(function: Callable[..., Any]) -> set[str]:
    """Every name that its code, or the code that it holds, may look up."""
    return set(re.findall(r"\w+", repr(_held(function, _DEPTH, {}))))


def _held(value: Any, depth: int, met: dict[int, object]) -> object:
    if isinstance(value, (*_PLAIN, Enum, PurePath)):
        return value
    if not depth or id(value) in met:
        return None
    met[id(value)] = value
    parts: Iterable[Any] = ()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_held(c, depth, met) for c in value.co_consts]
    if isinstance(value, set | frozenset):
        return sorted(repr(_held(item, depth - 1, {})) for item in value)
    if isinstance(value, list | tuple | dict):
        parts = value.items() if isinstance(value, dict) else value
    elif is_dataclass(value) and not isinstance(value, type):
        parts = [getattr(value, field.name, None) for field in fields(value)]
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, MethodType):
        parts = [value.__func__]
    elif isinstance(value, FunctionType):
        cells = [cell for cell in value.__closure__ or () if not repr(cell).endswith("empty>")]
        held = [cell.cell_contents for cell in cells]
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, *held
    elif callable(value):
        parts = [getattr_static(type(value), "__call__", None)]
    return [_held(part, depth - 1, met) for part in parts]


def matched_files(root: Path, patterns: tuple[str, ...]) -> list[Path]:
    """The files that `code_paths` names. A folder stands for all that it holds."""
    from glob import glob

    files: set[Path] = set()
    for position, pattern in enumerate(patterns):
        matches = [root / name for name in glob(pattern, root_dir=root, recursive=True)]
        inside = [path for match in matches for path in (match, *match.rglob("*"))]
        generated = GENERATED - {*root.parts}
        matched = {p for p in inside if p.is_file() and generated.isdisjoint(p.parts)}
        if not matched:
            raise ConfigError(f"'{pattern}' matches no file in {root}.", "code_paths", position)
        files |= matched
    return sorted(files)
