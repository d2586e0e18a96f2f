"""Bearer tokens and browser sign-ins. Only their hashes are stored."""

import re
import secrets
from hashlib import sha256

from oloproof.errors import ConfigError, nearest
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    Conflict,
    NotFound,
    Refusal,
)
from oloproof.workspace.storage import members_table, tokens_table
from oloproof.workspace.storage.site import Site
from oloproof.workspace.storage.tokens_table import Actor, TokenKind
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.workspace import Role, TokenCreated, TokenRevoked

DAY = 86_400
LIFETIMES: dict[TokenKind, int] = {"login": 90 * DAY, "browser": 14 * DAY}


def checked_name(name: str) -> str:
    """A member's or a token's name, which ignores letter case."""
    name = name.strip().casefold()
    if not re.fullmatch(r"[\w.@+-]{1,100}", name):
        raise ConfigError("A name has up to 100 letters, digits and . @ + - _ with no space.")
    return name


def new_secret(space: Workspace) -> str:
    return f"olo_{space.name}_{secrets.token_hex(24)}"


def workspace_of(site: Site, secret: str) -> Workspace | None:
    return site.find(secret.removeprefix("olo_").partition("_")[0])


def hashed(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def holder(space: Workspace, secret: str) -> Actor | None:
    return tokens_table.holder(space.store, hashed(secret))


def listed(space: Workspace) -> list[Actor]:
    return tokens_table.listed(space.store)


def unknown_project(space: Workspace, project: str | None) -> str | None:
    """What to tell whoever binds a token to a project that has no run here, and may be mistyped."""
    if project is None or project in (known := space.project_names()):
        return None
    return f"No run of a project '{project}' has been pushed.{nearest(project, known)}"


def create(
    space: Workspace, by: str, name: str, role: Role, project: str | None, promote: bool
) -> str:
    name, secret = checked_name(name), new_secret(space)
    if promote and role not in (Role.member, Role.owner):
        raise ConfigError(f"A {role} token cannot promote a baseline. Use the role member.")
    with space.writing() as store:
        if tokens_table.exists(store, name):
            raise Conflict(f"There is a token '{name}' already. Revoke it, or rename this.")
        tokens_table.add_named(store, hashed(secret), name, role, project, promote)
        store.record(
            TokenCreated(at=now(), by=by, name=name, role=role, project=project, promote=promote)
        )
    return secret


def sign_in(space: Workspace, member: str, kind: TokenKind) -> str:
    secret, name = new_secret(space), f"{member}/{secrets.token_hex(6)}"
    with space.writing() as store:
        role = members_table.role_of(store, member)
        if role is None:
            raise Refusal(f"{member} is no longer a member.", "access_denied")
        tokens_table.add_sign_in(store, hashed(secret), name, kind, member, LIFETIMES[kind])
        if kind == "login":
            store.record(TokenCreated(at=now(), by=member, name=name, role=role))
    return secret


def revoke(space: Workspace, by: str, name: str) -> None:
    name = name.casefold()
    with space.writing() as store:
        kind = tokens_table.delete(store, name)
        if kind is None:
            raise NotFound(f"There is no token '{name}'.")
        if kind != "browser":
            store.record(TokenRevoked(at=now(), by=by, name=name))
