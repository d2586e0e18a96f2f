"""Streaming the rows of a JSON Lines file or of a JSON array, each with its line."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import msgspec

from oloproof.errors import ConfigError
from oloproof.files.text import checked, open_bytes, open_text
from oloproof.values.json import MAX_BYTES, TOO_BIG, TOO_DEEP, NotJson, from_json, to_json

_CHUNK = 256 * 1024
_SPACE = re.compile(r"[ \t\r\n]*")
_NOT_ONE_A_LINE = re.compile(rb"\s*(?:\[|\{\s*\n)")


def read_json_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """The content decides between the two forms, since people name either one .json."""
    with open_bytes(path) as file:
        if file.peek(3).startswith(BOM_UTF8):
            file.read(3)
        if _NOT_ONE_A_LINE.match(file.peek()):
            with open_text(path) as text:
                yield from _Scanner(text, path.name).rows()
            return
        for line, data in enumerate(iter(partial(file.readline, MAX_BYTES + 1), b""), 1):
            try:
                row = from_json(data)
            except NotJson:
                if len(data) <= MAX_BYTES and not data.removeprefix(BOM_UTF8).strip():
                    continue
                row = _second_look(data, path.name, line)
            yield line, row


def _second_look(data: bytes, name: str, line: int) -> Any:
    """Joining files leaves a byte-order mark inside. Anything else is explained."""
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{name}:{line}: the row {TOO_BIG}. Shorten it.")
    checked(data.decode(errors="surrogateescape"), name, line)
    try:
        return from_json(data.removeprefix(BOM_UTF8), "the row's JSON")
    except NotJson as error:
        raise ConfigError(f"{name}:{line}: {error}. {_fix(error)}") from None


def _fix(error: NotJson) -> str:
    if "malformed" in str(error):
        return "Write one JSON object a line, with double quotes (a table's name must end in .csv)."
    return "Flatten it." if TOO_DEEP in str(error) else "Correct or remove that value."


class _Scanner:
    """Reads an array, or objects that each span lines, holding little more than one row."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file = file
        self._name = name
        self._decode = json.JSONDecoder().raw_decode
        self._text = ""
        self._at = 0
        self._line = 1

    def rows(self) -> Iterator[tuple[int, Any]]:
        if not self._take("["):
            while self._peek():
                yield self._line, self._value()
            return
        while not self._take("]"):
            if not self._peek():
                raise self._error("the file ends before its closing ']'. Is it cut short?")
            yield self._line, self._value()
            if not self._take(",") and self._peek() not in ("]", ""):
                raise self._error("a ',' or ']' must follow the row before this. Add it.")
        if self._peek():
            raise self._error("there is more after the closing ']'. Put every row in one array.")

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _read_rest_of_row(self) -> bool:
        """Read on until the row ends, building nothing before its size is known to be allowed."""
        grew = False
        while self._read_more():
            grew = True
            try:
                msgspec.json.decode(self._text.encode(), type=msgspec.Raw)
            except (msgspec.DecodeError, RecursionError) as error:
                if "truncated" in str(error):
                    continue
            break
        return grew

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        size = len(rest.encode())
        if size > MAX_BYTES:
            raise self._error(f"the row {TOO_BIG}. Shorten it.")
        more = self._file.read(min(max(_CHUNK, 3 * size), MAX_BYTES + 1 - size))
        if more:
            self._text = rest + checked(more, self._name, self._line + rest.count("\n"))
            self._at = 0
        return bool(more)

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
                value = to_json(value, "row")[1]
            except json.JSONDecodeError as error:
                near_end = error.pos > len(self._text) - 16 or "Unterminated" in error.msg
                if near_end and self._read_rest_of_row():
                    continue
                self._advance(error.pos)
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                raise self._error(f"the JSON is malformed: {cause}. Correct it.") from None
            except RecursionError:
                raise self._error(f"the row {TOO_DEEP}. Flatten it.") from None
            except NotJson as error:
                raise self._error(f"{error}. {_fix(error)}") from None
            except ValueError:
                raise self._error("a number has too many digits. Put it in quotes.") from None
            self._advance(end)
            return value

    def _error(self, message: str) -> ConfigError:
        return ConfigError(f"{self._name}:{self._line}: {message}")
