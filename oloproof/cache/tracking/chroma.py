"""The state of a Chroma store, whose files change whenever it is opened or queried."""

import os
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

_DATABASE = "chroma.sqlite3"
_SCRATCH_FILE = "length.bin"
"""Chroma fills it with whatever was in memory."""
_TABLES = """SELECT name FROM sqlite_master
    WHERE type = 'table' AND name != 'acquire_write' AND name NOT LIKE '%fulltext%' ORDER BY name"""


def is_in_chroma_store(path: str | Path) -> bool:
    """The database lies at the top of a store, and each index in a folder beside it."""
    return any(os.path.isfile(folder / _DATABASE) for folder in Path(path).parents[:2])


def chroma_state(path: Path) -> bytes | None:
    """None for a file whose bytes are its state, as most files' are."""
    if path.name == _SCRATCH_FILE and is_in_chroma_store(path):
        return b"scratch"
    if path.name != _DATABASE:
        return None
    import sqlite3

    address, digest = f"{path.as_uri()}?immutable=1", sha256()
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        for (table,) in database.execute(_TABLES).fetchall():
            for row in database.execute(f"SELECT * FROM [{table}]"):
                digest.update(repr((table, row)).encode())
        return digest.digest()
    return None
