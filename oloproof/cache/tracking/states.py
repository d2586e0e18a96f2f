"""The present state of each kind of dependency. None of the user's code is run to learn it."""

import os
import stat
import time
from collections.abc import Mapping
from hashlib import file_digest, sha256
from pathlib import Path

from oloproof.cache.dependencies import DONE, Kind
from oloproof.cache.tracking.chroma import chroma_state, is_in_chroma_store
from oloproof.cache.tracking.packages import is_in_project, package_contents
from oloproof.cache.tracking.places import project_path
from oloproof.cache.tracking.project_files import is_clutter, is_note, may_be_data, walk
from oloproof.cache.tracking.variables import CREDENTIAL, without_credential, without_credentials

ABSENT = b"absent"
_LARGE_BYTES = 16 << 20
"""A data file past this size goes by its stamp, since the system may not read it at all."""


def _digest(value: object) -> bytes:
    return sha256(repr(value).encode()).digest()


UNSET, ANY_CREDENTIAL = _digest(None), _digest(CREDENTIAL)


def stamp_of(path: str | Path) -> tuple[int, int, int] | None:
    """Cheap to get, and different after any write, even one that keeps the size and the date."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def state_of(kind: Kind, name: str, root: Path, environment: Mapping[str, str]) -> bytes:
    """Not yet keyed."""
    try:
        match kind:
            case Kind.file:
                return _file_state(root / name)
            case Kind.data:
                return _data_state(root / name)
            case Kind.presence:
                return _digest(stat.S_IFMT(os.stat(root / name).st_mode))
            case Kind.folder:
                entries = [e for e in os.listdir(root / name) if name != "." or not is_note(e)]
                return _digest(sorted(e for e in entries if not is_clutter(str(root / name / e))))
            case Kind.package:
                if is_in_project(name, root):
                    return _digest("in the project")
                return _digest(contents) if (contents := package_contents(name)) else ABSENT
            case Kind.variable | Kind.scanned_variable:
                value = environment.get(name)
                return _digest(value and without_credential(name, value))
            case Kind.date:
                return _digest([time.localtime()[:3], time.gmtime()[:3]])
            case Kind.working_folder:
                return _digest(project_path(root, os.getcwd()))
    except OSError:
        return ABSENT
    return DONE


def _file_state(path: Path) -> bytes:
    # SQLite makes an empty write-ahead log merely by opening a database.
    if not path.is_file() or (path.name.endswith("-wal") and not path.stat().st_size):
        return ABSENT
    if path.name.startswith(".env") or path.suffix == ".env":
        text = without_credentials(path.read_bytes().decode("latin-1"))
        return sha256(text.encode("latin-1")).digest()
    if state := chroma_state(path):
        return state
    with path.open("rb") as file:
        return file_digest(file, sha256).digest()


def _data_state(path: Path) -> bytes:
    if path.is_dir():
        files = filter(may_be_data, walk(path))
        return _digest(sorted((file.name, stamp_of(file.path)) for file in files))
    if path.stat().st_size > _LARGE_BYTES and not is_in_chroma_store(path):
        return _digest(stamp_of(path))
    return _file_state(path)
