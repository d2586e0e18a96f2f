"""Appending traces to the store, and erasing them."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from msgspec import Struct, structs

from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof_events.content import Content, Piece, keep
from oloproof_events.journal import ContentErased, Erasure, StreamPruned
from oloproof_events.traces import SPAN_CATEGORIES, SpansReceived, TraceHeadNoted
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.traces import erased_traces, fold_traces, trace_streams

_BLOCK_BYTES = 1 << 16
"""Smaller than a run's, since a trace's spans lie in several blocks and are read together."""


class Arrival(Struct, array_like=True, gc=False):
    """Spans of one trace, ready to be stored."""

    trace: bytes
    span_ids: bytes
    started: datetime
    spans: bytes
    """As JSON."""


class TraceWriter:
    """Any number of processes may write at once. They share the stream of the day, in UTC."""

    def __init__(self, store: ProjectStore, *, live: bool) -> None:
        self._store, self._live = store, live
        self._journal_head = b""
        self._erasures: dict[str, int] = {}
        self._streams: list[str] = []
        self._erased: set[bytes] = set()

    def write(self, arrivals: Iterable[Arrival]) -> None:
        """All or nothing. Late spans of a trace that was erased are not taken in."""
        with self._store.transaction():
            self._catch_up()
            at, size = now(), 0
            events: list[SpansReceived] = []
            pieces: list[Piece] = []
            for arrival in arrivals:
                if arrival.trace in self._erased:
                    continue
                ref = keep(SPAN_CATEGORIES[0], arrival.spans, pieces)
                events.append(
                    SpansReceived(
                        at=at,
                        trace=arrival.trace,
                        span_ids=arrival.span_ids,
                        started=arrival.started,
                        spans=structs.replace(ref, also=SPAN_CATEGORIES[1:]),
                        live=self._live,
                    )
                )
                if (size := size + len(arrival.spans)) >= _BLOCK_BYTES:
                    self._append(events, pieces)
                    events, pieces, size = [], [], 0
            if events:
                self._append(events, pieces)

    def _catch_up(self) -> None:
        journal = self._store.journal
        if self._journal_head != (head := journal.head):
            self._streams = list(trace_streams(journal))
            erasures = {s: len(journal.erasures[s]) for s in self._streams if s in journal.erasures}
            if erasures != self._erasures:
                self._erased, self._erasures = erased_traces(journal), erasures
            self._journal_head = head

    def _append(self, events: list[SpansReceived], pieces: list[Piece]) -> None:
        today = f"traces_{events[0].at:%Y%m%d}_"
        is_new = not (self._streams and self._streams[-1].startswith(today))
        # The random end keeps a day's new stream apart from one that was pruned.
        chain = self._store.end(today + secrets.token_hex(4) if is_new else self._streams[-1])
        self._store.append(chain, chain.write(events, pieces))
        if is_new:
            self._note_heads([*self._streams[-1:], chain.name])
            self._catch_up()

    def note_head(self) -> None:
        """Have the journal vouch for all that has been written so far."""
        with self._store.transaction():
            self._note_heads(list(trace_streams(self._store.journal))[-1:])

    def _note_heads(self, streams: list[str]) -> None:
        notes = trace_streams(self._store.journal)
        for end in map(self._store.end, streams):
            if end.name not in notes or notes[end.name].length < end.length:
                self._store.record(
                    TraceHeadNoted(at=now(), stream=end.name, length=end.length, head=end.head)
                )


def prune_traces(store: ProjectStore, streams: Collection[str]) -> None:
    """Call `scrub` once it is committed."""
    with store.transaction():
        ends, at = list(map(store.end, streams)), now()
        store.remove_streams(streams)
        store.record(
            *(StreamPruned(at=at, stream=e.name, length=e.length, head=e.head) for e in ends)
        )


def traces_covered(
    store: ProjectStore, cases: Collection[str], categories: Collection[Category]
) -> dict[str, bytes]:
    """By id, the traces that an erasure of these cases (or of all) from the whole store covers. A
    case that was made of a trace has its id."""
    if set(categories).isdisjoint(SPAN_CATEGORIES):
        return {}
    held = {t.hex(): t for t, entry in fold_traces(store.journal).items() if not entry.erased}
    return {case: held[case] for case in cases if case in held} if cases else held


def erase_traces(store: ProjectStore, traces: Iterable[bytes]) -> None:
    """Call `scrub` once it is committed."""
    digests: defaultdict[tuple[str, int], list[bytes]] = defaultdict(list)
    seqs: defaultdict[str, list[int]] = defaultdict(list)
    with store.transaction():
        entries = fold_traces(store.journal)
        for place in (p for trace in traces if trace in entries for p in entries[trace].places):
            digests[place.stream, place.block].append(place.digest)
            seqs[place.stream].append(place.seq)
        for (stream, first), erased in digests.items():
            content = Content.of(store.block_at(stream, first).pieces)
            for digest in erased:
                content.pop(digest, None)
            store.replace_content(stream, first, list(content.values()))
        for stream, covered in seqs.items():
            erasure = Erasure(SPAN_CATEGORIES, tuple(sorted(covered)))
            store.record(ContentErased(stream, now(), erasure))
