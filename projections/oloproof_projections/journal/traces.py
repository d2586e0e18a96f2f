"""The fold of a store's streams of traces: which traces it has, and where their spans lie."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from oloproof_events.chain import Block, Chain, EventReader
from oloproof_events.content import Content
from oloproof_events.errors import VerificationError
from oloproof_events.traces import SPAN_ID_BYTES, SpansReceived, TraceHeadNoted
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import Absences

READER: EventReader[SpansReceived] = EventReader(SpansReceived)


class Place(NamedTuple):
    stream: str
    block: int
    """The number of its first event."""
    seq: int
    digest: bytes


class TraceEntry(Struct, gc=False):
    started: datetime
    places: list[Place]
    span_ids: bytearray
    heard: datetime | None = None
    """When a listener last got a span of it."""
    erased: bool = False

    def spans(self) -> set[bytes]:
        ids = bytes(self.span_ids)
        return {ids[at : at + SPAN_ID_BYTES] for at in range(0, len(ids), SPAN_ID_BYTES)}


def trace_streams(journal: Journal) -> dict[str, TraceHeadNoted]:
    """Oldest first, each with the latest note of its head."""
    pruned = journal.pruned_streams
    return {n.stream: n for n in journal.of_type(TraceHeadNoted) if n.stream not in pruned}


def pruned_until(journal: Journal) -> datetime | None:
    """Spans that were received before this may have been pruned."""
    pruned = journal.pruned_streams
    ends = [
        min(pruned[stream].at, datetime.fromisoformat(f"{stream.split('_')[1]}T23:59:59.999999Z"))
        for stream in {note.stream for note in journal.of_type(TraceHeadNoted)} & pruned.keys()
    ]
    return max(ends, default=None)


def streams_older_than(journal: Journal, time: datetime) -> list[str]:
    """The streams of traces that have received nothing since `time`."""
    store, older = journal.store, []
    for stream in trace_streams(journal):
        length = store.end(stream).length
        if READER.event(stream, length, store.block_at(stream, length).lines[-1]).at < time:
            older.append(stream)
    return older


def checked_blocks(
    journal: Journal, stream: str, *, content: bool = False
) -> Iterator[tuple[Block, list[SpansReceived]]]:
    """Read them in a snapshot, since a listener may be appending."""
    store, note, chain = journal.store, trace_streams(journal)[stream], Chain(stream)
    absences, met_note = Absences(erased=journal.erasures.get(stream, ())), False
    for block in store.blocks(stream, content=content):
        chain.check(block)
        met_note |= (chain.length, chain.head) == (note.length, note.head)
        events = READER.events(stream, block.first, block.lines)
        if content:
            absences.check(stream, block.first, events, Content.of(block.pieces))
        yield block, events
    end = store.end(stream)
    chain.check_end(end.length, end.head)
    if not met_note:
        raise VerificationError(stream, note.length, "the journal records another head for it")


def check_traces(journal: Journal) -> dict[str, int]:
    """Audit each stream's chain and content. Gives the number of events in each."""
    with journal.store.snapshot():
        return {
            stream: sum(len(events) for _, events in checked_blocks(journal, stream, content=True))
            for stream in trace_streams(journal)
        }


def _erased_seqs(journal: Journal, stream: str) -> set[int]:
    return {seq for erasure in journal.erasures.get(stream, ()) for seq in erasure.seqs or ()}


def erased_traces(journal: Journal) -> set[bytes]:
    with journal.store.snapshot():
        return {
            event.trace
            for stream in trace_streams(journal)
            if (erased := _erased_seqs(journal, stream))
            for block, events in checked_blocks(journal, stream)
            for seq, event in enumerate(events, block.first)
            if seq in erased
        }


def fold_traces(journal: Journal) -> dict[bytes, TraceEntry]:
    """By trace id, in the order of their first arrival. No content is read."""
    traces: dict[bytes, TraceEntry] = {}
    with journal.store.snapshot():
        for stream in trace_streams(journal):
            erased = _erased_seqs(journal, stream)
            for block, events in checked_blocks(journal, stream):
                for seq, event in enumerate(events, block.first):
                    if (entry := traces.get(event.trace)) is None:
                        entry = traces[event.trace] = TraceEntry(event.started, [], bytearray())
                    entry.started = min(entry.started, event.started)
                    entry.places.append(Place(stream, block.first, seq, event.spans.digest))
                    entry.span_ids += event.span_ids
                    entry.erased |= seq in erased
                    if event.live:
                        entry.heard = event.at
    return traces
