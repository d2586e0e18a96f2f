"""The people of a workspace. An account is one workspace's, so no owner can reach another's."""

import hashlib
import hmac
import secrets
import time
import unicodedata

from msgspec import Struct

from oloproof.errors import ConfigError
from oloproof.store.writer import now
from oloproof.workspace.accounts import tokens
from oloproof.workspace.protocol.messages import Refusal
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.storage.store import Store
from oloproof_events.workspace import MemberInvited, MemberJoined, MemberRemoved, Role

SCHEMA = """
CREATE TABLE IF NOT EXISTS members (
    name TEXT PRIMARY KEY, role TEXT NOT NULL, password BLOB, invitation BLOB, invited_until REAL
) STRICT;
"""
PEOPLE = (Role.owner, Role.member, Role.reviewer)
SHORTEST_PASSWORD = 10
INVITATION_DAYS = 7
_SALT_BYTES = 16


class Member(Struct, frozen=True):
    name: str
    role: Role
    joined: bool


def _stretched(password: str, salt: bytes) -> bytes:
    typed = unicodedata.normalize("NFKC", password).encode()
    return salt + hashlib.scrypt(typed, salt=salt, n=1 << 15, r=8, p=3, maxmem=1 << 26, dklen=32)


def check_password(password: str) -> None:
    if len(password) < SHORTEST_PASSWORD:
        raise ConfigError(f"A password needs at least {SHORTEST_PASSWORD} characters.")


def listed(space: Workspace) -> list[Member]:
    rows = space.store.query("SELECT name, role, password IS NOT NULL FROM members ORDER BY name")
    return [Member(name, Role(role), bool(joined)) for name, role, joined in rows]


def owners(store: Store) -> list[str]:
    """Those who can sign in."""
    rows = store.query("SELECT name FROM members WHERE role = 'owner' AND password IS NOT NULL")
    return [name for (name,) in rows]


def _keep_an_owner(store: Store, leaving: str) -> None:
    if owners(store) == [leaving]:
        raise Refusal(409, f"{leaving} is the only owner. Have another owner join first.")


def invite(space: Workspace, by: str, name: str, role: Role) -> str:
    """The secret of a link that sets their password. A member it names gets the role at once."""
    name, secret = tokens.checked_name(name), tokens.new_secret(space)
    if role not in PEOPLE:
        raise ConfigError(f"A {role} is no person. Create a token with that role instead.")
    with space.writing() as store:
        if role is not Role.owner:
            _keep_an_owner(store, name)
        store.query(
            "INSERT INTO members VALUES (?1, ?2, NULL, ?3, ?4)"
            " ON CONFLICT (name) DO UPDATE SET role = ?2, invitation = ?3, invited_until = ?4",
            *(name, role.value, tokens.hashed(secret), time.time() + INVITATION_DAYS * tokens.DAY),
        )
        store.record(MemberInvited(at=now(), by=by, name=name, role=role))
    return secret


def invited(space: Workspace | None, secret: str) -> tuple[Workspace, str]:
    sql = "SELECT name FROM members WHERE invitation = ? AND invited_until > ?"
    if space and (rows := space.store.query(sql, tokens.hashed(secret), time.time())):
        return space, rows[0][0]
    raise Refusal(404, "This link was used or has expired. Ask an owner for a new one.")


def join(space: Workspace, secret: str, password: str) -> str:
    """Use up an invitation, and return the member's name. Their earlier sign-ins end."""
    check_password(password)
    stored = _stretched(password, secrets.token_bytes(_SALT_BYTES))
    with space.writing() as store:
        _, name = invited(space, secret)
        store.query(
            "UPDATE members SET password = ?, invitation = NULL WHERE name = ?", stored, name
        )
        tokens.sign_out_everywhere(store, name)
        store.record(MemberJoined(at=now(), by=name))
    return name


def knows_password(space: Workspace | None, name: str, password: str) -> bool:
    """It takes as long whether or not the workspace and the member exist."""
    rows = space.store.query("SELECT password FROM members WHERE name = ?", name) if space else []
    stored: bytes = (rows and rows[0][0]) or bytes(_SALT_BYTES)
    return hmac.compare_digest(stored, _stretched(password, stored[:_SALT_BYTES]))


def remove(space: Workspace, by: str, name: str) -> None:
    name = name.casefold()
    with space.writing() as store:
        _keep_an_owner(store, name)
        if not store.query("DELETE FROM members WHERE name = ? RETURNING 1", name):
            raise Refusal(404, f"There is no member '{name}'.")
        tokens.sign_out_everywhere(store, name)
        store.record(MemberRemoved(at=now(), by=by, name=name))
