"""Reads spans that follow OpenTelemetry's GenAI conventions or OpenInference's.

`read_span` takes plain values, so the spans may come from the SDK or from an OTLP message.
"""

import re
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from oloproof.capture.protocols.base import ToolCall, objects, parsed_arguments
from oloproof_events.model_calls import TokenUsage


class SpanKind(Enum):
    model = auto()
    tool = auto()
    agent = auto()
    retrieval = auto()
    other = auto()


_KINDS = {
    **dict.fromkeys(
        ("chat", "generate_content", "text_completion", "embeddings", "LLM", "EMBEDDING"),
        SpanKind.model,
    ),
    **dict.fromkeys(("execute_tool", "TOOL"), SpanKind.tool),
    **dict.fromkeys(("invoke_agent", "AGENT"), SpanKind.agent),
    **dict.fromkeys(("retrieval", "RETRIEVER"), SpanKind.retrieval),
}
_INPUTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.retrieval.query.text",
    "gen_ai.input.messages",
    "input.value",
)
_OUTPUTS = ("gen_ai.tool.call.result", "gen_ai.output.messages", "output.value")
_NAMES = {
    SpanKind.model: ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
    SpanKind.tool: ("gen_ai.tool.name", "tool.name"),
    SpanKind.agent: ("gen_ai.agent.name", "agent.name"),
}
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    ("gen_ai.usage.reasoning.output_tokens", "llm.token_count.completion_details.reasoning"),
)
_DOCUMENT = re.compile(r"retrieval\.documents\.(\d+)\.document\.(id|content|score)")
_TOOL_CALL = re.compile(
    r"llm\.output_messages\.0\.message\.tool_calls\.(\d+)\.tool_call\.(?:function\.)?(\w+)"
)


class Span(Struct, frozen=True, kw_only=True):
    id: str
    parent: str | None
    kind: SpanKind
    name: str
    """Of the model, tool or agent."""
    started_ms: float
    ended_ms: float
    input: Any = None
    output: Any = None
    error: str | None = None
    conversation: str | None = None
    call_id: str | None = None
    usage: TokenUsage | None = None
    tool_calls: list[ToolCall] = []
    documents: list[dict[str, Any]] | None = None
    """Each with any of `id`, `content` and `score`. None if the span does not list them."""
    top_k: int | None = None


def read_span(
    name: str,
    attributes: Mapping[str, Any],
    *,
    id: str,
    parent: str | None,
    started_ms: float,
    ended_ms: float,
    error: str | None = None,
) -> Span:
    def first(*names: str) -> Any:
        return next((attributes[name] for name in names if name in attributes), None)

    def text(*names: str) -> str | None:
        return None if (value := first(*names)) is None else str(value)

    kind = _KINDS.get(
        text("gen_ai.operation.name", "openinference.span.kind") or "", SpanKind.other
    )
    counts = [
        n if type(n := first(*names)) is int and 0 <= n < 2**40 else None for names in _TOKENS
    ]
    given, output = (_decoded(first(*names)) for names in (_INPUTS, _OUTPUTS))
    top_k = first("gen_ai.request.top_k", "gen_ai.retrieval.top_k")
    # An agent's span may repeat the sum of its model calls, so only those count.
    counted = kind is SpanKind.model and counts[0] is not None
    return Span(
        id=id,
        parent=parent,
        kind=kind,
        name=text(*_NAMES.get(kind, ())) or name,
        started_ms=started_ms,
        ended_ms=ended_ms,
        input=given,
        output=output,
        error=error,
        conversation=text("gen_ai.conversation.id", "session.id"),
        call_id=text("gen_ai.tool.call.id", "tool.id"),
        usage=TokenUsage(*(n or 0 for n in counts)) if counted else None,
        tool_calls=_tool_calls(attributes, output) if kind is SpanKind.model else [],
        documents=_documents(attributes) if kind is SpanKind.retrieval else None,
        top_k=int(top_k) if isinstance(top_k, int | float) and 1 <= top_k < 2**31 else None,
    )


def _decoded(value: Any) -> Any:
    is_json = isinstance(value, str) and value.startswith(("{", "["))
    return parsed_arguments(value) if is_json else value


def _flattened(pattern: re.Pattern[str], attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """OpenInference writes a list of objects as one attribute for each field of each."""
    items: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        if match := pattern.fullmatch(name):
            items.setdefault(int(match[1]), {})[match[2]] = value
    return [items[index] for index in sorted(items)]


def _documents(attributes: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    if "gen_ai.retrieval.documents" in attributes:
        return objects(_decoded(attributes["gen_ai.retrieval.documents"]))
    if "openinference.span.kind" in attributes:
        return _flattened(_DOCUMENT, attributes)
    return None


def _tool_calls(attributes: Mapping[str, Any], output: Any) -> list[ToolCall]:
    parts = [part for message in objects(output)[:1] for part in objects(message.get("parts"))]
    calls = [part for part in parts if part.get("type") == "tool_call"]
    return [
        ToolCall(str(call.get("name")), parsed_arguments(call.get("arguments")), call.get("id"))
        for call in calls or _flattened(_TOOL_CALL, attributes)
    ]


def current_span_id() -> str | None:
    trace = sys.modules.get("opentelemetry.sdk.trace")
    return (
        f"{trace.trace_api.get_current_span().get_span_context().span_id:016x}" if trace else None
    )


def from_sdk(spans: Iterable[Any], origin: float) -> list[Span]:
    """Spans of the OpenTelemetry SDK, timed from `origin`, which `perf_counter` gave."""
    now_ns = time.time_ns()
    origin_ns = now_ns - (time.perf_counter() - origin) * 1e9
    read = []
    for span in spans:
        with suppress(Exception):  # the app's other threads may still be writing to it
            failed = span.status.status_code.name == "ERROR"
            read.append(
                read_span(
                    span.name,
                    dict(span.attributes),
                    id=f"{span.context.span_id:016x}",
                    parent=f"{span.parent.span_id:016x}" if span.parent else None,
                    started_ms=(span.start_time - origin_ns) / 1e6,
                    ended_ms=((span.end_time or now_ns) - origin_ns) / 1e6,
                    error=(span.status.description or "error") if failed else None,
                )
            )
    return read
