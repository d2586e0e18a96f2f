"""The table of leases: which worker's token holds each running job, and until when."""

import time

from oloproof_events.storage.store import Store

SCHEMA = """
CREATE TABLE IF NOT EXISTS leases (
    job TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, token TEXT NOT NULL, expires REAL NOT NULL
) STRICT;
"""


def job_held(store: Store, lease: str, token: str) -> str | None:
    """None unless the lease is live and this token's."""
    sql = "SELECT job FROM leases WHERE id = ? AND token = ? AND expires > ?"
    rows = store.query(sql, lease, token, time.time())
    return rows[0][0] if rows else None


def exists(store: Store, lease: str) -> bool:
    return bool(store.query("SELECT 1 FROM leases WHERE id = ?", lease))


def add(store: Store, job: str, lease: str, token: str, seconds: int) -> None:
    store.query("INSERT INTO leases VALUES (?, ?, ?, ?)", job, lease, token, time.time() + seconds)


def extend(store: Store, lease: str, seconds: int) -> None:
    store.query("UPDATE leases SET expires = ? WHERE id = ?", time.time() + seconds, lease)


def any_expired(store: Store) -> bool:
    return bool(store.query("SELECT 1 FROM leases WHERE expires <= ?", time.time()))


def end_expired(store: Store) -> list[tuple[str, str]]:
    """The job and id of each expired lease. None revives, even if the clock is then set back."""
    sql = "UPDATE leases SET expires = 0 WHERE expires <= ? RETURNING job, id"
    return store.query(sql, time.time())


def delete(store: Store, lease: str) -> None:
    store.query("DELETE FROM leases WHERE id = ?", lease)
