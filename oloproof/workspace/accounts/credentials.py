"""Keys for systems and providers: encrypted at rest, and each bound to the hosts it is for."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import json

from oloproof.errors import ConfigError
from oloproof.evaluators.judges.base import PROVIDER_ADDRESSES
from oloproof.store.writer import now
from oloproof.workspace.protocol.declarations import SHORTEST_SECRET, Destination
from oloproof.workspace.protocol.hosts import named_hosts
from oloproof.workspace.protocol.jobs import Credential, NewCredential, Secrets
from oloproof.workspace.protocol.messages import Refusal
from oloproof.workspace.storage.site_keys import KEY_FILE, site_secret
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.content import Piece, keep_value
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import CredentialDeleted, CredentialSet

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SCHEMA = """
CREATE TABLE IF NOT EXISTS credentials (
    name TEXT PRIMARY KEY, description BLOB NOT NULL, nonce BLOB NOT NULL, sealed BLOB NOT NULL
) STRICT;
"""
"""The description is authenticated with the value, so editing the store cannot add a host."""


def _cipher(space: Workspace) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(site_secret(space, "credentials"))


def listed(space: Workspace) -> list[Credential]:
    rows = space.store.query("SELECT description FROM credentials ORDER BY name")
    return [json.decode(description, type=Credential) for (description,) in rows]


def save(space: Workspace, by: str, new: NewCredential) -> Credential:
    """It replaces one of the same name, hosts and all."""
    name, value = new.name, new.value.strip()
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise ConfigError("A credential is named like a variable, such as OPENAI_API_KEY.")
    if len(value) < SHORTEST_SECRET or not (value.isascii() and value.isprintable()):
        raise ConfigError(f"A value is one line of at least {SHORTEST_SECRET} ASCII characters.")
    if not new.hosts and name not in PROVIDER_ADDRESSES:
        raise ConfigError(f"Say where {name} may be sent, with --host HOST[:PORT].")
    made = Credential(name, named_hosts(new.hosts or [PROVIDER_ADDRESSES[name]]), by, now())
    description, nonce = json.encode(made), os.urandom(12)
    sealed = _cipher(space).encrypt(nonce, value.encode(), description)
    pieces: list[Piece] = []
    hosts = keep_value(Category.system_config, made.hosts, pieces)
    with space.writing() as store:
        store.query(
            "INSERT OR REPLACE INTO credentials VALUES (?, ?, ?, ?)",
            *(name, description, nonce, sealed),
        )
        store.record(CredentialSet(at=made.at, by=by, name=name, hosts=hosts), pieces=pieces)
    return made


def delete(space: Workspace, by: str, name: str) -> None:
    with space.writing() as store:
        if not store.query("DELETE FROM credentials WHERE name = ? RETURNING 1", name):
            raise Refusal(404, "There is no such credential. `credentials list` names them.")
        store.record(CredentialDeleted(at=now(), by=by, name=name))


def _value(space: Workspace, name: str, host: str) -> str | None:
    """None unless there is one of that name for that host."""
    from cryptography.exceptions import InvalidTag

    sql = "SELECT description, nonce, sealed FROM credentials WHERE name = ?"
    for description, nonce, sealed in space.store.query(sql, name):
        if host in json.decode(description, type=Credential).hosts:
            try:
                return _cipher(space).decrypt(nonce, sealed, description).decode()
            except InvalidTag:
                raise ConfigError(
                    f"The credential {name} cannot be read: the server's {KEY_FILE} is not the one "
                    "that it was saved with. An owner sets it again."
                ) from None
    return None


def granted(space: Workspace, places: Iterable[Destination]) -> Secrets:
    """The values that a job names, each under the one host that may get it."""
    secrets = Secrets({})
    for place in places:
        host = place.host
        for name in (*place.needs, *place.may_use):
            if value := _value(space, name, host):
                secrets.by_host.setdefault(host, {})[name] = value
            elif name in place.needs:
                raise ConfigError(
                    f"The workspace has no credential {name} for {host}, and a job reads no "
                    f"variable of the worker's. An owner saves one with `oloproof credentials set "
                    f"{name} --host {host}`."
                )
    return secrets
