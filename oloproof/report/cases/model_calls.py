"""A system's model calls in words: how a run came by them, and each call of a case."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import DecodeError, json

from oloproof.report.wording.cost import dollars
from oloproof.report.wording.text import one_line, shortened
from oloproof_events.model_calls import ModelCallStatus
from oloproof_projections.run.model_calls import GAP, ModelCallView
from oloproof_projections.run.state import RunState

_TEXT = 300
_INSTRUCTIONS = ("system", "instructions", "systemInstruction")
_CONVERSATION = ("messages", "input", "contents", "prompt")


def calls_summary(state: RunState) -> str | None:
    counts = state.model_calls.counts
    if not (counts.live or counts.replayed or counts.discarded or counts.outside_cases):
        return None
    parts = [f"{counts.live:,} live", f"{counts.replayed:,} replayed"]
    parts += [f"{counts.discarded:,} to check the served model"] * bool(counts.discarded)
    parts += [f"{counts.outside_cases:,} outside any case"] * bool(counts.outside_cases)
    return f"Model calls: {', '.join(parts)}"


def calls_notes(state: RunState, *, with_content: bool) -> Iterator[str]:
    """The names of hosts are content."""
    calls = state.model_calls
    if calls.counts.could_replay:
        hosts = ", ".join(f'"{host}"' for host in calls.uncovered_hosts * with_content)
        yield (
            f"{calls.counts.could_replay:,} of them could have been replayed. If the model behind "
            f"a name never changes there unannounced, add `replay: "
            f"{f'[{hosts}]' if hosts else 'always'}` to `system`."
        )
    if calls.counts.replayed and any(m.source == "latency_ms" for m in state.started.metrics):
        yield "Latency is partly recorded: a replayed call counts the time that it first took."
    if calls.counts.outside_cases:
        yield (
            "A call made at import or in a bare thread is never replayed, and leaves the usage of "
            "the cases running beside it unknown. A thread pool keeps a call with its case."
        )


def call_lines(calls: Sequence[ModelCallView]) -> list[str]:
    """Each call with the last thing that it sent, and its answer."""
    lines = []
    for number, call in enumerate(calls, 1):
        lines.append(f"{number:>3}. {call_heading(call)}")
        if call.request:
            lines.append(f"     > {_last_message(call.request)}")
        lines += [f"     < {shortened(part, _TEXT)}" for part in answer_parts(call)]
    return lines


def call_heading(call: ModelCallView) -> str:
    served = f" (served by {call.served_model})" * (call.served_model not in (None, call.model))
    parts = [f"{call.model or call.protocol}{served}", str(call.status)]
    parts.append(f"{max(call.latency_ms, 1):,.0f} ms")
    tokens = call.tokens
    parts.append(
        f"{tokens['input']:,} + {tokens['output']:,} tokens" if tokens else "tokens unknown"
    )
    parts += [dollars(call.cost_usd)] * bool(call.cost_usd)
    if call.replayed_from:
        parts.append(f"replayed from {call.replayed_from.run}")
    if call.discarded:
        parts.append("not used: it checked the served model")
    return (f"{call.stage}: " if call.stage else "") + ", ".join(parts)


def sent(request: str) -> Any:
    """The conversation in a request; or all of it, if it has none."""
    try:
        body = json.decode(request, type=dict)
    except (DecodeError, RecursionError):
        return " … ".join(filter(None, request.split(GAP)))
    said = next((body[name] for name in _CONVERSATION if body.get(name)), body)
    instructions = [{"role": "system", "content": body[k]} for k in _INSTRUCTIONS if body.get(k)]
    return instructions + said if isinstance(said, list) else said


def _last_message(request: str) -> str:
    said = sent(request)
    return one_line(said[-1] if isinstance(said, list) else said, _TEXT)


def answer_parts(call: ModelCallView) -> Iterator[str]:
    """The reply's text, each tool call, and any error."""
    from oloproof.capture.protocols import parse_reply

    if not call.reply:
        return
    parsed = parse_reply(call.protocol, call.reply)
    if parsed.text:
        yield parsed.text
    for tool in parsed.tool_calls:
        yield f"{tool.name}({json.format(json.encode(tool.arguments), indent=0).decode()})"
    if call.reply.error:
        yield ": ".join(call.reply.error)
    elif call.status is not ModelCallStatus.OK and call.reply.body and not parsed.text:
        yield f"HTTP {call.reply.http_status}: {call.reply.body}"
