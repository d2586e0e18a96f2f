"""OTLP's JSON encoding of an `ExportTraceServiceRequest`."""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, ValidationError, convert

from oloproof.errors import ConfigError
from oloproof.traces.received import (
    MAX_NESTING,
    RESOURCE_ATTRIBUTES,
    Attributes,
    SpanEvent,
    SpanOfTrace,
    TooDeep,
    json_number,
    received_span,
)
from oloproof.values.json import JsonFault, NotJson, from_json

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_STATUSES = {"STATUS_CODE_UNSET": 0, "STATUS_CODE_OK": 1, "STATUS_CODE_ERROR": 2}
_STATUSES |= {str(code): code for code in _STATUSES.values()}
_BASE64_ID = re.compile(r"[A-Za-z\d+/]{11}=|[A-Za-z\d+/]{22}==")

_ESCAPE = re.compile(rb"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")
"""Its group is a backslash or a whole surrogate pair. Any other match is half of one."""


class _Message(Struct, rename="camel", gc=False):
    """As in protobuf's JSON, unknown fields are ignored, and null is a field's default."""


class _Values(_Message):
    values: "list[_Value] | None" = None


class _Pairs(_Message):
    values: "list[_Pair] | None" = None


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: _Values | None = None
    kvlist_value: _Pairs | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Event(_Message):
    name: str | None = None
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Message):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    flags: _Count | None = None
    name: str | None = None
    start_time_unix_nano: _Count | None = None
    end_time_unix_nano: _Count | None = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: _Count | None = None
    events: list[_Event] | None = None
    status: _Status | None = None


class _ScopeSpans(_Message):
    spans: list[_Span] | None = None


class _Resource(_Message):
    attributes: list[_Pair] | None = None


class _ResourceSpans(_Message):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _Request(_Message):
    resource_spans: list[_ResourceSpans] | UnsetType | None = UNSET


def read_json_body(body: bytes) -> Iterator[SpanOfTrace]:
    """JavaScript cuts a text at any UTF-16 unit, and half an emoji must not cost a whole batch."""
    try:
        document = from_json(body, "the body")
    except NotJson as error:
        if error.fault is not JsonFault.VALUE:
            raise
        document = from_json(_ESCAPE.sub(lambda m: m[1] or rb"\ufffd", body), "the body")
    return read_json(document)


def read_json(document: Any) -> Iterator[SpanOfTrace]:
    """The spans of one decoded request."""
    try:
        request = convert(document, _Request, strict=False)  # 64-bit numbers come as text
    except ValidationError as error:
        raise ConfigError(f"this is not OTLP JSON: {error!s:.300}") from None
    if request.resource_spans is UNSET and document:
        raise ConfigError("this is not OTLP JSON of traces, since it has no `resourceSpans`")
    for group in request.resource_spans or ():
        pairs = (group.resource or _Resource()).attributes or ()
        resource, _ = _attributes([pair for pair in pairs if pair.key in RESOURCE_ATTRIBUTES])
        for scope in group.scope_spans or ():
            for span in scope.spans or ():
                yield _span(span, resource)


def _span(span: _Span, resource: Attributes) -> SpanOfTrace:
    attributes, too_deep = _attributes(span.attributes)
    status = span.status or _Status()
    code = status.code or 0
    return received_span(
        trace_id=_id(span.trace_id),
        span_id=_id(span.span_id),
        parent_id=_id(span.parent_span_id or ""),
        flags=span.flags or 0,
        status=_STATUSES.get(code, code) if isinstance(code, str) else code,
        status_message=status.message or "",
        name=span.name or "",
        started_ns=span.start_time_unix_nano or 0,
        ended_ns=span.end_time_unix_nano or 0,
        resource=resource,
        attributes=attributes,
        events=[SpanEvent(e.name or "", _attributes(e.attributes)[0]) for e in span.events or ()],
        dropped=(span.dropped_attributes_count or 0) + too_deep,
    )


def _id(text: str) -> bytes:
    """OTLP writes ids in hex. Protobuf's own JSON printer writes them in base64."""
    try:
        return b64decode(text) if _BASE64_ID.fullmatch(text) else bytes.fromhex(text)
    except ValueError:
        raise ConfigError("a span has an id that is not hexadecimal") from None


def _attributes(pairs: list[_Pair] | None) -> tuple[Attributes, int]:
    """With the number that were too deep to keep."""
    attributes, too_deep = {}, 0
    for pair in pairs or ():
        try:
            attributes[pair.key] = _plain(pair.value, MAX_NESTING)
        except TooDeep:
            too_deep += 1
    return attributes, too_deep


def _plain(value: _Value | None, levels: int) -> Any:
    if value is None:
        return None
    for scalar in value.string_value, value.int_value, value.bool_value, value.bytes_value:
        if scalar is not None:
            return scalar
    if value.double_value is not None:
        return json_number(value.double_value)
    if not levels:
        raise TooDeep
    if value.array_value:
        return [_plain(item, levels - 1) for item in value.array_value.values or ()]
    if value.kvlist_value:
        return {p.key: _plain(p.value, levels - 1) for p in value.kvlist_value.values or ()}
    return None
