"""Finding the source of a project's modules, without importing any."""

import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from oloproof.evaluators.versions.syntax import SourceFile

_OURS = frozenset({"oloproof", "oloproof_events", "oloproof_projections"})
_INSTALLED = frozenset({"site-packages", "dist-packages"})

_snapshots: dict[Path, tuple[object, SourceFile | None]] = {}
"""By file: the import that loaded it, and its source as first read after that import."""


def is_library(name: str, file: str | None, own_package: str) -> bool:
    """Whether a module is Python's, ours or an installed one. The evaluator's own package is
    never a library, wherever it is installed."""
    package = name.partition(".")[0]
    in_python = not file or Path(file).is_relative_to(sys.base_prefix)
    if package in _OURS or (package in sys.stdlib_module_names and in_python):
        return True
    return package != own_package and bool(file and _INSTALLED.intersection(Path(file).parts))


def module_spec(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this does not import the packages above the module."""
    parent_name, _, last = name.rpartition(".")
    if loaded := getattr(sys.modules.get(name), "__spec__", None):
        return loaded if isinstance(loaded, ModuleSpec) else None
    if not parent_name:
        return None if name in sys.modules or not name else find_spec(name)
    parent = module_spec(parent_name)
    if not parent or not parent.submodule_search_locations:
        return None
    # Looked up by its last part, since a namespace package would ask for its parent's module.
    return PathFinder.find_spec(last, list(parent.submodule_search_locations))


def source_of(file: Path, namespace: Mapping[str, Any] | None) -> SourceFile | None:
    """None if the file is no Python source. `namespace` is the module's, if it is loaded.

    A loaded module keeps the source that was first seen, until it is reloaded: an edit on disk
    does not change the code that runs.
    """
    loading = namespace and (namespace.get("__spec__") or namespace)
    if loading is None or file not in _snapshots or _snapshots[file][0] is not loading:
        try:
            _snapshots[file] = loading, SourceFile(file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            _snapshots[file] = loading, None
    return _snapshots[file][1]
