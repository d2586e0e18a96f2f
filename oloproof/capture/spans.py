"""Reads spans that follow OpenTelemetry's GenAI conventions or OpenInference's.

`read_span` takes plain values, so the spans may come from the SDK or from an OTLP message.
"""

import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from oloproof.capture.protocols.base import objects
from oloproof.capture.span_messages import HIDDEN, Message, decoded, flattened, messages_of
from oloproof_events.model_calls import TokenUsage


class SpanKind(Enum):
    model = auto()
    tool = auto()
    agent = auto()
    retrieval = auto()
    workflow = auto()
    other = auto()


_KINDS = {
    **dict.fromkeys(
        ("chat", "generate_content", "text_completion", "embeddings", "LLM", "EMBEDDING"),
        SpanKind.model,
    ),
    **dict.fromkeys(("execute_tool", "TOOL"), SpanKind.tool),
    **dict.fromkeys(("invoke_agent", "AGENT"), SpanKind.agent),
    **dict.fromkeys(("retrieval", "RETRIEVER"), SpanKind.retrieval),
    **dict.fromkeys(("invoke_workflow", "CHAIN"), SpanKind.workflow),
}
_HELPERS = ("embeddings", "EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR", "PROMPT")
_INPUTS = ("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "input.value")
_OUTPUTS = ("gen_ai.tool.call.result", "output.value", "final_result")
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
_TOOL_DEFINITIONS = ("gen_ai.tool.definitions", "llm.tools.0.tool.json_schema")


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
    input_messages: list[Message] = []
    output_messages: list[Message] = []
    """Several are alternatives, of which an app takes the first."""
    offers_tools: bool = False
    is_helper: bool = False
    """It embeds, reranks, guards or grades, so it neither takes the request nor answers it."""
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
        for name in names:  # three times as fast as a generator, and run 12 times for each span
            if name in attributes:
                return attributes[name]
        return None

    def text(*names: str) -> str | None:
        return None if (value := first(*names)) is None else str(value)

    def content(names: tuple[str, ...], side: str) -> Any:
        value = first(*names)
        is_text = attributes.get(f"{side}.mime_type") == "text/plain" and kind is not SpanKind.tool
        return None if value == HIDDEN else value if is_text else decoded(value)

    operation = text("gen_ai.operation.name", "openinference.span.kind") or ""
    kind = _KINDS.get(operation, SpanKind.other)
    counts = [
        n if type(n := first(*names)) is int and 0 <= n < 2**40 else None for names in _TOKENS
    ]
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
        input=content(_INPUTS, "input"),
        output=content(_OUTPUTS, "output"),
        error=error,
        conversation=conversation_of(attributes),
        call_id=text("gen_ai.tool.call.id", "tool.id"),
        usage=TokenUsage(*(n or 0 for n in counts)) if counted else None,
        input_messages=messages_of(attributes, "input"),
        output_messages=messages_of(attributes, "output"),
        offers_tools=first(*_TOOL_DEFINITIONS) not in (None, "[]", []),
        is_helper=operation in _HELPERS,
        documents=_documents(attributes) if kind is SpanKind.retrieval else None,
        top_k=int(top_k) if isinstance(top_k, int | float) and 1 <= top_k < 2**31 else None,
    )


def conversation_of(attributes: Mapping[str, Any]) -> str | None:
    name = attributes.get("gen_ai.conversation.id", attributes.get("session.id"))
    return None if name is None else str(name)


def _documents(attributes: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    if "gen_ai.retrieval.documents" in attributes:
        return objects(decoded(attributes["gen_ai.retrieval.documents"]))
    if "openinference.span.kind" in attributes:
        return flattened(attributes, "retrieval.documents", "document")
    return None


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
