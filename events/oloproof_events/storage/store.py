"""The log on disk: one SQLite file, which only apsw may open.

Events are stored in blocks, one row for the events that were committed together, with their
content in a row beside it.
"""

import os
import secrets
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

import apsw
from msgspec import DecodeError, json, msgpack

from oloproof_events.chain import CHECK_BYTES, FORMAT_VERSION, Block, Chain
from oloproof_events.content import Piece
from oloproof_events.errors import DamagedStore, StoreError, VerificationError
from oloproof_events.event import Event
from oloproof_events.pruning import REMAINS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FILE_NAME = "store.sqlite"
_BUSY_MS = 600_000
_COMPRESSED_FROM = 1 << 14
"""The lines of a smaller block stay plain, since they would save next to nothing."""
_REWRITTEN_LEVEL = 9
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_SCHEMA = f"""
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
CREATE TABLE streams (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, length INTEGER NOT NULL, head BLOB NOT NULL
) STRICT;
CREATE TABLE events (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, first INTEGER NOT NULL,
    checks BLOB NOT NULL, lines BLOB NOT NULL, UNIQUE (stream, first)
) STRICT;
CREATE TABLE content (block INTEGER PRIMARY KEY, pieces BLOB NOT NULL) STRICT;
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER events_never_go BEFORE DELETE ON events
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER events_never_replaced BEFORE INSERT ON events
    WHEN EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND first = NEW.first)
      OR EXISTS (SELECT 1 FROM events WHERE id = NEW.id)
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
PRAGMA user_version = {FORMAT_VERSION};
"""
_STREAM = "(SELECT id FROM streams WHERE name = ?)"
_NEW_STREAM = """1 + max(
    (SELECT coalesce(max(id), 0) FROM streams),
    (SELECT coalesce(max(CAST(value AS INTEGER)), 0) FROM meta WHERE name = 'last_stream')
)"""
"""Never the row id of a removed stream, which another process may still remember."""
_BLOCK = (
    "SELECT first, lines, checks, {} FROM events LEFT JOIN content ON block = id WHERE stream ="
)
_decode_pieces = msgpack.Decoder(list[bytes]).decode


def _packed(lines: list[bytes]) -> bytes:
    joined = b"\n".join(lines)
    return joined if len(joined) < _COMPRESSED_FROM else zstd.compress(joined, 1)


def _unpacked(stored: bytes) -> list[bytes]:
    return (zstd.decompress(stored) if stored.startswith(_ZSTD_MAGIC) else stored).split(b"\n")


def _reader(path: Path) -> apsw.Connection:
    """A connection that creates and changes no file, and still sees the write-ahead log.

    SQLite normally reads that log through an index in a third file, which it would have to create.
    """
    has_log, has_index = (Path(f"{path}-{end}").exists() for end in ("wal", "shm"))
    if not has_log:
        options = "immutable=1"
    elif has_index:
        options = "readonly_shm=1"
    else:
        options = f"vfs={'win32' if os.name == 'nt' else 'unix'}-none"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    connection = apsw.Connection(f"{path.absolute().as_uri()}?{options}", flags)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    if has_log and not has_index:
        connection.pragma("locking_mode", "exclusive")  # which keeps the index in memory
    return connection


