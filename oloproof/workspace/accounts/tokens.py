"""Bearer tokens and browser sign-ins. Only their hashes are stored."""

import re
import secrets
import time
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from oloproof.errors import ConfigError
from oloproof.store.writer import now
from oloproof.workspace.protocol.messages import Refusal
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.storage.store import Store
from oloproof_events.workspace import Role, TokenCreated, TokenRevoked

SCHEMA = """
CREATE TABLE IF NOT EXISTS tokens (
    hash BLOB PRIMARY KEY, name TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, member TEXT, role TEXT,
    project TEXT, promote INTEGER NOT NULL DEFAULT 0, created REAL NOT NULL, expires REAL
) STRICT;
"""
Kind = Literal["named", "login", "browser"]
"""A named token has its own role. The others act for a member, in whatever role they now have."""

DAY = 86_400
LIFETIMES: dict[Kind, int] = {"login": 90 * DAY, "browser": 14 * DAY}
_LIVE = """
SELECT tokens.name, kind, member, coalesce(tokens.role, members.role), project, promote
FROM tokens LEFT JOIN members ON members.name = member
WHERE (expires IS NULL OR expires > ?) AND (member IS NULL OR members.name IS NOT NULL)
"""


class Actor(Struct, frozen=True):
    """Whoever holds a token."""

    token: str
    kind: Kind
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
            raise Refusal(403, f"This token is for the project '{self.project}', not '{project}'.")


def checked_name(name: str) -> str:
    """A member's or a token's name, which ignores letter case."""
    name = name.strip().casefold()
    if not re.fullmatch(r"[\w.@+-]{1,100}", name):
        raise ConfigError("A name has up to 100 letters, digits and . @ + - _ with no space.")
    return name


def new_secret(space: Workspace) -> str:
    return f"olo_{space.name}_{secrets.token_hex(24)}"


def workspace_of(secret: str) -> str:
    return secret.removeprefix("olo_").partition("_")[0]


def hashed(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def _actors(space: Workspace, condition: str, *values: object) -> list[Actor]:
    return [
        Actor(name, kind, member, Role(role), project, bool(promote))
        for name, kind, member, role, project, promote in space.store.query(
            f"{_LIVE} AND {condition}", time.time(), *values
        )
    ]


def holder(space: Workspace, secret: str) -> Actor | None:
    return next(iter(_actors(space, "hash = ?", hashed(secret))), None)


def listed(space: Workspace) -> list[Actor]:
    return _actors(space, "kind != 'browser' ORDER BY created")


def create(
    space: Workspace, by: str, name: str, role: Role, project: str | None, promote: bool
) -> str:
    name, secret = checked_name(name), new_secret(space)
    if promote and role not in (Role.member, Role.owner):
        raise ConfigError(f"A {role} token cannot promote a baseline. Use the role member.")
    with space.writing() as store:
        if store.query("SELECT 1 FROM tokens WHERE name = ?", name):
            raise Refusal(409, f"There is a token '{name}' already. Revoke it, or rename this.")
        store.query(
            "INSERT INTO tokens VALUES (?, ?, 'named', NULL, ?, ?, ?, ?, NULL)",
            *(hashed(secret), name, role.value, project, promote, time.time()),
        )
        store.record(
            TokenCreated(at=now(), by=by, name=name, role=role, project=project, promote=promote)
        )
    return secret


def sign_in(space: Workspace, member: str, kind: Kind) -> str:
    secret, name, moment = new_secret(space), f"{member}/{secrets.token_hex(6)}", time.time()
    with space.writing() as store:
        roles = store.query("SELECT role FROM members WHERE name = ?", member)
        if not roles:
            raise Refusal(400, f"{member} is no longer a member.", "access_denied")
        store.query("DELETE FROM tokens WHERE expires < ?", moment)
        store.query(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, NULL, NULL, 0, ?, ?)",
            *(hashed(secret), name, kind, member, moment, moment + LIFETIMES[kind]),
        )
        if kind == "login":
            store.record(TokenCreated(at=now(), by=member, name=name, role=Role(roles[0][0])))
    return secret


def revoke(space: Workspace, by: str, name: str) -> None:
    name = name.casefold()
    with space.writing() as store:
        gone = store.query("DELETE FROM tokens WHERE name = ? RETURNING kind", name)
        if not gone:
            raise Refusal(404, f"There is no token '{name}'.")
        if gone[0][0] != "browser":
            store.record(TokenRevoked(at=now(), by=by, name=name))


def sign_out_everywhere(store: Store, member: str) -> None:
    store.query("DELETE FROM tokens WHERE member = ?", member)
