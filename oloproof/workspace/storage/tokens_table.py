"""The table of tokens and browser sign-ins, by the hash of each one's secret."""

import time
from typing import Literal

from msgspec import Struct

from oloproof.workspace.errors import Forbidden
from oloproof_events.storage.store import Store
from oloproof_events.workspace import Role

SCHEMA = """
CREATE TABLE IF NOT EXISTS tokens (
    hash BLOB PRIMARY KEY, name TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, member TEXT, role TEXT,
    project TEXT, promote INTEGER NOT NULL DEFAULT 0, created REAL NOT NULL, expires REAL
) STRICT;
"""
_LIVE = """
SELECT tokens.name, kind, member, coalesce(tokens.role, members.role), project, promote
FROM tokens LEFT JOIN members ON members.name = member
WHERE (expires IS NULL OR expires > ?) AND (member IS NULL OR members.name IS NOT NULL)
"""
TokenKind = Literal["named", "login", "browser"]
"""A named token has its own role. The others act for a member, in whatever role they now have."""


class Actor(Struct, frozen=True):
    """Whoever holds a token."""

    token: str
    kind: TokenKind
    member: str | None
    role: Role
    project: str | None
    promote: bool

    @property
    def name(self) -> str:
        """As the journal has it."""
        return self.member or f"token:{self.token}"

    def reaches(self, project: str) -> bool:
        return self.project in (None, project)

    def check_reaches(self, project: str) -> None:
        if not self.reaches(project):
            raise Forbidden(f"This token is for the project '{self.project}', not '{project}'.")


def _live(store: Store, condition: str, *values: object) -> list[Actor]:
    rows = store.query(f"{_LIVE} AND {condition}", time.time(), *values)
    return [
        Actor(name, kind, member, Role(role), project, bool(promote))
        for name, kind, member, role, project, promote in rows
    ]


def holder(store: Store, hashed: bytes) -> Actor | None:
    return next(iter(_live(store, "hash = ?", hashed)), None)


def listed(store: Store) -> list[Actor]:
    """Oldest first, without browser sign-ins."""
    return _live(store, "kind != 'browser' ORDER BY created")


def exists(store: Store, name: str) -> bool:
    return bool(store.query("SELECT 1 FROM tokens WHERE name = ?", name))


def add_named(
    store: Store, hashed: bytes, name: str, role: Role, project: str | None, promote: bool
) -> None:
    sql = "INSERT INTO tokens VALUES (?, ?, 'named', NULL, ?, ?, ?, ?, NULL)"
    store.query(sql, hashed, name, role.value, project, promote, time.time())


def add_sign_in(
    store: Store, hashed: bytes, name: str, kind: TokenKind, member: str, seconds: int
) -> None:
    """This also clears the sign-ins that have expired."""
    moment = time.time()
    store.query("DELETE FROM tokens WHERE expires < ?", moment)
    sql = "INSERT INTO tokens VALUES (?, ?, ?, ?, NULL, NULL, 0, ?, ?)"
    store.query(sql, hashed, name, kind, member, moment, moment + seconds)


def delete(store: Store, name: str) -> TokenKind | None:
    """The kind of the token, if there was one."""
    rows = store.query("DELETE FROM tokens WHERE name = ? RETURNING kind", name)
    return rows[0][0] if rows else None


def delete_of_member(store: Store, member: str) -> None:
    store.query("DELETE FROM tokens WHERE member = ?", member)
