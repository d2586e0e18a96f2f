"""An agent's trajectory and its retrievals, worked out from its model calls and spans."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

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


class _Turn(NamedTuple):
    """One call of a model, whether we recorded it or a span tells of it."""

    time_ms: float
    span_id: str | None
    tool_results: list[ToolResult]
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()


def trajectory_of(
    calls: Sequence[ModelCall], spans: Sequence[Span], *, shows_tools: bool = False
) -> Json | None:
    """An `agent_trajectory/v1` payload.

    There is none unless tools were offered or run, or the app is known to be one that
    `shows_tools`. An app that parses actions out of plain text would otherwise seem to call no
    tool, and pass every check on forbidden ones.
    """
    if not (shows_tools or _has_tools(calls, spans)):
        return None
    turns = map(_turn_of_call, calls) if calls else map(_turn_of_span, model_spans(spans))
    steps = _steps_of_turns(turns)
    _add_tool_spans(steps, spans)
    if spans:
        steps.sort(key=lambda step: step.time_ms)
    if steps and steps[-1].fields["kind"] == "message":
        steps[-1].fields["kind"] = "final"
    numbered = enumerate(_with_agents(steps, spans), 1)
    return {"steps": [{"index": index, **fields} for index, fields in numbered]}


def _has_tools(calls: Sequence[ModelCall], spans: Sequence[Span]) -> bool:
    if not calls:
        return spans_show_tools(spans)
    called = any(call.offers_tools or _turn_of_call(call).tool_calls for call in calls)
    return called or any(span.kind is SpanKind.tool for span in spans)


def spans_show_tools(spans: Sequence[Span]) -> bool:
    """Tools that were offered count only with the reply, which would show a call."""
    return any(
        span.kind is SpanKind.tool
        or any(span.offers_tools or reply.tool_calls for reply in span.output_messages[:1])
        for span in spans
    )


def _turn_of_call(call: ModelCall) -> _Turn:
    if call.status not in (ModelCallStatus.OK, ModelCallStatus.ABANDONED):
        # The app could not act on a reply that broke off.
        return _Turn(call.sent_ms, call.span_id, call.tool_results)
    reply = call.parsed
    return _Turn(call.sent_ms, call.span_id, call.tool_results, reply.text, reply.tool_calls)


def _turn_of_span(span: Span) -> _Turn:
    latest = takewhile(lambda message: message.role != "assistant", reversed(span.input_messages))
    results = [result for message in [*latest][::-1] for result in message.tool_results]
    for reply in span.output_messages[:1]:
        text = reply.content if isinstance(reply.content, str) else ""
        return _Turn(span.started_ms, span.id, results, text, reply.tool_calls)
    return _Turn(span.started_ms, span.id, results)


def _steps_of_turns(turns: Iterable[_Turn]) -> list[_Step]:
    steps: list[_Step] = []
    unanswered: list[_Step] = []
    for turn in turns:
        for result in turn.tool_results:
            if asked := _answered_by(result, unanswered):
                unanswered[:] = [step for step in unanswered if step is not asked]
                error = "the tool reported an error" if result.failed else None
                fields = _result_fields(asked.fields, result.result, error)
                steps.append(_Step(turn.time_ms, asked.span_id, fields))
        said = [{"kind": "message", "result": turn.text}] if turn.text else []
        steps += [_Step(turn.time_ms, turn.span_id, fields) for fields in said]
        called = [_Step(turn.time_ms, turn.span_id, _call_fields(c)) for c in turn.tool_calls]
        steps += called
        unanswered += called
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


def model_spans(spans: Sequence[Span]) -> list[Span]:
    """A framework's span around an SDK's span is the same call, so only the inner one counts."""
    models = [span for span in spans if span.kind is SpanKind.model]
    outer = {span.parent for span in models}
    return [span for span in models if span.id not in outer]


def _add_tool_spans(steps: list[_Step], spans: Sequence[Span]) -> None:
    """A tool's span completes the call that the model asked for, or else adds one."""
    calls, results = _Unmatched(steps, "tool_call"), _Unmatched(steps, "tool_result")
    tools = {span.id: span for span in spans if span.kind is SpanKind.tool}
    for span in tools.values():
        if span.parent in tools and tools[span.parent].name == span.name:
            continue  # two instrumentations of one call
        if not (call := calls.take(span)):
            call = _call_fields(ToolCall(span.name, span.input, span.call_id))
            steps.append(_Step(span.started_ms, span.id, call))
        if result := results.take(span):
            result["error"] = span.error or result["error"]
        else:
            result = _result_fields(call, span.output, span.error)
            steps.append(_Step(span.ended_ms, span.id, result))
        result["latency_ms"] = round(max(span.ended_ms - span.started_ms, 0), 3)


class _Unmatched:
    """The steps of one kind, each of which a tool's span may take once."""

    def __init__(self, steps: list[_Step], kind: str) -> None:
        self._queues: defaultdict[tuple[str | None, ...], deque[Json]] = defaultdict(deque)
        self._taken: set[int] = set()
        for fields in (step.fields for step in steps if step.fields["kind"] == kind):
            name = str(fields["tool_name"])  # an ill-formed reply may give anything
            self._queues[name, fields["call_id"]].append(fields)
            self._queues[name,].append(fields)

    def take(self, span: Span) -> Json | None:
        """The first with the span's name and call id, or else with its name."""
        for queue in self._queues[span.name, span.call_id], self._queues[span.name,]:
            while queue:
                if id(fields := queue.popleft()) not in self._taken:
                    self._taken.add(id(fields))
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
