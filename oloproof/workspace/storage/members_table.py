"""The table of members, with each one's password hash and open invitation."""

import time

from msgspec import Struct

from oloproof_events.storage.store import Store
from oloproof_events.workspace import Role

SCHEMA = """
CREATE TABLE IF NOT EXISTS members (
    name TEXT PRIMARY KEY, role TEXT NOT NULL, password BLOB, invitation BLOB, invited_until REAL
) STRICT;
"""


class Member(Struct, frozen=True):
    name: str
    role: Role
    joined: bool
    invited_until: float | None

    @property
    def status(self) -> str:
        if self.joined:
            return "joined"
        return "invited" if (self.invited_until or 0) > time.time() else "invitation expired"


def listed(store: Store) -> list[Member]:
    sql = "SELECT name, role, password IS NOT NULL, invited_until FROM members ORDER BY name"
    rows = store.query(sql)
    return [Member(name, Role(role), bool(joined), until) for name, role, joined, until in rows]


def role_of(store: Store, name: str) -> Role | None:
    rows = store.query("SELECT role FROM members WHERE name = ?", name)
    return Role(rows[0][0]) if rows else None


def password_of(store: Store, name: str) -> bytes | None:
    rows = store.query("SELECT password FROM members WHERE name = ?", name)
    return rows[0][0] if rows else None


def invited(store: Store, invitation: bytes, moment: float) -> str | None:
    sql = "SELECT name FROM members WHERE invitation = ? AND invited_until > ?"
    rows = store.query(sql, invitation, moment)
    return rows[0][0] if rows else None


def add(store: Store, name: str, role: Role) -> None:
    store.query("INSERT INTO members (name, role) VALUES (?, ?)", name, role.value)


def set_role(store: Store, name: str, role: Role) -> None:
    store.query("UPDATE members SET role = ? WHERE name = ?", role.value, name)


def set_invitation(store: Store, name: str, invitation: bytes, until: float) -> None:
    sql = "UPDATE members SET invitation = ?, invited_until = ? WHERE name = ?"
    store.query(sql, invitation, until, name)


def set_password(store: Store, name: str, hashed: bytes) -> None:
    """This uses up their invitation."""
    store.query("UPDATE members SET password = ?, invitation = NULL WHERE name = ?", hashed, name)


def delete(store: Store, name: str) -> None:
    store.query("DELETE FROM members WHERE name = ?", name)
