"""The cache's index: which event holds the result for a key.

It is only a pointer. Whoever follows one checks the event's own key, so a damaged index can cause
a miss, and never a wrong hit.
"""

from collections.abc import Iterable, Iterator, Sequence

from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.storage.store import Store

_CREATE = """CREATE TABLE IF NOT EXISTS cache (
    key BLOB NOT NULL, stream INTEGER NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (key, stream, seq)
) STRICT, WITHOUT ROWID"""


class CacheIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.query(_CREATE)

    def add(self, rows: Iterable[tuple[bytes, int, int]]) -> None:
        """Each row is a key, a stream's row id and an event's number."""
        self._store.insert("INSERT OR IGNORE INTO cache VALUES (?, ?, ?)", rows)

    def remove(self, streams: Sequence[int]) -> None:
        sql = "DELETE FROM cache WHERE stream IN (SELECT value FROM json_each(?))"
        with self._store.removing():
            self._store.query(sql, str(list(streams)))

    def clear(self) -> None:
        self._store.query("DROP TABLE cache")
        self._store.query(_CREATE)

    def is_empty(self) -> bool:
        return not self._store.query("SELECT 1 FROM cache LIMIT 1")

    def find(self, keys: Sequence[bytes]) -> dict[bytes, list[tuple[int, int]]]:
        """The stream and event of each result under each key, newest first."""
        found: dict[bytes, list[tuple[int, int]]] = {}
        marks = ",".join("?" * len(keys))
        rows = self._store.query(f"SELECT * FROM cache WHERE key IN ({marks})", *keys)
        for key, stream, seq in reversed(rows):
            found.setdefault(key, []).append((stream, seq))
        return found

    def keys_starting(self, prefix: bytes) -> list[bytes]:
        sql = "SELECT DISTINCT key FROM cache WHERE key BETWEEN ? AND ?"
        return [key for (key,) in self._store.query(sql, prefix, prefix + b"\xff" * DIGEST_BYTES)]

    def rows(self) -> Iterator[tuple[bytes, int, int]]:
        """By key, and then oldest first."""
        last = b"", 0, 0
        after = "SELECT * FROM cache WHERE (key, stream, seq) > (?, ?, ?) LIMIT 50000"
        while rows := self._store.query(after, *last):
            yield from rows
            last = rows[-1]

    def checksum(self) -> int:
        """Comparable with the sum of `hash` over the rows that should be there."""
        return sum(map(hash, self.rows()))
