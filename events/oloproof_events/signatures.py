"""A runner's detached Ed25519 signature over a run's project and sealed head."""

from typing import Annotated

from msgspec import Meta

from oloproof_events.event import Event
from oloproof_events.run import RunId
from oloproof_events.vocabulary import Record

PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]


def statement(project: str, head: bytes) -> bytes:
    """What is signed. The head has a fixed length, and its chain starts from the run's id."""
    return b"oloproof-run-1\n" + head + project.encode()


class Signature(Record, frozen=True):
    key: PublicKey
    value: Annotated[bytes, Meta(min_length=64, max_length=64)]

    def covers(self, project: str, head: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.key).verify(
                self.value, statement(project, head)
            )
        except InvalidSignature:
            return False
        return True


class RunSigned(Event, frozen=True):
    """In the journal of the store that made the run, and of each that took it in."""

    run: RunId
    signature: Signature
