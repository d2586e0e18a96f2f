"""Users' text made safe and short enough to show, in any output."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import json

_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """With each control character, and each that hides or reorders text, shown as its escape."""
    return _UNSAFE.sub(
        lambda match: (
            json.encode(match[0]).decode()[1:-1] if match[0] < " " else f"\\u{ord(match[0]):04x}"
        ),
        text,
    )


def printable_lines(text: str) -> str:
    """As `printable`, but for line ends and tabs, which are kept."""
    if text.isprintable():
        return text
    return re.sub(r"[^\n\t]+", lambda part: printable(part[0]), text.replace("\r\n", "\n"))


def shortened(text: str, limit: int) -> str:
    return (
        text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
    )


def one_line(value: Any, limit: int = 200) -> str:
    return shortened(json.format(json.encode(value), indent=0).decode(), limit)


def abridged(text: str, limit: int) -> str:
    """With its middle left out, since a judge's conclusion and a traceback's cause come last."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} … ({len(text) - 2 * half:,} more characters) … {text[-half:]}"


def leaves(value: Any) -> Iterator[str]:
    """The texts and numbers in a JSON value, without its keys, quotes or escapes."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    elif value is not None:
        yield json.encode(value).decode()
