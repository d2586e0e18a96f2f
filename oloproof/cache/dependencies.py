"""The things that a system may depend on, and the present state of each."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from hashlib import file_digest, sha256
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from oloproof.files.folders import GENERATED
from oloproof_events.keys import ProjectKey
from oloproof_events.run import DependencyKind, DependencySeen, Reach
from oloproof_projections.run.reader import Pages

ABSENT = b"absent"
OWN_PACKAGES = ("oloproof", "oloproof_events", "oloproof_projections")
VARIABLE_NAMES, WORKING_FOLDER = "the set of variables", "the working folder"
"""Kept as if they were variables, for code that scans them or opens a relative path."""


class Dependency(NamedTuple):
    kind: DependencyKind
    name: str
    """A path is relative to the project's folder if it lies within, so the folder may move."""
    state: bytes | None
    """Keyed. None withdraws the dependency."""
    reach: Reach | None = None

    def bears_on(self, use: str) -> bool:
        """`use` is a stage, "execution" or "judgment"."""
        if use == "judgment":
            return self.kind != "process"
        return self.reach is None or (self.reach == "generate" and use != "retrieve")

    def describe_change(self) -> str:
        if self.name in (VARIABLE_NAMES, WORKING_FOLDER):
            return f"{self.name} changed"
        return {
            "file": f"{self.name} changed",
            "folder": f"the files in {self.name} changed",
            "package": f"the package {self.name} changed",
            "variable": f"the variable {self.name} changed",
            "process": "the system starts a child process and declares no code_paths",
        }[self.kind]


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    both = {
        form for folder in folders for form in (os.path.abspath(folder), os.path.realpath(folder))
    }
    return tuple(os.path.join(folder, "") for folder in both)


SITE = _prefixes([*site.getsitepackages(), site.getusersitepackages()])
STANDARD = _prefixes(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))
OURS = _prefixes(os.path.dirname(sys.modules[name].__file__ or "") for name in OWN_PACKAGES)
LIBRARIES = SITE + STANDARD + OURS


def _digest(value: object) -> bytes:
    return sha256(repr(value).encode()).digest()


def file_state(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file_digest(file, sha256).digest()
    except OSError:
        return ABSENT


def _package_state(name: str) -> bytes:
    """Its top file, and the digests that its installer recorded for the rest."""
    try:
        origin = getattr(find_spec(name), "origin", None) or ""
    except (ImportError, ValueError):
        return ABSENT
    folders = {os.path.realpath(folder) for folder in SITE}
    records = sorted(record for folder in folders for record in Path(folder).glob("*-info/RECORD"))
    namesakes = [r for r in records if r.parent.name.lower().startswith(f"{name.lower()}-")]
    own = re.compile(rb"^%b[/.].*sha256=.*" % re.escape(name.encode()), re.MULTILINE)
    lines = [line for record in namesakes or records for line in own.findall(record.read_bytes())]
    return _digest(
        [file_state(origin), sorted(line.strip() for line in lines if b".pyc," not in line)]
    )


def state_of(kind: DependencyKind, name: str, root: Path, environment: Mapping[str, str]) -> bytes:
    """Not yet keyed. A child process cannot be watched, so its state never repeats."""
    match kind:
        case "file":
            path = root / name
            idle = name.endswith("-wal") and os.path.isfile(path) and not os.path.getsize(path)
            return file_state(path) if os.path.isfile(path) and not idle else ABSENT
        case "folder":
            try:
                return _digest(sorted(set(os.listdir(root / name)) - GENERATED))
            except OSError:
                return ABSENT
        case "package":
            return _package_state(name)
        case "variable":
            return _digest(environment.get(name))
    return os.urandom(16)


def recorded(pages: Pages, run: str, seqs: Iterable[int]) -> list[Dependency] | None:
    """What a run's system used, less what it withdrew. None if a name is no longer at hand."""
    found: list[Dependency] = []
    for seq in seqs:
        event, content = pages.event(run, seq)
        if not isinstance(event, DependencySeen):
            return None
        name = content.value(event.name)
        if not isinstance(name, str):
            return None
        found.append(Dependency(event.kind, name, event.state, event.reach))
    withdrawn = {(d.kind, d.name) for d in found if d.state is None}
    return [d for d in found if (d.kind, d.name) not in withdrawn]


def on_disk(root: Path, key: ProjectKey) -> Callable[[Dependency], bytes]:
    return lambda d: key.digest(state_of(d.kind, d.name, root, os.environ))


def project_path(root: Path, path: str | Path) -> str:
    """The name of a file in a record: relative to the project's folder if it lies within."""
    path = os.path.abspath(path)
    inside = f"{path}{os.sep}".startswith(os.path.join(root, ""))
    return Path(os.path.relpath(path, root) if inside else path).as_posix()
