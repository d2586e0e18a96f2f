"""The people of a workspace. An account is one workspace's, so no owner can reach another's."""

import hashlib
import hmac
import secrets
import time
import unicodedata

from oloproof.errors import ConfigError
from oloproof.store.writer import now
from oloproof.workspace.accounts import tokens
from oloproof.workspace.errors import (
    Conflict,
    NotFound,
)
from oloproof.workspace.storage import members_table, tokens_table
from oloproof.workspace.storage.members_table import Member
from oloproof.workspace.storage.site import Site
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.storage.store import Store
from oloproof_events.workspace import (
    MemberInvited,
    MemberJoined,
    MemberRemoved,
    MemberRoleChanged,
    PasswordLinkMade,
    Role,
)

PEOPLE = (Role.owner, Role.member, Role.reviewer)
SHORTEST_PASSWORD = 10
INVITATION_DAYS = 7
_SALT_BYTES = 16


def _stretched(password: str, salt: bytes) -> bytes:
    typed = unicodedata.normalize("NFKC", password).encode()
    return salt + hashlib.scrypt(typed, salt=salt, n=1 << 15, r=8, p=3, maxmem=1 << 26, dklen=32)


def check_password(password: str) -> None:
    if len(password) < SHORTEST_PASSWORD:
        raise ConfigError(f"A password needs at least {SHORTEST_PASSWORD} characters.")


def listed(space: Workspace) -> list[Member]:
    return members_table.listed(space.store)


def owners(store: Store) -> list[str]:
    """Those who can sign in."""
    return [m.name for m in members_table.listed(store) if m.role is Role.owner and m.joined]


def any_owner(site: Site) -> bool:
    return any(owners(site.get(name).store) for name in site.names())


def _keep_an_owner(store: Store, leaving: str) -> None:
    if owners(store) == [leaving]:
        raise Conflict(f"{leaving} is the only owner. Have another owner join first.")


def _check_person(role: Role) -> None:
    if role not in PEOPLE:
        raise ConfigError(f"A {role} is no person. Create a token with that role instead.")


def _existing(store: Store, name: str) -> str:
    name = name.strip().casefold()
    if members_table.role_of(store, name) is None:
        raise NotFound(f"There is no member '{name}'.")
    return name


def _new_invitation(space: Workspace, store: Store, name: str) -> str:
    secret, until = tokens.new_secret(space), time.time() + INVITATION_DAYS * tokens.DAY
    members_table.set_invitation(store, name, tokens.hashed(secret), until)
    return secret


def role_of(space: Workspace, name: str) -> Role | None:
    return members_table.role_of(space.store, tokens.checked_name(name))


def invite(space: Workspace, by: str, name: str, role: Role) -> str:
    """Add a new member, and return the secret of the link that sets their password."""
    name = tokens.checked_name(name)
    _check_person(role)
    with space.writing() as store:
        if present := members_table.role_of(store, name):
            raise Conflict(
                f"{name} is a member already, with the role {present}. Nothing was changed. Change "
                "their role or make them a password link in the list of members."
            )
        members_table.add(store, name, role)
        store.record(MemberInvited(at=now(), by=by, name=name, role=role))
        return _new_invitation(space, store, name)


def password_link(space: Workspace, by: str, name: str) -> str:
    """The secret of a link that sets a member's password. Until it is used, the old one works."""
    with space.writing() as store:
        name = _existing(store, name)
        store.record(PasswordLinkMade(at=now(), by=by, name=name))
        return _new_invitation(space, store, name)


def change_role(space: Workspace, by: str, name: str, role: Role) -> None:
    _check_person(role)
    with space.writing() as store:
        name = _existing(store, name)
        if members_table.role_of(store, name) is role:
            return
        if name == by:
            raise Conflict("You cannot change your own role. Ask another owner to.")
        _keep_an_owner(store, name)
        members_table.set_role(store, name, role)
        store.record(MemberRoleChanged(at=now(), by=by, name=name, role=role))


def invited(space: Workspace | None, secret: str) -> tuple[Workspace, str]:
    if space and (name := members_table.invited(space.store, tokens.hashed(secret), time.time())):
        return space, name
    raise NotFound("This link was used or has expired. Ask an owner for a new one.")


def join(space: Workspace, secret: str, password: str) -> str:
    """Use up an invitation, and return the member's name. Their earlier sign-ins end."""
    check_password(password)
    stored = _stretched(password, secrets.token_bytes(_SALT_BYTES))
    with space.writing() as store:
        _, name = invited(space, secret)
        members_table.set_password(store, name, stored)
        tokens_table.delete_of_member(store, name)
        store.record(MemberJoined(at=now(), by=name))
    return name


def knows_password(space: Workspace | None, name: str, password: str) -> bool:
    """It takes as long whether or not the workspace and the member exist."""
    stored = (space and members_table.password_of(space.store, name)) or bytes(_SALT_BYTES)
    return hmac.compare_digest(stored, _stretched(password, stored[:_SALT_BYTES]))


def remove(space: Workspace, by: str, name: str) -> None:
    with space.writing() as store:
        name = _existing(store, name)
        _keep_an_owner(store, name)
        members_table.delete(store, name)
        tokens_table.delete_of_member(store, name)
        store.record(MemberRemoved(at=now(), by=by, name=name))


def set_up(space: Workspace, by: str, name: str, role: Role | None) -> str:
    """For whoever runs the server: a password link for a new member or an existing one.

    With no `role`, an existing member keeps theirs and a new one is a member.
    """
    if role_of(space, name) is None:
        return invite(space, by, name, role or Role.member)
    if role:
        change_role(space, by, name, role)
    return password_link(space, by, name)
