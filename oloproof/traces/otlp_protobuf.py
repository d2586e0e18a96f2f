"""OTLP's protobuf encoding of an `ExportTraceServiceRequest`, through OpenTelemetry's package."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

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

try:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
    from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
except ImportError:
    raise ConfigError(
        "Reading OTLP in protobuf needs an extra. Install it with: pip install 'oloproof[traces]'"
    ) from None


def read_protobuf(data: bytes) -> Iterator[SpanOfTrace]:
    try:
        request = service.ExportTraceServiceRequest.FromString(data)
    except DecodeError:
        raise ConfigError(
            "this is not OTLP protobuf of traces, or it is cut short or nested too deeply"
        ) from None
    for group in request.resource_spans:
        pairs = group.resource.attributes
        resource, _ = _attributes(pair for pair in pairs if pair.key in RESOURCE_ATTRIBUTES)
        for scope in group.scope_spans:
            for span in scope.spans:
                attributes, too_deep = _attributes(span.attributes)
                yield received_span(
                    trace_id=span.trace_id,
                    span_id=span.span_id,
                    parent_id=span.parent_span_id,
                    flags=span.flags,
                    status=span.status.code,
                    status_message=span.status.message,
                    name=span.name,
                    started_ns=span.start_time_unix_nano,
                    ended_ns=span.end_time_unix_nano,
                    resource=resource,
                    attributes=attributes,
                    events=[SpanEvent(e.name, _attributes(e.attributes)[0]) for e in span.events],
                    dropped=span.dropped_attributes_count + too_deep,
                )


def status_message(words: str) -> bytes:
    """A `google.rpc.Status`. OpenTelemetry's package lacks it, but this has the same field 2."""
    return bytes(service.ExportTracePartialSuccess(error_message=words).SerializeToString())


def _attributes(pairs: Iterable[KeyValue]) -> tuple[Attributes, int]:
    """With the number that were too deep to keep."""
    attributes, too_deep = {}, 0
    for pair in pairs:
        try:
            attributes[pair.key] = _plain(pair.value, MAX_NESTING)
        except TooDeep:
            too_deep += 1
    return attributes, too_deep


def _plain(value: AnyValue, levels: int) -> Any:
    match kind := value.WhichOneof("value"):
        case "string_value" | "int_value" | "bool_value":
            return getattr(value, kind)
        case "double_value":
            return json_number(value.double_value)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
    if not levels:
        raise TooDeep
    if kind == "array_value":
        return [_plain(item, levels - 1) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _plain(pair.value, levels - 1) for pair in value.kvlist_value.values}
    return None
