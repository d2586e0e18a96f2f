"""A ticket: the workspace's signed word that its holder may read one case, for a few minutes."""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct, json

from oloproof.errors import ConfigError
from oloproof.workspace.errors import (
    Unidentified,
)
from oloproof_events.run import Count, RunId

TICKET_SECONDS = 300
_PURPOSE = b"oloproof review ticket 1\n"
_SIGNATURE_BYTES = 64


class Ticket(Struct, frozen=True):
    run: RunId
    head: bytes
    """The run's sealed head, which fixes the output that was judged."""
    criterion: str
    unit: Count
    expires: int


def case_path(run: str, unit: int) -> str:
    return f"/cases/{run}/{unit}"


def public_key(secret: bytes) -> str:
    return Ed25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw().hex()


def read_key(text: str) -> Ed25519PublicKey:
    try:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text))
    except ValueError:
        raise ConfigError(
            "A workspace's key is 64 hexadecimal digits. Copy it from its Review page."
        ) from None


def signed(ticket: Ticket, secret: bytes) -> str:
    claim = json.encode(ticket)
    signature = Ed25519PrivateKey.from_private_bytes(secret).sign(_PURPOSE + claim)
    return urlsafe_b64encode(signature + claim).decode()


def checked(text: str, key: Ed25519PublicKey) -> Ticket:
    try:
        data = urlsafe_b64decode(text)
        claim = data[_SIGNATURE_BYTES:]
        key.verify(data[:_SIGNATURE_BYTES], _PURPOSE + claim)
        ticket = json.decode(claim, type=Ticket)
    except (ValueError, InvalidSignature):
        message = "The ticket is missing, or not from the workspace that this collector pinned."
        raise Unidentified(message) from None
    if ticket.expires < time.time():
        message = "The ticket has expired. If that keeps happening, check the collector's clock."
        raise Unidentified(message, "expired")
    return ticket
