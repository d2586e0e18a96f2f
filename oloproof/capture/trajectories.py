"""An agent's trajectory and its retrievals, worked out from its model calls and spans."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from oloproof.capture.calls import ModelCall
from oloproof.capture.protocols.base import Json, ToolCall, ToolResult
from oloproof.capture.spans import Span, SpanKind
from oloproof_events.model_calls import ModelCallStatus

_UNNAMED_AGENT = "main"


class _Step(Struct):
    time_ms: float
    span_id: str | None
    fields: Json


def trajectory_of(calls: Sequence[ModelCall], spans: Sequence[Span]) -> Json | None:
    """An `agent_trajectory/v1` payload.

    There is none unless tools were offered or run. An app that parses actions out of plain text
    would otherwise seem to call no tool, and pass every check on forbidden ones.
    """
    steps = _steps_of_calls(calls) if calls else _steps_of_model_spans(spans)
    _add_tool_spans(steps, spans)
    uses_tools = any(step.fields["kind"] == "tool_call" for step in steps)
    if not uses_tools and not any(call.offers_tools for call in calls):
        return None
    if spans:
        steps.sort(key=lambda step: step.time_ms)
    if steps and steps[-1].fields["kind"] == "message":
        steps[-1].fields["kind"] = "final"
    numbered = enumerate(_with_agents(steps, spans), 1)
    return {"steps": [{"index": index, **fields} for index, fields in numbered]}


def _steps_of_calls(calls: Sequence[ModelCall]) -> list[_Step]:
    steps: list[_Step] = []
    unanswered: list[_Step] = []
    for call in calls:
        for result in call.tool_results:
            if asked := _answered_by(result, unanswered):
                unanswered[:] = [step for step in unanswered if step is not asked]
                error = "the tool reported an error" if result.failed else None
                fields = _result_fields(asked.fields, result.result, error)
                steps.append(_Step(call.sent_ms, asked.span_id, fields))
        if call.status not in (ModelCallStatus.OK, ModelCallStatus.ABANDONED):
            continue  # the app could not act on a reply that broke off
        said = _said(call.parsed.text, call.parsed.tool_calls, call.sent_ms, call.span_id)
        steps += said
        unanswered += [step for step in said if step.fields["kind"] == "tool_call"]
    return steps


def _answered_by(result: ToolResult, unanswered: list[_Step]) -> _Step | None:
    """Where the model gave a call no id, a framework may have made one up for the result."""
    by_id = (step for step in unanswered if result.id and step.fields["call_id"] == result.id)
    by_name = (
        step
        for step in unanswered
        if not (step.fields["call_id"] and result.id)
        and result.name in (None, step.fields["tool_name"])
    )
    return next(by_id, None) or next(by_name, None)


def _said(text: str, calls: list[ToolCall], time_ms: float, span_id: str | None) -> list[_Step]:
    fields = [{"kind": "message", "result": text}] if text else []
    return [_Step(time_ms, span_id, step) for step in (*fields, *map(_call_fields, calls))]


def _call_fields(call: ToolCall) -> Json:
    return {
        "kind": "tool_call",
        "tool_name": call.name or "unnamed",
        "call_id": str(call.id) if call.id else None,
        "arguments": call.arguments,
    }


def _result_fields(call: Json, result: Any, error: str | None) -> Json:
    named = {"tool_name": call["tool_name"], "call_id": call["call_id"]}
    return {"kind": "tool_result", **named, "result": result, "error": error}


def _steps_of_model_spans(spans: Sequence[Span]) -> list[_Step]:
    return [
        step
        for span in model_spans(spans)
        for step in _said("", span.tool_calls, span.started_ms, span.id)
    ]


def model_spans(spans: Sequence[Span]) -> list[Span]:
    """A framework's span around an SDK's span is the same call, so only the inner one counts."""
    models = [span for span in spans if span.kind is SpanKind.model]
    outer = {span.parent for span in models}
    return [span for span in models if span.id not in outer]


def _add_tool_spans(steps: list[_Step], spans: Sequence[Span]) -> None:
    """A tool's span completes the call that the model asked for, or else adds one."""
    unmatched = [step.fields for step in steps if step.fields["kind"] == "tool_call"]
    results = [step.fields for step in steps if step.fields["kind"] == "tool_result"]
    tools = {span.id: span for span in spans if span.kind is SpanKind.tool}
    for span in tools.values():
        if span.parent in tools and tools[span.parent].name == span.name:
            continue  # two instrumentations of one call
        if not (call := _take(unmatched, span)):
            call = _call_fields(ToolCall(span.name, span.input, span.call_id))
            steps.append(_Step(span.started_ms, span.id, call))
        if result := _take(results, span):
            result["error"] = span.error or result["error"]
        else:
            result = _result_fields(call, span.output, span.error)
            steps.append(_Step(span.ended_ms, span.id, result))
        result["latency_ms"] = round(max(span.ended_ms - span.started_ms, 0), 3)


def _take(candidates: list[Json], span: Span) -> Json | None:
    namesakes = [fields for fields in candidates if fields["tool_name"] == span.name]
    namesakes.sort(key=lambda fields: fields["call_id"] != span.call_id)
    for fields in namesakes[:1]:
        candidates[:] = [other for other in candidates if other is not fields]
        return fields
    return None


def _with_agents(steps: list[_Step], spans: Sequence[Span]) -> Iterator[Json]:
    """Each step with the agent whose span it lies in, and a hand-off wherever that changes."""
    by_id = {span.id: span for span in spans}
    agents = [span for span in spans if span.kind is SpanKind.agent]

    def agent_of(step: _Step) -> str | None:
        span, seen = by_id.get(step.span_id or ""), set()
        while span and span.kind is not SpanKind.agent and span.id not in seen:
            seen.add(span.id)
            span = by_id.get(span.parent or "")
        if span and span.kind is SpanKind.agent:
            return span.name
        around = [agent for agent in agents if agent.started_ms <= step.time_ms <= agent.ended_ms]
        return max(around, key=lambda agent: agent.started_ms).name if around else None

    current = None
    for step in steps:
        agent = (agent_of(step) or _UNNAMED_AGENT) if agents else None
        # A result may arrive after a hand-off, and does not give control back.
        if step.fields["kind"] == "tool_result":
            agent = current or agent
        if current and agent != current:
            yield {"kind": "handoff", "agent": current, "to_agent": agent}
        current = agent
        yield {**step.fields, "agent": agent}


def retrievals_of(spans: Sequence[Span]) -> list[Json]:
    """A `retrieval/v1` payload for each retrieval whose documents all have an id."""
    listed = [span for span in spans if span.documents is not None and not span.error]
    inner = {span.id for span in listed}
    return [
        {
            "depth": max(span.top_k or 1, len(span.documents)),
            "query": span.input,
            "candidates": list(map(_passage, span.documents)),
        }
        for span in listed
        if span.documents is not None
        and span.parent not in inner
        and all(document.get("id") not in (None, "") for document in span.documents)
    ]


def _passage(document: Json) -> Json:
    score, text = document.get("score"), document.get("content")
    return {
        "doc_id": str(document["id"]),
        "score": score if type(score) in (int, float) else None,
        "text": text if isinstance(text, str) else None,
    }
