"""Streaming the rows of a JSON Lines file or of a JSON array, each with its line."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from oloproof.datasets.rows import RowWithNan
from oloproof.errors import ConfigError
from oloproof.files.text import checked, open_bytes, open_text
from oloproof.values.json import MAX_BYTES, TOO_BIG, JsonFault, NotJson, from_json

_NOT_ONE_A_LINE = re.compile(rb"\s*(?:\[|\{\s*\n)")
_FIXES = {
    JsonFault.SYNTAX: (
        "Write one JSON object a line, with double quotes (a table's name must end in .csv)."
    ),
    JsonFault.DEPTH: "Flatten it.",
    JsonFault.VALUE: "Correct or remove that value.",
}


def read_json_rows(path: Path, *, allow_nan: bool = False) -> Iterator[tuple[int, Any]]:
    """The content decides between the two forms, since people name either one .json."""
    with open_bytes(path) as file:
        if file.peek(3).startswith(BOM_UTF8):
            file.read(3)
        if start := _NOT_ONE_A_LINE.match(file.peek()):
            from oloproof.datasets.json_array import JsonArray

            with open_text(path) as text:
                yield from JsonArray(
                    text, path.name, bracketed=start[0].endswith(b"["), allow_nan=allow_nan
                )
            return
        for line, data in enumerate(iter(partial(file.readline, MAX_BYTES + 1), b""), 1):
            try:
                row = from_json(data)
            except NotJson:
                if len(data) <= MAX_BYTES and not data.removeprefix(BOM_UTF8).strip():
                    continue
                row = parse_row(data, path.name, line, allow_nan=allow_nan)
            yield line, row


def parse_row(data: bytes, name: str, line: int, *, allow_nan: bool) -> Any:
    """Accepts the byte-order mark that joining files leaves inside, and explains any fault."""
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{name}:{line}: the row {TOO_BIG}. Shorten it.")
    checked(data.decode(errors="surrogateescape"), name, line)
    data = data.removeprefix(BOM_UTF8)
    if allow_nan and b"NaN" in data:
        with suppress(ValueError, RecursionError):
            row = json.loads(data)
            return RowWithNan(row) if type(row) is dict else row
    try:
        return from_json(data, "the row's JSON")
    except NotJson as error:
        raise ConfigError(f"{name}:{line}: {error}. {_FIXES[error.fault]}") from None
