"""Keys for systems and providers: encrypted at rest, and each bound to the hosts it is for."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import json

from oloproof.errors import ConfigError
from oloproof.masking import SHORTEST_CREDENTIAL
from oloproof.models.settings import PROVIDER_ADDRESSES
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    NotFound,
)
from oloproof.workspace.protocol.declarations import Destination
from oloproof.workspace.protocol.hosts import named_hosts
from oloproof.workspace.protocol.jobs import Credential, NewCredential, Secrets
from oloproof.workspace.storage import credentials_table
from oloproof.workspace.storage.credentials_table import SealedCredential
from oloproof.workspace.storage.site_keys import KEY_FILE, site_secret
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.content import Piece, keep_value
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import CredentialDeleted, CredentialSet

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def _cipher(space: Workspace) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(site_secret(space, "credentials"))


def listed(space: Workspace) -> list[Credential]:
    return [
        json.decode(one, type=Credential) for one in credentials_table.descriptions(space.store)
    ]


def save(space: Workspace, by: str, new: NewCredential) -> Credential:
    """It replaces one of the same name, hosts and all."""
    name, value = new.name, new.value.strip()
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise ConfigError("A credential is named like a variable, such as OPENAI_API_KEY.")
    if len(value) < SHORTEST_CREDENTIAL or not (value.isascii() and value.isprintable()):
        raise ConfigError(
            f"A value is one line of at least {SHORTEST_CREDENTIAL} ASCII characters."
        )
    if not new.hosts and name not in PROVIDER_ADDRESSES:
        raise ConfigError(f"Say where {name} may be sent, with --host HOST[:PORT].")
    made = Credential(name, named_hosts(new.hosts or [PROVIDER_ADDRESSES[name]]), by, now())
    description, nonce = json.encode(made), os.urandom(12)
    sealed = _cipher(space).encrypt(nonce, value.encode(), description)
    pieces: list[Piece] = []
    hosts = keep_value(Category.system_config, made.hosts, pieces)
    with space.writing() as store:
        credentials_table.save(store, name, SealedCredential(description, nonce, sealed))
        store.record(CredentialSet(at=made.at, by=by, name=name, hosts=hosts), pieces=pieces)
    return made


def delete(space: Workspace, by: str, name: str) -> None:
    with space.writing() as store:
        if not credentials_table.delete(store, name):
            raise NotFound("There is no such credential. `credentials list` names them.")
        store.record(CredentialDeleted(at=now(), by=by, name=name))


def _value(space: Workspace, name: str, host: str) -> str | None:
    """None unless there is one of that name for that host."""
    from cryptography.exceptions import InvalidTag

    saved = credentials_table.get(space.store, name)
    if saved is None or host not in json.decode(saved.description, type=Credential).hosts:
        return None
    try:
        return _cipher(space).decrypt(saved.nonce, saved.sealed, saved.description).decode()
    except InvalidTag:
        raise ConfigError(
            f"The credential {name} cannot be read: the server's {KEY_FILE} is not the one that "
            "it was saved with. An owner sets it again."
        ) from None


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
