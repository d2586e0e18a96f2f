"""What the workspace holds for a job until it ends: the submission, the suite and the runs so far.

They are rows of the store, so that a write and the check of its lease are one transaction.
"""

from collections.abc import Iterable, Iterator

from oloproof.workspace.errors import (
    Conflict,
)
from oloproof.workspace.storage.uploads import check_size
from oloproof_events.storage.store import Store

SCHEMA = """
CREATE TABLE IF NOT EXISTS job_files (
    job TEXT NOT NULL, name TEXT NOT NULL, start INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (job, name, start)
) STRICT;
"""
_FILE = "FROM job_files WHERE job = ? AND name = ?"


def size(store: Store, job: str, name: str) -> int:
    last = store.query(
        f"SELECT start + length(data) {_FILE} ORDER BY start DESC LIMIT 1", job, name
    )
    return int(last[0][0]) if last else 0


def append(store: Store, job: str, name: str, offset: int, data: bytes) -> None:
    """A chunk that is sent twice is kept once."""
    check_size(offset + len(data))
    end = size(store, job, name)
    if offset > end:
        raise Conflict(f"Only {end} bytes have arrived.")
    if new := data[end - offset :]:
        store.query("INSERT INTO job_files VALUES (?, ?, ?, ?)", job, name, end, new)


def write(store: Store, job: str, name: str, chunks: Iterable[bytes]) -> None:
    for data in chunks:
        append(store, job, name, size(store, job, name), data)


def chunk_at(store: Store, job: str, name: str, offset: int) -> bytes:
    """`offset` is where the chunk before it ended. Empty at the end."""
    rows = store.query(f"SELECT data {_FILE} AND start = ?", job, name, offset)
    return bytes(rows[0][0]) if rows else b""


def chunks(store: Store, job: str, name: str) -> Iterator[bytes]:
    offset = 0
    while data := chunk_at(store, job, name, offset):
        offset += len(data)
        yield data


def discard(store: Store, job: str, name: str | None = None) -> None:
    store.query("DELETE FROM job_files WHERE job = ? AND name = coalesce(?, name)", job, name)
