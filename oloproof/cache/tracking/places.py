"""Where Python, the installed packages and Oloproof lie. All other code is the project's."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

OWN_PACKAGES = ("oloproof", "oloproof_events", "oloproof_projections")


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    forms = [form(folder) for folder in folders for form in (os.path.abspath, os.path.realpath)]
    return tuple(dict.fromkeys(os.path.join(folder, "") for folder in forms))


# On Windows, `site` also lists the environment's own folder, which may be the project's.
SITE = _prefixes(
    folder
    for folder in (site.getusersitepackages(), *site.getsitepackages())
    if folder.endswith("-packages")
)
STANDARD = _prefixes([sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs")])
OURS = _prefixes(os.path.dirname(import_module(name).__file__ or "") for name in OWN_PACKAGES)
LIBRARIES = SITE + STANDARD + OURS


def is_standard(file: str) -> bool:
    return file.startswith("<frozen") or (file.startswith(STANDARD) and not file.startswith(SITE))


def package_of(file: str) -> str | None:
    """The import name of the installed package that holds this file."""
    for folder in SITE:
        if file.startswith(folder):
            return file[len(folder) :].partition(os.sep)[0].partition(".")[0]
    return None


def project_path(root: Path, path: str | Path) -> str:
    """The name of a file in a record: relative to the project's folder if it lies within."""
    path, inside = os.path.abspath(path), os.path.join(root, "")
    if f"{path}{os.sep}".startswith(inside):
        path = path[len(inside) :] or "."
    return path.replace(os.sep, "/")
