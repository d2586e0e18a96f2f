"""Samples of OTLP for `fuzz_readers.py`, and a reader that takes them all the way to cases."""

import json
from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec import convert
from msgspec import json as strict_json

from oloproof.datasets.reading import read_dataset
from oloproof.errors import ConfigError
from oloproof.systems.recorded import RecordedSystem
from oloproof.systems.settings import SystemSettings
from oloproof.traces.cases import case_row
from oloproof.traces.files import read_requests
from oloproof.traces.received import ReceivedSpan, arrivals
from oloproof.traces.trace import Trace


def any_value(value: Any) -> dict[str, Any]:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": list(map(any_value, value))}}
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue": value}


def pairs(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(trace: int, number: int, parent: int, attributes: dict[str, Any], **more: Any) -> Any:
    """Span 1 outlasts the others, which follow one another. Parent 0 is none."""
    start = 1_700_000_000 * 10**9 + trace * 10**9 + number * 10**6
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "request" if number == 1 else "step",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + (10**8 if number == 1 else 10**5)),
        "attributes": pairs(attributes),
        **more,
    }


def request(spans: list[Any], service: str = "bot") -> dict[str, Any]:
    resource = {"attributes": pairs({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


_CALL = {"type": "tool_call", "id": "c", "name": "find", "arguments": {"n": 1.5}}
_RESULT = {"type": "tool_call_response", "id": "c", "response": True}
_ASKED = [{"role": "user", "parts": [{"type": "text", "content": "Café?"}, _RESULT]}]
_AGENT = {"gen_ai.operation.name": "invoke_agent", "session.id": "s", "final_result": "Yes"}
_CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": json.dumps(_ASKED),
    "gen_ai.output.messages": [{"role": "assistant", "parts": [_CALL]}],
    "gen_ai.usage.input_tokens": 3,
}
_LLM = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.type": "image",
    "llm.output_messages.0.message.content": "Hi",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "find",
}
_TOOL = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": '{"api_key": "x1"}'}
_RETRIEVER = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.id": "d"}
_FAILED = {"status": {"code": 2}, "events": [{"name": "exception", "attributes": pairs({"a": 1})}]}
REQUESTS = [
    request([span(1, 2, 1, _CHAT), span(1, 3, 1, _TOOL, **_FAILED), span(1, 1, 0, _AGENT)]),
    request([span(2, 1, 0, _LLM, flags=768), span(2, 2, 1, _RETRIEVER)]),
]


def protobuf(*requests: dict[str, Any]) -> bytes:
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def in_base64(fields: dict[str, Any]) -> dict[str, Any]:
        ids = [key for key in fields if key.endswith("Id")]
        return fields | {key: b64encode(bytes.fromhex(fields[key])).decode() for key in ids}

    documents = json.loads(json.dumps(requests or REQUESTS), object_hook=in_base64)
    return b"".join(
        ParseDict(d, ExportTraceServiceRequest()).SerializeToString() for d in documents
    )


def framed(*requests: dict[str, Any]) -> bytes:
    """As the Collector's file exporter writes them."""
    return b"".join(len(data).to_bytes(4) + data for data in map(protobuf, requests or REQUESTS))


def read(path: Path) -> object:
    """Whatever is imported must give rows that the recorded system takes."""
    traces = defaultdict(list)
    for spans in read_requests(path):
        for arrival in arrivals(spans):
            traces[arrival.trace] += strict_json.decode(arrival.spans, type=list[ReceivedSpan])
    system = RecordedSystem(convert({"name": "bot", "recorded": True}, SystemSettings))
    for service in None, "bot":
        read_back = [Trace(trace, spans, service=service) for trace, spans in traces.items()]
        shown = [(list(trace.tree()), trace.tokens, trace.latency_ms) for trace in read_back]
        rows = [case_row(trace, grouped=True) for trace in read_back]
        try:
            for _, case in read_dataset(rows, path.parent, lambda _: None, with_outputs=True):
                system.check_case(case)
        except ConfigError as error:
            raise AssertionError(error) from error
    return shown
