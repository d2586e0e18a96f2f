"""Splits a reply into JSON frames, whether it came whole or as a stream."""

import struct
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

from msgspec import DecodeError, json

from oloproof.capture.protocols.base import Json, objects

DONE = "[DONE]"
"""The frame `{DONE: True}` stands for the line that ends a stream of Chat Completions."""

_decode = json.Decoder().decode
_PRELUDE = struct.Struct(">II4x")


def frames(body: bytes, media_type: str | None) -> list[Json]:
    """A frame that was cut short is left out."""
    if "vnd.amazon.eventstream" in (media_type or ""):
        return list(_amazon_events(body))
    with suppress(DecodeError, UnicodeDecodeError):
        whole = _decode(body)
        return [whole] if isinstance(whole, dict) else objects(whole)
    return list(_lines(body))


def _lines(body: bytes) -> Iterator[Json]:
    """Server-sent events and JSON lines both give each frame one line."""
    for line in body.splitlines():
        data = line.removeprefix(b"data:").strip()
        if data.startswith(b"{"):
            with suppress(DecodeError, UnicodeDecodeError):
                yield _decode(data)
        elif data == DONE.encode():
            yield {DONE: True}


def _amazon_events(body: bytes) -> Iterator[Json]:
    """Each event as `{its type: its payload}`, or as the model's own frame if it wraps one."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, header_length = _PRELUDE.unpack_from(body, start)
        if length < _PRELUDE.size + 4 or start + length > len(body):
            return
        payload_start = start + _PRELUDE.size + header_length
        headers = dict(_text_headers(body[start + _PRELUDE.size : payload_start]))
        payload = _decode(body[payload_start : start + length - 4] or b"{}")
        kind = headers.get(":event-type") or headers.get(":exception-type", "")
        yield _decode(b64decode(payload["bytes"])) if kind == "chunk" else {kind: payload}
        start += length


def _text_headers(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        name_end = 1 + data[0]
        value_start = name_end + 3  # after the value's type and its two-byte length
        value_end = value_start + int.from_bytes(data[name_end + 1 : value_start])
        yield data[1:name_end].decode(), data[value_start:value_end].decode()
        data = data[value_end:]
