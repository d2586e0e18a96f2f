"""Streaming the rows of a JSON Lines file or of a JSON array, each with its line."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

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


def read_json_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """The content decides between the two forms, since people name either one .json."""
    with open_bytes(path) as file:
        if file.peek(3).startswith(BOM_UTF8):
            file.read(3)
        if start := _NOT_ONE_A_LINE.match(file.peek()):
            from oloproof.datasets.json_array import JsonArray

            with open_text(path) as text:
                yield from JsonArray(text, path.name, bracketed=start[0].endswith(b"["))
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
        raise ConfigError(f"{name}:{line}: {error}. {_FIXES[error.fault]}") from None
