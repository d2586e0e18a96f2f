"""A system's model calls in words: how a run came by them, and each call of a case."""

from collections.abc import Iterator, Sequence

from msgspec import DecodeError, json

from oloproof.report.cost import dollars
from oloproof.report.text import one_line, shortened
from oloproof_events.model_calls import ModelCallStatus
from oloproof_projections.run.model_calls import GAP, ModelCallView
from oloproof_projections.run.state import RunState

_TEXT = 300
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
        lines.append(f"{number:>3}. {_heading(call)}")
        if call.request:
            lines.append(f"     > {_last_message(call.request)}")
        lines += [f"     < {line}" for line in _answer(call)]
    return lines


def _heading(call: ModelCallView) -> str:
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


def _last_message(request: str) -> str:
    try:
        body = json.decode(request, type=dict)
    except DecodeError:
        return shortened(" … ".join(filter(None, request.split(GAP))), _TEXT)
    said = next((body[name] for name in _CONVERSATION if body.get(name)), body)
    return one_line(said[-1] if isinstance(said, list) else said, _TEXT)


def _answer(call: ModelCallView) -> Iterator[str]:
    from oloproof.capture.protocols import parse_reply

    if not call.reply:
        return
    parsed = parse_reply(call.protocol, call.reply)
    if parsed.text:
        yield one_line(parsed.text, _TEXT)
    for tool in parsed.tool_calls:
        yield f"{shortened(str(tool.name), 100)}({one_line(tool.arguments, _TEXT)})"
    if call.reply.error:
        yield shortened(": ".join(call.reply.error), _TEXT)
    elif call.status is not ModelCallStatus.OK and call.reply.body and not parsed.text:
        yield f"HTTP {call.reply.http_status}: {one_line(call.reply.body, _TEXT)}"
