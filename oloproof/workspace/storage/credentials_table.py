"""The table of credentials, each encrypted."""

from typing import NamedTuple

from oloproof_events.storage.store import Store

SCHEMA = """
CREATE TABLE IF NOT EXISTS credentials (
    name TEXT PRIMARY KEY, description BLOB NOT NULL, nonce BLOB NOT NULL, sealed BLOB NOT NULL
) STRICT;
"""


class SealedCredential(NamedTuple):
    description: bytes
    """It is authenticated with the value, so editing the store cannot add a host."""
    nonce: bytes
    sealed: bytes


def descriptions(store: Store) -> list[bytes]:
    return [one for (one,) in store.query("SELECT description FROM credentials ORDER BY name")]


def get(store: Store, name: str) -> SealedCredential | None:
    rows = store.query("SELECT description, nonce, sealed FROM credentials WHERE name = ?", name)
    return SealedCredential(*rows[0]) if rows else None


def save(store: Store, name: str, credential: SealedCredential) -> None:
    store.query("INSERT OR REPLACE INTO credentials VALUES (?, ?, ?, ?)", name, *credential)


def delete(store: Store, name: str) -> bool:
    """Whether there was one."""
    return bool(store.query("DELETE FROM credentials WHERE name = ? RETURNING 1", name))
