"""The model calls of earlier runs that a run may replay.

The first recording of a request stands, good or bad, so that rerunning redraws nothing. Only a
run of the whole suite without the cache replaces it, and it lapses after `LIFETIME`.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import compress

from msgspec import DecodeError, Struct, json

from oloproof.cache.redraws import Redraws
from oloproof.capture.calls import Recording
from oloproof.capture.keys import HALF_KEY
from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof_events.content import Content
from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.model_calls import CALL_CATEGORIES, StoredReply
from oloproof_events.run import ModelCalled, RunStarted, Source
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.run.reader import SourcePages
from oloproof_projections.run.state import PASSED, RunState

LIFETIME = timedelta(days=14)
_KEYS_A_QUERY = 500
_decode_reply = json.Decoder(StoredReply).decode


class _RecordedRun(Struct, frozen=True):
    id: str
    is_fresh: bool
    """It drew each of its cases afresh."""
    aside: bool


class Recordings:
    """Threads may share this. `suite` gives the fingerprints of the cases that are being run, and
    `prefers_passes` is false if some rule is helped by failures."""

    def __init__(
        self,
        store: ProjectStore,
        suite: Callable[[], Iterable[bytes]],
        *,
        prefers_passes: bool,
        for_part: bool = False,
    ) -> None:
        self._replaces, self._for_part = Redraws(suite, self._state).replaces, for_part
        self._store, self._prefers_passes = store, prefers_passes
        self._index, self._pages = CacheIndex(store), SourcePages(store)
        self._is_empty = self._index.is_empty()
        self._lock = threading.Lock()
        self._runs: dict[int, _RecordedRun | None] = {}
        self._states: dict[str, RunState | None] = {}
        self._wholly_erased: dict[str, bool] = {}
        self._alongside: dict[bytes, Source] = {}
        self._shared: dict[str, int] = {}

    def share(self, state: RunState) -> None:
        """Offer what a live run has recorded to the other systems that it is compared with."""
        entries = (state.cache_entries or [])[self._shared.get(state.run, 0) :]
        self._shared[state.run] = self._shared.get(state.run, 0) + len(entries)
        self._states[state.run] = state
        for entry in entries:
            seq = int.from_bytes(entry[DIGEST_BYTES:])
            self._alongside.setdefault(entry[:DIGEST_BYTES], Source(state.run, seq))

    def under(self, key: bytes) -> Iterator[Recording]:
        """Oldest first. A later one is of use only where the earlier ones no longer apply."""
        places = () if self._is_empty else self._index.find([key]).get(key, ())
        if not places and key not in self._alongside:
            return
        with self._lock:
            sources = self._standing(places)
        for source in (*sources, *filter(None, [self._alongside.get(key)])):
            with self._lock:
                recording = self._read(key, source)
            if recording:
                yield recording

    def keys_of(self, slot: bytes) -> list[bytes]:
        """The keys of the requests that one case has been recorded making."""
        return [] if self._is_empty else self._index.keys_starting(slot[:HALF_KEY])

    def recorded(self, keys: Sequence[bytes]) -> set[bytes]:
        """Those of the keys that have a recording which has not lapsed."""
        recorded: set[bytes] = set()
        for start in range(0, 0 if self._is_empty else len(keys), _KEYS_A_QUERY):
            places = self._index.find(keys[start : start + _KEYS_A_QUERY])
            with self._lock:
                recorded.update(compress(places, map(self._standing, places.values())))
        return recorded

    def stored(self, source: Source) -> tuple[ModelCalled, Content]:
        with self._lock:
            event, content = self._pages.event(source.run, source.seq)
        assert isinstance(event, ModelCalled)
        return event, content

    def _standing(self, newest_first: Sequence[tuple[int, int]]) -> list[Source]:
        """A part is shown what the whole runs got, before what other parts drew."""
        sources: list[Source] = []
        of_parts: list[Source] = []
        fresh_runs: list[str] = []
        for stream, seq in newest_first:
            if stream not in self._runs:
                self._runs[stream] = self._described(self._store.stream_name(stream))
            run = self._runs[stream]
            if run and not any(self._replaces(fresh, run.id) for fresh in fresh_runs):
                (of_parts if run.aside else sources).append(Source(run.id, seq))
                fresh_runs += [run.id] * run.is_fresh
        return sources[::-1] + of_parts[::-1]

    def _described(self, run: str) -> _RecordedRun | None:
        entry = self._store.journal.sources.get(run)
        if not entry or not entry.closed or entry.opened.imported or entry.opened.diagnoses:
            return None
        if entry.opened.aside and not self._for_part:
            return None
        if not timedelta(days=-1) < now() - entry.opened.at < LIFETIME:
            return None
        try:
            started, _ = self._pages.event(run, 1)
        except VerificationError:
            return None
        is_whole = entry.closed.status in (RunStatus.DECIDED, RunStatus.DECIDED_EARLY)
        uncached = isinstance(started, RunStarted) and not started.uses_cache
        return _RecordedRun(run, is_whole and uncached, entry.opened.aside)

    def _state(self, run: str) -> RunState | None:
        """Folding a run checks its whole chain."""
        if run not in self._states:
            try:
                self._states[run] = self._store.journal.source_evidence(run).fold()
            except VerificationError:
                self._states[run] = None
        return self._states[run]

    def _read(self, key: bytes, source: Source) -> Recording | None:
        if not (state := self._state(source.run)):
            return None
        try:
            event, content = self._pages.event(source.run, source.seq)
            if not isinstance(event, ModelCalled) or event.key != key or event.source:
                return None
            data = content.data(event.reply)
            reply = _decode_reply(data) if data else None
        except (VerificationError, DecodeError):
            return None
        route = state.model_calls.routes[event.route]
        if not route.can_be_replayed or not (reply or self._failure_stands(state, event)):
            return None
        return Recording(
            source=source,
            route=event.route or b"",
            status=event.status,
            reply=reply,
            served_model=next(iter(route.served), None),
            started_ms=event.started_ms,
            latency_ms=event.latency_ms,
        )

    def _failure_stands(self, state: RunState, erased: ModelCalled) -> bool:
        """Whether this call's case did not plainly pass, in a run that has kept other cases."""
        if state.run not in self._wholly_erased:
            self._wholly_erased[state.run] = self._lost_some_of_each_case(state)
        unit = (erased.case or 0) * state.started.replicates + erased.replicate
        passed = all(column.codes[unit] == PASSED for column in state.verdicts)
        return not (self._wholly_erased[state.run] or (passed and self._prefers_passes))

    def _lost_some_of_each_case(self, state: RunState) -> bool:
        seqs: set[int] = set()
        for erasure in self._store.journal.erasures.get(state.run, ()):
            if not set(CALL_CATEGORIES).isdisjoint(erasure.categories):
                if erasure.seqs is None:
                    return True
                seqs.update(erasure.seqs)
        calls = state.model_calls
        lost = set(compress(calls.units, map(seqs.__contains__, calls.seqs)))
        return lost == set(calls.units) and not state.lacks_results
