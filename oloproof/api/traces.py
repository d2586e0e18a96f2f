"""Finding, showing and erasing stored traces."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct, structs

from oloproof.capture.spans import SpanKind, conversation_of
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.traces import erase_traces
from oloproof.traces.stored import StoredTraces, TraceFilter
from oloproof.traces.trace import Trace
from oloproof.values.json import shown


class ListedTrace(Struct, frozen=True, kw_only=True):
    trace_id: str
    started: datetime
    service: str
    name: str | None
    """The root span's, if that has arrived."""
    conversation: str | None
    input: Any
    output: Any
    error: str | None
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    span_count: int


class ShownSpan(Struct, frozen=True, kw_only=True):
    span_id: str
    depth: int
    kind: str
    name: str
    started_ms: float
    """Since the root began."""
    latency_ms: float
    error: str | None
    input: Any
    output: Any
    attributes: dict[str, Any]


class ShownTrace(ListedTrace, frozen=True, kw_only=True):
    spans: list[ShownSpan]


def _listed(trace: Trace) -> ListedTrace:
    tokens = trace.tokens or (None, None)
    return ListedTrace(
        trace_id=trace.id,
        started=trace.started,
        service=trace.first.service,
        name=trace.root.name if trace.root else None,
        conversation=trace.conversation,
        input=trace.input,
        output=trace.output,
        error=trace.error,
        latency_ms=trace.latency_ms,
        input_tokens=tokens[0],
        output_tokens=tokens[1],
        span_count=len(trace.received),
    )


def listed_traces(
    stored: StoredTraces,
    wanted: TraceFilter,
    *,
    conversation: str | None = None,
    errors: bool = False,
    search: str | None = None,
) -> Iterator[ListedTrace]:
    """Newest first. `search` looks in the input and the output, in any letter case."""
    entries, words = stored.entries, " ".join(filter(None, [search, conversation]))
    in_time = [t for t, entry in entries.items() if wanted.spans_time(entry) and not entry.erased]
    for trace_id in sorted(in_time, key=lambda t: entries[t].started, reverse=True):
        if words and not stored.may_hold(trace_id, words):
            continue
        trace = stored.read(trace_id, wanted.service)
        if (
            wanted.admits(trace)
            and conversation in (None, trace.conversation)
            and (trace.error or not errors)
            and (not search or search.casefold() in f"{trace.input}\n{trace.output}".casefold())
        ):
            yield _listed(trace)


def shown_trace(store: ProjectStore, name: str, service: str | None = None) -> ShownTrace:
    with StoredTraces.of(store) as stored:
        trace = stored.read(stored.resolve(name), service)
    steps = (SpanKind.tool, SpanKind.retrieval)
    spans = [
        ShownSpan(
            span_id=span.id,
            depth=depth,
            kind=span.kind.name,
            name=span.name,
            started_ms=span.started_ms,
            latency_ms=round(max(span.ended_ms - span.started_ms, 0), 3),
            error=span.error,
            input=span.input if span.kind in steps else None,
            output=span.output if span.kind in steps else None,
            attributes=trace.received[span.id].attributes,
        )
        for span, depth in trace.tree()
    ]
    return ShownTrace(**structs.asdict(_listed(trace)), spans=spans)


class TraceEraser:
    """Finds the traces that a request covers; `carry_out` then removes their spans for good."""

    def __init__(
        self,
        store: ProjectStore,
        names: Collection[str],
        conversations: Collection[str],
        *,
        everything: bool,
    ) -> None:
        if everything == bool(names or conversations):
            raise ConfigError("Say what to erase: traces or --conversation ID, or else --all.")
        self._store = store
        with StoredTraces.of(store) as stored:
            held = [trace for trace, entry in stored.entries.items() if not entry.erased]
            chosen = set(held) if everything else set(map(stored.resolve, names))
            unmet = set(conversations)
            for trace in held if conversations else ():
                spans = (span for arrived, _ in stored.pieces(trace) for span in arrived)
                if met := {conversation_of(s.attributes) for s in spans} & set(conversations):
                    chosen.add(trace)
                    unmet -= met
        for unknown in sorted(unmet):
            raise ConfigError(f"No stored trace is of the conversation {shown(unknown)}.")
        self.traces = [trace for trace in held if trace in chosen]

    def carry_out(self) -> list[str]:
        """Gives their ids."""
        erase_traces(self._store, self.traces)
        self._store.scrub()
        return [trace.hex() for trace in self.traces]
