"""A run as a file: NDJSON with a header, then each event after the content that it names.

Content and event lines have a prefix of fixed width, so their bytes can be cut out and hashed
with no JSON parser.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, json

from oloproof_events.chain import BLOCK_BYTES, CHECK_BYTES, FORMAT_VERSION, Block
from oloproof_events.content import SALT_BYTES, Piece
from oloproof_events.errors import VerificationError
from oloproof_events.journal import Erasure
from oloproof_events.results import Result
from oloproof_events.run import RunId
from oloproof_events.signatures import Signature
from oloproof_events.vocabulary import Category

MAX_LINE_BYTES = 65 << 20
MAX_SIGNATURES = 16

_SALT, _CONTENT = b'{"salt":"', b'","content":'
_CHECK, _EVENT = b'{"check":"', b'","event":'


class Header(Result, frozen=True, kw_only=True):
    format: Literal["oloproof-bundle"] = "oloproof-bundle"
    version: int = FORMAT_VERSION
    run: RunId
    length: int
    head: bytes
    withheld: tuple[Category, ...]
    erased: tuple[Erasure, ...] = ()
    signatures: Annotated[tuple[Signature, ...], Meta(max_length=MAX_SIGNATURES)] = ()


class _Version(Struct):
    format: Literal["oloproof-bundle"]
    version: int


def open_bundle(path: Path, mode: Literal["rb", "wb"] = "rb") -> BufferedIOBase:
    if path.suffix == ".gz":
        return gzip.GzipFile(path, mode, compresslevel=1)
    return path.open("rb") if mode == "rb" else path.open("wb")


def header_line(header: Header) -> bytes:
    return json.encode(header) + b"\n"


def block_lines(block: Block, pieces_by_event: Iterable[Sequence[Piece]]) -> bytes:
    checks, width = block.checks.hex().encode(), 2 * CHECK_BYTES
    parts: list[bytes] = []
    for at, (line, pieces) in enumerate(zip(block.lines, pieces_by_event, strict=True)):
        for piece in pieces:
            parts += _SALT, piece[:SALT_BYTES].hex().encode(), _CONTENT, piece[SALT_BYTES:], b"}\n"
        parts += _CHECK, checks[at * width : (at + 1) * width], _EVENT, line, b"}\n"
    return b"".join(parts)


class BundleReader:
    """Reads a bundle once, a block at a time. It checks the form of the lines and no more."""

    def __init__(self, file: BufferedIOBase, name: str) -> None:
        self._file, self._name = file, name
        line = self._line()
        try:
            version = json.decode(line, type=_Version).version
            if version > FORMAT_VERSION:
                raise self._bad(1, f"it has format {version}, which needs a newer Oloproof")
            self.header = json.decode(line, type=Header)
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = f"this is not the header of an exported run ({error!s:.300})"
            raise self._bad(1, cause) from None

    def _bad(self, number: int, problem: str) -> VerificationError:
        return VerificationError(f"{self._name}:{number}", None, problem)

    def _line(self) -> bytes:
        try:
            line = self._file.readline(MAX_LINE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise VerificationError(
                self._name, None, f"the file cannot be read ({error})"
            ) from None
        if len(line) > MAX_LINE_BYTES:
            raise VerificationError(self._name, None, "a line is past the limit of 64 MB")
        return line

    def blocks(self) -> Iterator[Block]:
        first, size = 1, 0
        lines: list[bytes] = []
        checks: list[bytes] = []
        pieces: list[Piece] = []
        for number, line in enumerate(iter(self._line, b""), 2):
            is_event = line.startswith(_CHECK)
            start, middle = (_CHECK, _EVENT) if is_event else (_SALT, _CONTENT)
            hex_end = len(start) + 2 * (CHECK_BYTES if is_event else SALT_BYTES)
            line = line.rstrip(b"\r\n")
            try:
                if not (line.startswith(start) and line.startswith(middle, hex_end)):
                    raise ValueError
                prefix = bytes.fromhex(line[len(start) : hex_end].decode())
                if not line.endswith(b"}") or 2 * len(prefix) != hex_end - len(start):
                    raise ValueError
            except ValueError:
                raise self._bad(number, "this is neither an event nor content") from None
            body = line[hex_end + len(middle) : -1]
            size += len(line)
            if not is_event:
                pieces.append(prefix + body)
                if size > 4 * MAX_LINE_BYTES:
                    raise self._bad(number, "too much content stands before one event")
                continue
            lines.append(body)
            checks.append(prefix)
            if size >= BLOCK_BYTES:
                yield Block(first, lines, b"".join(checks), pieces)
                first, size, lines, checks, pieces = first + len(lines), 0, [], [], []
        if lines or pieces:
            yield Block(first, lines, b"".join(checks), pieces)
