"""One output from the events of a streamed reply."""

from typing import Any, NamedTuple

from oloproof.masking import masked
from oloproof.network.http import HttpError
from oloproof.network.streams import StreamEvent
from oloproof.values.json import NotJson, from_json, listed_keys
from oloproof.values.paths import ABSENT, lookup

_END = b"[DONE]"
_NOT_OUTPUT = ("ping", "done", "end", "close")


class JoinedStream(NamedTuple):
    output: Any
    first_arrived: float | None
    """When the first piece of the output came."""
    bodies: list[Any]
    """The events that are JSON."""


def _decoded(event: StreamEvent, *, must: bool) -> Any:
    try:
        return from_json(event.data)
    except NotJson as error:
        if must and event.data.lstrip().startswith(b"{"):  # else it is a word such as "ping"
            raise HttpError(f"an event of the stream is cut off or is not JSON ({error})") from None
        return ABSENT


def joined(events: list[StreamEvent], path: str | None) -> JoinedStream:
    """Text along `path` is joined. Of other values, the last one stands."""
    events = [event for event in events if event.data.strip() != _END]
    bodies = [_decoded(event, must=path is not None) for event in events]
    for event, body in zip(events, bodies, strict=True):
        reports_error = isinstance(body, dict) and (
            body.get("error") or body.get("type") == "error"
        )
        if event.name == "error" or reports_error:
            said = masked(event.data[:2000].decode(errors="replace"))[:300]
            raise HttpError(f"the stream reports an error: {said}")
    if path is None:
        pieces = _whole_events(events, bodies)
    else:
        pieces = [(lookup(body, path), e.arrived) for e, body in zip(events, bodies, strict=True)]
    pieces = [piece for piece in pieces if piece[0] is not ABSENT and piece[0] is not None]
    if not pieces:
        keys = dict.fromkeys(key for body in bodies if isinstance(body, dict) for key in body)
        seen = masked(listed_keys(keys))
        raise HttpError(f"no event of the stream has {path or 'any data'}; their keys are: {seen}")
    values = [value for value, _ in pieces]
    output = "".join(values) if all(isinstance(v, str) for v in values) else values[-1]
    first = next((arrived for value, arrived in pieces if value != ""), None)
    return JoinedStream(output, first, [body for body in bodies if body is not ABSENT])


def _whole_events(events: list[StreamEvent], bodies: list[Any]) -> list[tuple[Any, float]]:
    """With no path, each event is a piece of text: plain, or a JSON string if all of them are."""
    kept = [pair for pair in zip(events, bodies, strict=True) if pair[0].name not in _NOT_OUTPUT]
    if any(isinstance(body, dict) and body for _, body in kept):
        raise HttpError(
            "the reply is a stream of objects. Name the text in them with `output_path`"
        )
    quoted = all(isinstance(body, str) for _, body in kept)
    return [(body if quoted else e.data.decode(errors="replace"), e.arrived) for e, body in kept]
