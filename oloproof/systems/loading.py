"""Finding the user's code by name, and telling what it is made of."""

import importlib
import os
import sys
from collections.abc import Callable
from hashlib import sha256
from inspect import signature, unwrap
from pathlib import Path
from types import CodeType
from typing import Any

from oloproof.calls import Failure
from oloproof.errors import ConfigError, nearest

_PLAIN = (str, bytes, int, float, bool, type(None))


def load(target: str, root: Path, *field: str) -> Any:
    """The object that `module:attribute` names, imported from the project's folder."""
    module_name, _, attributes = (part.strip() for part in target.partition(":"))
    if not module_name or not attributes or module_name.endswith(".py") or "/" in module_name:
        raise ConfigError(f"'{target}' is not of the form module:name, as in app:answer.", *field)
    if sys.path[0] != str(root):
        sys.path.insert(0, str(root))
    try:
        found: Any = importlib.import_module(module_name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise ConfigError(_import_problem(module_name, root, error), *field) from None
    own_file = root / f"{module_name}.py"
    if own_file.is_file() and source_file(found) != own_file:
        raise ConfigError(
            f"the name {module_name} is taken by a library that is already loaded. Rename "
            f"{own_file.name}.",
            *field,
        )
    for name in attributes.split("."):
        if not hasattr(found, name):
            raise ConfigError(f"{module_name} has no '{name}'.{nearest(name, dir(found))}", *field)
        found = getattr(found, name)
    return found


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


def takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:
        pass  # a built-in with no signature
    return True


def loaded_code(function: Callable[..., Any]) -> str:
    """A digest of the code in memory, which in a notebook no file describes."""

    def parts(value: object) -> object:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, [parts(c) for c in value.co_consts]
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, tuple):
            return [parts(item) for item in value]
        return value if isinstance(value, _PLAIN) else None

    function = unwrap(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    cells = [
        cell for cell in getattr(function, "__closure__", None) or () if "empty" not in repr(cell)
    ]
    held = (code, getattr(function, "__defaults__", None), tuple(c.cell_contents for c in cells))
    return sha256(repr(parts(held)).encode()).hexdigest()


def matched_files(root: Path, patterns: tuple[str, ...]) -> list[Path]:
    """The files that `code_paths` names. A folder stands for all that it holds."""
    from glob import glob

    files: set[Path] = set()
    for at, pattern in enumerate(patterns):
        matches = [root / name for name in glob(pattern, root_dir=root, recursive=True)]
        inside = [path for match in matches for path in (match, *match.rglob("*"))]
        found = {p for p in inside if p.is_file() and not {"__pycache__", ".oloproof"} & {*p.parts}}
        if not found:
            raise ConfigError(f"'{pattern}' matches no file in {root}.", "code_paths", at)
        files |= found
    return sorted(files)
