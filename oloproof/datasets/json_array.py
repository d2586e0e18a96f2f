"""Streaming a JSON array, or objects that each span lines, with the line where each row starts."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TextIO

import ijson  # type: ignore[import-untyped]

from oloproof.datasets.rows import RowWithNan
from oloproof.errors import ConfigError
from oloproof.files.text import checked
from oloproof.values.json import (
    MAX_BYTES,
    MAX_DEPTH,
    TOO_BIG,
    TOO_DEEP,
    NotJson,
    from_json,
    to_json,
)

_CHUNK = 256 * 1024
_TRAILING_COMMA = re.compile(r",(?=\s*\]\s*\Z)")
_ROW_START = re.compile(rb"([ \t]*)\{(\r?\n)?")
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|\bNaN\b')
_NAN = "\0NaN\0"
"""ijson refuses NaN, so it is given this text in its place."""
_NOT_FINITE = re.compile(rb"[:,\[]\s*-?(NaN|Infinity)\b")
# Escapes are matched from left to right, so that an escaped backslash starts no other escape.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]|(ud[89a-f])|.)", re.IGNORECASE)


class JsonArray:
    """ijson reports no positions, so it is given one line at a time.

    That is slow, so a row that has its lines to itself is decoded whole, and ijson gets `{}` in
    its place to check the commas around it.
    """

    def __init__(self, file: TextIO, name: str, *, bracketed: bool, allow_nan: bool) -> None:
        self._allow_nan = allow_nan
        self._file = file
        self._name = name
        self._bracketed = bracketed
        self._line = self._row_line = 1
        self._row_size = 0
        self._token_size = 0
        self._open: list[Any] = []
        """The containers that have begun and not ended, without the array around the rows."""
        self._key = ""
        self._began = self._ended = self._has_nan = False

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=not self._bracketed)
        for data, row in self._parts():
            try:
                parser.send(data)
            except ijson.JSONError as error:
                yield from self._rows(events)
                raise self._malformed(data, error) from None
            except (ArithmeticError, SystemError, ValueError):
                # ijson's C parser leaves a broken event behind, so `events` must not be read.
                raise self._error("a number has too many digits. Put it in quotes.") from None
            if row is not None:
                events.clear()
                yield self._line, row
            elif events:
                self._token_size = 0
                yield from self._rows(events)
                events.clear()
            else:
                self._token_size += len(data)
        try:
            parser.close()
        except (ijson.JSONError, ArithmeticError, SystemError, ValueError):
            raise self._error("the file ends before its JSON does. Is it cut short?") from None

    def _parts(self) -> Iterator[tuple[bytes, Any]]:
        """What to give ijson, with the row that it stands for. A very long line comes in parts."""
        in_string = False
        for text in self._blocks():
            block, start = checked(text, self._name, self._line).encode(), 0
            while start < len(block):
                between_rows = not self._open and (self._began or not self._bracketed)
                if start and between_rows and (whole := _whole_row(block, start)):
                    row, rest, end = whole
                    yield b"{}" + rest, row
                    self._line += block.count(b"\n", start, end)
                    start, self._row_size = end, 0
                    continue
                end = block.find(b"\n", start) + 1 or len(block)
                data, start = block[start:end], end
                # ijson would turn half of a pair into '?' without a word.
                if (b"\\ud" in data or b"\\uD" in data) and any(_ESCAPE.findall(data)):
                    raise self._error("the row holds half of a surrogate pair. Remove it.")
                self._row_size += len(data)
                ends_line = data.endswith(b"\n")
                if self._allow_nan and b"NaN" in data:
                    data = _with_nan_quoted(data, in_string)
                in_string = not ends_line and in_string != _has_odd_quotes(data)
                yield data, None
                self._check_size(0)
                self._line += ends_line

    def _blocks(self) -> Iterator[str]:
        """Each ends at a quote, so that no escape is split.

        ijson scans an unfinished string again at each block, so blocks grow with the string.
        """
        rest = ""
        while more := self._file.read(max(_CHUNK, self._token_size + len(rest))):
            block, quote, rest = (rest + more).rpartition('"')
            yield block + quote
            self._check_size(len(rest))
        yield _TRAILING_COMMA.sub("", rest)

    def _rows(self, events: list[tuple[str, Any]]) -> Iterator[tuple[int, Any]]:
        containers = self._open
        for event, value in events:
            if event == "map_key":
                self._key = value
            elif event == "end_map" or event == "end_array":
                if not containers:
                    self._ended = True
                elif len(containers) == 1:
                    yield self._finished(containers.pop())
                else:
                    containers.pop()
            elif self._bracketed and not self._began:
                self._began = True
            else:
                begins = event == "start_map" or event == "start_array"
                if begins:
                    value = {} if event == "start_map" else []
                elif type(value) is Decimal:
                    value = float(value)
                elif value == _NAN and self._allow_nan:
                    value, self._has_nan = math.nan, True
                if not containers:
                    self._row_line = self._line
                    if not begins:
                        yield self._finished(value)
                elif type(containers[-1]) is dict:
                    containers[-1][self._key] = value
                else:
                    containers[-1].append(value)
                if begins:
                    containers.append(value)
                    if len(containers) > MAX_DEPTH:
                        raise self._error(f"the row {TOO_DEEP}. Flatten it.", self._row_line)

    def _finished(self, row: Any) -> tuple[int, Any]:
        self._row_size = 0
        if self._has_nan and type(row) is dict:
            self._has_nan = False
            return self._row_line, RowWithNan(row)
        try:
            return self._row_line, to_json(row, "row")[1]
        except NotJson as error:
            raise self._error(f"{error}. Correct or remove that value.", self._row_line) from None

    def _check_size(self, unparsed: int) -> None:
        if self._row_size + unparsed > MAX_BYTES:
            line = self._row_line if self._open else self._line
            raise self._error(f"the row {TOO_BIG}. Shorten it.", line)

    def _malformed(self, data: bytes, error: Exception) -> ConfigError:
        if self._ended:
            return self._error("there is more after the closing ']'. Put every row in one array.")
        if word := _NOT_FINITE.search(b":" + data):
            return self._error(f"JSON cannot hold {word[1].decode()}. Correct or remove it.")
        # After its first line, ijson's message quotes the user's content.
        said = error.args[0]
        cause = (said.decode(errors="replace") if isinstance(said, bytes) else said).split("\n")[0]
        return self._error(
            f"the JSON is malformed: {cause.split(': ')[-1].rstrip('.')}. Correct it."
        )

    def _error(self, message: str, line: int | None = None) -> ConfigError:
        return ConfigError(f"{self._name}:{line or self._line}: {message}")


def _whole_row(block: bytes, start: int) -> tuple[Any, bytes, int] | None:
    """The object that fills the lines from `start`, what follows it on its last, and their end."""
    if not (opening := _ROW_START.match(block, start)):
        return None
    last_line = block.find(b"\n%b}" % opening[1], start) + 1 if opening[2] else start
    end = block.find(b"\n", last_line) + 1
    if not (last_line and end):
        return None
    data = block[start:end].rstrip(b", \t\r\n")
    try:
        return from_json(data), block[start + len(data) : end], end
    except NotJson:
        return None


def _has_odd_quotes(data: bytes) -> bool:
    return data.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"') % 2 == 1


def _with_nan_quoted(data: bytes, in_string: bool) -> bytes:
    """Part of a line, which may start inside a string, with each NaN as `_NAN`."""
    opening = b'"' * in_string
    quoted = _STRING_OR_NAN.sub(
        lambda token: rb'"\u0000NaN\u0000"' if token[0] == b"NaN" else token[0], opening + data
    )
    return quoted[len(opening) :]