class Store:
    """One connection. Threads may share it: each call, and each transaction, runs alone.

    A store that cannot be written is opened for reading, and `read_only` says so.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME
        self.rollbacks = 0
        """How many write transactions were undone, so that a fold can tell that it read too far."""
        self._lock = threading.RLock()
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            writable = os.access(folder, os.W_OK) and os.access(self.path, os.W_OK)
            self.read_only = self.path.exists() and not writable
            self._db = _reader(self.path) if self.read_only else apsw.Connection(str(self.path))
            self._db.set_busy_timeout(_BUSY_MS)
            self._db.execute("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON").fetchall()
            if not self._version():
                self._create()
            meta = dict(self.query("SELECT name, value FROM meta"))
        if not {"journal", "secret"} <= meta.keys():
            raise self._damaged("its identity is gone")
        self.journal_name: str = meta["journal"]
        self.secret: str = meta["secret"]

    def _version(self) -> int:
        version = int(self._db.pragma("user_version"))
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this Oloproof reads up to "
                f"{FORMAT_VERSION}. Upgrade Oloproof."
            )
        return version

    def _create(self) -> None:
        from filelock import FileLock

        # SQLite does not wait for another process that is turning WAL on.
        with FileLock(self.folder / "create.lock"):
            if not self._db.pragma("user_version"):
                self._db.pragma("journal_mode", "wal")
                with self.transaction():
                    self._db.execute(_SCHEMA)
                    self._db.execute(
                        "INSERT INTO meta VALUES ('journal', ?), ('secret', ?)",
                        (f"journal_{secrets.token_hex(12)}", secrets.token_hex(32)),
                    )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _damaged(self, cause: object) -> StoreError:
        return DamagedStore(
            f"{self.path} is damaged ({cause}). Restore it from a backup, or move the folder "
            f"{self.folder} aside to start a new store and `oloproof import` the runs you exported."
        )

    def not_writable(self) -> StoreError:
        return StoreError(
            f"{self.path} is read-only, and this command writes to it. Make it and its folder "
            "writable, or set OLOPROOF_HOME to a writable copy."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (apsw.FullError, apsw.IOError) as error:
            raise StoreError(
                f"Cannot write {self.path} ({error}): the disk is probably full. Free some space, "
                "or set OLOPROOF_HOME to another disk; `oloproof resume` keeps the finished work."
            ) from None
        except apsw.ReadOnlyError:
            raise self.not_writable() from None
        except (apsw.CantOpenError, PermissionError, FileExistsError) as error:
            raise StoreError(
                f"Cannot open {self.path} ({error}). Make its folder writable, or set "
                "OLOPROOF_HOME to one that is."
            ) from None
        except apsw.BusyError:
            raise StoreError(f"{self.path} stays locked. Stop the process that holds it.") from None
        except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError) as error:
            raise self._damaged(error) from None

    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing, and alone among writers. An inner transaction joins the outer one."""
        if self.read_only:
            raise self.not_writable()
        return self._begin("IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads that all see the store as of one moment."""
        return self._begin("DEFERRED")

    @contextmanager
    def _begin(self, mode: str) -> Iterator[None]:
        with self._explained():
            if self._db.in_transaction:
                yield
                return
            self._db.execute(f"BEGIN {mode}")
            try:
                yield
                self._db.execute("COMMIT")
            except BaseException:
                self.rollbacks += mode == "IMMEDIATE"
                raise
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def query(self, sql: str, *values: Any) -> list[Any]:
        """For the tables that are no part of the log: the cache's index, and a workspace's."""
        with self._explained():
            return self._db.execute(sql, values).fetchall()

    def insert(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            self._db.executemany(sql, rows)

    def streams(self) -> dict[str, int]:
        """The row id of each stream, by name."""
        return dict(self.query("SELECT name, id FROM streams"))

    def stream_id(self, stream: str) -> int:
        [(row_id,)] = self.query(f"SELECT {_STREAM}", stream)
        return int(row_id)

    def stream_name(self, stream: int) -> str:
        """The remains of a pruned run have its row id, and here they have its name."""
        rows = self.query("SELECT name FROM streams WHERE id = ?", stream)
        return "".join(name.removesuffix(REMAINS) for (name,) in rows)

    def source_stream(self, run: str) -> str:
        """Where the results lie that other runs took from this one. Its remains come first, since
        a pruned run that was imported again may lack their content."""
        has_remains = self.query("SELECT 1 FROM streams WHERE name = ?", run + REMAINS)
        return run + REMAINS if has_remains else run

    def end(self, stream: str) -> Chain:
        """Where the stream ends, by its own account."""
        rows = self.query("SELECT length, head FROM streams WHERE name = ?", stream)
        return Chain(stream, *rows[0]) if rows else Chain(stream)

    def append(self, chain: Chain, block: Block) -> None:
        """Store the block that has just brought `chain` to its present head."""
        with self.transaction():
            # Reading never changes the version, so an older program can go on using the store.
            if self._version() < FORMAT_VERSION:
                self._db.pragma("user_version", FORMAT_VERSION)
            [(stream,)] = self.query(
                f"INSERT INTO streams VALUES ({_NEW_STREAM}, ?1, ?2, ?3)"
                " ON CONFLICT (name) DO UPDATE SET length = ?2, head = ?3 RETURNING id",
                chain.name,
                chain.length,
                chain.head,
            )
            self._insert(stream, block, _packed(block.lines))

    def _insert(self, stream: int, block: Block, lines: bytes) -> None:
        self._db.execute(
            "INSERT INTO events (stream, first, checks, lines) VALUES (?, ?, ?, ?)",
            (stream, block.first, block.checks, lines),
        )
        if block.pieces:
            self._db.execute(
                "INSERT OR REPLACE INTO content VALUES (last_insert_rowid(), ?)",
                (msgpack.encode(block.pieces),),
            )

    def record(self, *events: Event, pieces: Sequence[Piece] = ()) -> None:
        """Append to the journal."""
        with self.transaction():
            chain = self.end(self.journal_name)
            self.append(chain, chain.write(events, pieces))

    def _block(self, stream: str, row: tuple[int, bytes, bytes, bytes | None]) -> Block:
        first, lines, checks, pieces = row
        try:
            return Block(first, _unpacked(lines), checks, _decode_pieces(pieces or b"\x90"))
        except zstd.ZstdError:
            raise VerificationError(
                stream, first, "the events stored from here on are damaged"
            ) from None
        except DecodeError:
            raise VerificationError(
                stream, first, "the content stored from here on is damaged"
            ) from None

    def blocks(self, stream: str, after: int = 0, *, content: bool = True) -> Iterator[Block]:
        """The events after number `after`, unchecked. No lock is held between the blocks."""
        sql = _BLOCK.format("pieces" if content else "NULL")
        if after and stream == self.journal_name:
            yield from self._rest_of_block(stream, after)
        sql += f" {_STREAM} AND first > ? ORDER BY first"
        while True:
            rows, size = [], 0
            with self._explained():
                cursor = self._db.execute(sql, (stream, after))
                row: Any
                for row in cursor:
                    rows.append(row)
                    size += len(row[1]) + len(row[3] or b"")
                    if size > 1 << 20:
                        break
                cursor.close(force=True)
            if not rows:
                return
            for row in rows:
                yield self._block(stream, row)
            after = rows[-1][0]

    def _rest_of_block(self, stream: str, after: int) -> Iterator[Block]:
        """A reader's place falls inside a block once the journal's blocks have been joined."""
        sql = f"SELECT first, length(checks) FROM events WHERE stream = {_STREAM} AND first <= ?"
        for first, size in self.query(f"{sql} ORDER BY first DESC LIMIT 1", stream, after):
            if (seen := after + 1 - first) * CHECK_BYTES < size:
                block = self.block_at(stream, after)
                checks = block.checks[seen * CHECK_BYTES :]
                yield Block(after + 1, block.lines[seen:], checks, block.pieces)

    def block_at(self, stream: str, seq: int) -> Block:
        """The block that holds event `seq`, unchecked."""
        sql = f"{_BLOCK.format('pieces')} {_STREAM} AND first <= ? ORDER BY first DESC LIMIT 1"
        for row in self.query(sql, stream, seq):
            block = self._block(stream, row)
            if seq < block.first + len(block.lines):
                return block
        raise VerificationError(stream, seq, "there is no such event")

    def replace_content(self, stream: str, first: int, pieces: Sequence[Piece]) -> None:
        """Erase content from a block, or disclose more of it. Its events stay as they are."""
        self.query(
            "INSERT OR REPLACE INTO content"
            f" SELECT id, ? FROM events WHERE stream = {_STREAM} AND first = ?",
            msgpack.encode(pieces),
            stream,
            first,
        )

    @contextmanager
    def removing(self) -> Iterator[None]:
        """Lifts the triggers for this connection alone, and leaves the freed pages to `scrub`.

        Overwriting them here would need as much free disk as is being given back.
        """
        with self.transaction():
            self.query(
                "INSERT OR REPLACE INTO meta VALUES ('unscrubbed', hex(randomblob(8))),"
                f" ('last_stream', CAST({_NEW_STREAM} - 1 AS TEXT))"
            )
            self._db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            self._db.pragma("secure_delete", False)
            try:
                yield
            finally:
                self._db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
                self._db.pragma("secure_delete", True)

    def _delete_blocks(self, stream: int) -> None:
        self.query(
            "DELETE FROM content WHERE block IN (SELECT id FROM events WHERE stream = ?)", stream
        )
        self.query("DELETE FROM events WHERE stream = ?", stream)

    def remove_streams(self, streams: Collection[str]) -> None:
        """Remove whole streams with their content. Record a `StreamPruned` for each in the same
        transaction, or `verify` will miss it; and call `scrub` once that has been committed."""
        assert self.journal_name not in streams
        with self.removing():
            for (row_id,) in self.query(
                "DELETE FROM streams WHERE name IN (SELECT value FROM json_each(?)) RETURNING id",
                json.encode(list(streams)).decode(),
            ):
                self._delete_blocks(row_id)

    def rewrite(self, stream: str, chain: Chain, blocks: Iterable[Block]) -> None:
        """Put `blocks`, which may be read from the stream itself, in the place of its own. Once
        they have all been taken, `chain` has its new name and its end. It keeps its row id."""
        with self.removing():
            row_id = self.stream_id(stream)
            for block in blocks:
                lines = zstd.compress(b"\n".join(block.lines), _REWRITTEN_LEVEL)
                self._insert(-row_id, block, lines)
            self._delete_blocks(row_id)
            self.query("UPDATE events SET stream = ?1 WHERE stream = -?1", row_id)
            self.query(
                "UPDATE streams SET name = ?, length = ?, head = ? WHERE id = ?",
                *(chain.name, chain.length, chain.head, row_id),
            )

    def sync_each_commit(self) -> None:
        """From now on a commit outlasts a power cut, and not only the process."""
        with self._explained():
            self._db.pragma("synchronous", "full")

    def size(self) -> int:
        """In bytes, once the write-ahead log has been emptied."""
        with self._explained():
            return int(self._db.pragma("page_count") * self._db.pragma("page_size"))

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_schema WHERE name = ?", name))

    def scrub(self) -> None:
        """Leave no copy of removed or replaced content in the file or the write-ahead log, and
        give back the space of removed streams."""
        with self._explained():
            for (mark,) in self.query("SELECT value FROM meta WHERE name = 'unscrubbed'"):
                self._db.execute("VACUUM")
                # If another process has removed more since, the mark is a new one, and stays.
                self.query("DELETE FROM meta WHERE name = 'unscrubbed' AND value = ?", mark)
            self._db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def check_file(self) -> None:
        [(verdict,), *_] = self.query("PRAGMA quick_check")
        if verdict != "ok":
            raise self._damaged(verdict)
