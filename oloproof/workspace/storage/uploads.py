"""Bundles on their way in. They gather in files beside the store, so a slow one holds no lock."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from weakref import WeakValueDictionary

from oloproof.workspace.errors import (
    Conflict,
    NotFound,
    TooLarge,
    TooMany,
)
from oloproof.workspace.protocol.runs import Upload
from oloproof.workspace.storage.tokens_table import Actor
from oloproof_events.bundle import Header, header_line

MAX_BUNDLE_BYTES = 4 << 30
_KEPT_SECONDS = 86_400
MAX_OPEN = 100
"""Unfinished uploads of one token."""

_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_locks_lock = threading.Lock()


def _path(folder: Path, actor: Actor, upload: str) -> Path:
    """Named for its sender as well, so nobody can write into another's."""
    return folder / "uploads" / f"{sha256(actor.token.encode()).hexdigest()[:16]}-{upload}"


def begin(folder: Path, actor: Actor, header: Header) -> Upload:
    """One header means one sequence of bytes, so an earlier try's are kept for a day."""
    upload = sha256(header_line(header)).hexdigest()[:32]
    path = _path(folder, actor, upload)
    path.parent.mkdir(exist_ok=True)
    for other in path.parent.iterdir():
        with suppress(FileNotFoundError):
            if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                other.unlink()
    own = path.parent.glob(_path(folder, actor, "*").name)
    if not path.exists() and len(list(own)) >= MAX_OPEN:
        raise TooMany(f"This token has {MAX_OPEN} unfinished pushes. Each expires in a day.")
    with path.open("ab") as file:
        return Upload(upload, file.tell())


def _lock_of(path: Path) -> threading.Lock:
    with _locks_lock:
        return _locks.setdefault(path, threading.Lock())


@contextmanager
def held(folder: Path, actor: Actor, upload: str) -> Iterator[Path]:
    """The upload's file, which nothing else touches meanwhile."""
    path = _path(folder, actor, upload)
    with _lock_of(path):
        if not path.exists():
            raise NotFound("There is no such upload. Push again.", "upload_gone")
        yield path


def check_size(size: int) -> None:
    if size > MAX_BUNDLE_BYTES:
        limit = MAX_BUNDLE_BYTES >> 30
        raise TooLarge(f"It is past the limit of {limit} GB. Narrow `egress`, or split the suite.")


def write(folder: Path, actor: Actor, upload: str, offset: int, chunk: bytes) -> Upload:
    """A chunk that is sent twice lands on itself."""
    check_size(offset + len(chunk))
    with held(folder, actor, upload) as path, path.open("r+b") as file:
        if offset > (size := file.seek(0, os.SEEK_END)):
            raise Conflict(f"The upload has only {size} bytes. Push again.", "upload_gone")
        file.seek(offset)
        file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
    return Upload(upload, max(size, offset + len(chunk)))


def discard_all(folder: Path) -> None:
    """An unfinished upload may hold content that was erased since. Its client sends it again."""
    for path in folder.glob("uploads/*"):
        with _lock_of(path):
            path.unlink(missing_ok=True)
