"""The events of a reply that comes as server-sent events or as JSON lines."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from oloproof.network.http import Reply

_LINE = re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)")
_JSON_LINES = re.compile(r"nd-?json|json-?l|json-stream|stream\+json")


class StreamEvent(NamedTuple):
    name: str
    data: bytes
    arrived: float
    """By `monotonic`."""


def stream_events(reply: Reply) -> list[StreamEvent] | None:
    """None if the reply's content type is not that of a stream."""
    kind = reply.headers.get("content-type", "").lower()
    if "text/event-stream" in kind:
        events = _server_sent(reply.body)
    elif _JSON_LINES.search(kind):
        events = (
            ("", line[1], line.end(1)) for line in _LINE.finditer(reply.body) if line[1].strip()
        )
    else:
        return None
    sizes = [size for size, _ in reply.arrivals]
    return [
        StreamEvent(name, data, reply.arrivals[bisect_left(sizes, end)][1])
        for name, data, end in events
    ]


def _server_sent(body: bytes) -> Iterator[tuple[str, bytes, int]]:
    """Each event's name and data, and where in the body its data ends."""
    name, lines, end = "", [], 0
    for line in _LINE.finditer(body):
        field, _, value = line[1].removeprefix(b"\xef\xbb\xbf").partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
            end = line.end(1)
        elif field == b"event":
            name = value.strip().decode(errors="replace")
        elif not line[1]:
            if lines or name == "error":
                yield name, b"\n".join(lines), end
            name, lines = "", []
