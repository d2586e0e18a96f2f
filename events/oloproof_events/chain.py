"""The hash chain: digest[n] = SHA-256(digest[n-1] + bytes[n]), from the hash of the name."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Generic, TypeVar

from msgspec import DecodeError, Struct, json

from oloproof_events.content import Piece
from oloproof_events.errors import VerificationError
from oloproof_events.event import Event

FORMAT_VERSION = 2
CHECK_BYTES = 8
"""This much of each digest is stored, to say where a chain breaks. The proof is the whole head."""

BLOCK_BYTES = 1 << 18
"""Writers cut a block at about this size, which bounds the cost of reading one event."""

E = TypeVar("E", bound=Event)
_encode = json.Encoder().encode
_UNREADABLE = (DecodeError, UnicodeDecodeError, RecursionError)


class Block(Struct, frozen=True):
    """Consecutive events of one stream, as written, with the content that they name."""

    first: int
    lines: list[bytes]
    checks: bytes
    pieces: list[Piece]


class Chain:
    """The end of a stream, moved on by writing blocks or by checking them."""

    def __init__(self, name: str, length: int = 0, head: bytes | None = None) -> None:
        self.name = name
        self.length = length
        self.head = sha256(name.encode()).digest() if head is None else head

    def link(self, lines: list[bytes]) -> bytes:
        """Move on past these events, and return their checks."""
        head = self.head
        checks = b"".join([(head := sha256(head + line).digest())[:CHECK_BYTES] for line in lines])
        self.head = head
        self.length += len(lines)
        return checks

    def write(self, events: Iterable[Event], pieces: Sequence[Piece] = ()) -> Block:
        lines = list(map(_encode, events))
        return Block(self.length + 1, lines, self.link(lines), list(pieces))

    def check(self, block: Block) -> None:
        first = self.length + 1
        if block.first != first:
            raise VerificationError(self.name, first, "it is missing or out of place")
        checks = self.link(block.lines)
        if checks != block.checks:
            same = next(
                (at for at, (a, b) in enumerate(zip(checks, block.checks, strict=False)) if a != b),
                min(len(checks), len(block.checks)),
            )
            raise VerificationError(
                self.name,
                first + same // CHECK_BYTES,
                "the hash chain breaks here: an event was changed, moved, added or removed",
            )

    def check_end(self, length: int, head: bytes) -> None:
        if self.length != length:
            raise VerificationError(
                self.name,
                min(self.length, length) + 1,
                f"the stream has {self.length} events, but {length} were recorded",
            )
        if self.head != head:
            raise VerificationError(
                self.name, length, "the chain does not end at the recorded head"
            )


class EventReader(Generic[E]):
    """Decodes the events of one kind of stream, refusing unknown types and fields."""

    def __init__(self, kinds: object) -> None:
        self._kinds = kinds

    @cached_property
    def _decode(self) -> Callable[[bytes], E]:
        return json.Decoder(self._kinds).decode

    def event(self, stream: str, seq: int, line: bytes) -> E:
        try:
            return self._decode(line)
        except _UNREADABLE as error:
            raise VerificationError(stream, seq, f"it is no valid event: {error!s:.300}") from None

    def events(self, stream: str, first: int, lines: Sequence[bytes]) -> list[E]:
        try:
            return list(map(self._decode, lines))
        except _UNREADABLE:
            return [self.event(stream, seq, line) for seq, line in enumerate(lines, first)]
