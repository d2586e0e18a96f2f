"""A span as it is stored, whichever encoding it came in."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any

from msgspec import Struct, json

from oloproof.errors import ConfigError
from oloproof.store.traces import Arrival
from oloproof.traces.credentials import without_span_credentials
from oloproof_events.traces import SPAN_ID_BYTES, TRACE_ID_BYTES

MAX_NESTING = 16
"""Of an attribute's value. One that goes deeper is dropped, so that its batch is not lost."""
RESOURCE_ATTRIBUTES = frozenset(
    {"service.name", "service.version", "deployment.environment", "deployment.environment.name"}
)
"""The others describe hosts and processes, and may hold a command line."""
_STATUSES, _ERROR_STATUS = (0, 1, 2), 2
_REMOTE_PARENT_FLAG = 0x200
_EPOCH = datetime.fromtimestamp(0, UTC)

Attributes = dict[str, Any]


class TooDeep(Exception):
    pass


class SpanEvent(Struct, frozen=True, gc=False):
    name: str
    attributes: Attributes


class ReceivedSpan(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Its fields are part of the format."""

    id: str
    parent: str | None = None
    remote_parent: bool = False
    name: str
    started_ns: int
    ended_ns: int
    error: str | None = None
    resource: Attributes = {}
    attributes: Attributes = {}
    events: list[SpanEvent] = []
    dropped: int = 0
    """How many attributes the sender's limits, or ours, have cost it."""
    masked: bool = False
    """A credential in one of its attributes is masked."""

    @property
    def service(self) -> str:
        return str(self.resource.get("service.name", ""))


SpanOfTrace = tuple[bytes, ReceivedSpan]


def json_number(value: float) -> float | str:
    return value if isfinite(value) else str(value)


def time_of(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def received_span(
    *,
    trace_id: bytes,
    span_id: bytes,
    parent_id: bytes,
    flags: int,
    status: int | str,
    status_message: str,
    **fields: Any,
) -> SpanOfTrace:
    """From the fields of OTLP's `Span`, checked, and without any credential."""
    for name, value, size in ("trace", trace_id, TRACE_ID_BYTES), ("span", span_id, SPAN_ID_BYTES):
        if len(value) != size or not any(value):
            raise ConfigError(f"a span has no valid {name} id, which is {size * 2} hex digits")
    if len(parent_id) not in (0, SPAN_ID_BYTES):
        raise ConfigError(f"a span's parent id is not {SPAN_ID_BYTES * 2} hex digits")
    if status not in _STATUSES:  # it might be a failure, which must not pass for a success
        raise ConfigError("a span's status code is none of OTLP's, which are 0, 1 and 2")
    span = ReceivedSpan(
        id=span_id.hex(),
        parent=parent_id.hex() if any(parent_id) else None,
        remote_parent=bool(flags & _REMOTE_PARENT_FLAG),
        **fields,
    )
    if status == _ERROR_STATUS:
        span.error = status_message or _exception(span) or "error"
    return trace_id, without_span_credentials(span)


def _exception(span: ReceivedSpan) -> str:
    for event in reversed(span.events):
        if event.name == "exception":
            said = (event.attributes.get(f"exception.{part}") for part in ("type", "message"))
            return ": ".join(str(part) for part in said if part)
    return str(span.attributes.get("error.type", ""))


def arrivals(spans: Iterable[SpanOfTrace]) -> list[Arrival]:
    traces: defaultdict[bytes, list[ReceivedSpan]] = defaultdict(list)
    for trace, span in spans:
        traces[trace].append(span)
    return [
        Arrival(
            trace,
            bytes.fromhex("".join(span.id for span in own)),
            time_of(min(span.started_ns for span in own)),
            json.encode(own),
        )
        for trace, own in traces.items()
    ]
