"""Appending to one run's stream. The live state is the fold of exactly what was written."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from msgspec import structs

from oloproof.calls.steps import Failure
from oloproof.store.costs import costs
from oloproof_events.chain import BLOCK_BYTES, Block, Chain
from oloproof_events.content import FreshContent, Piece, keep_value
from oloproof_events.history import NO_HISTORY, History
from oloproof_events.journal import RunClosed, RunOpened
from oloproof_events.run import (
    GateDecided,
    HistoryCited,
    MetricComputed,
    RuleDecided,
    RunEvent,
    RunSealed,
    RunStarted,
    TrustCited,
)
from oloproof_events.signatures import RunSigned, Signature
from oloproof_events.storage.cache_index import CacheIndex
from oloproof_events.storage.store import Store
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Category, RunStatus, StopCause, ValueKind
from oloproof_projections.gate.release import decide_release
from oloproof_projections.journal.sweeps import files_digest
from oloproof_projections.run.cache_entries import cache_entries
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.state import RunState

Batch = tuple[list[RunEvent], list[Piece]]
"""Events with their content, which are committed together."""

_EVENT_BYTES = 120
_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


def now() -> datetime:
    return datetime.now(UTC)


def new_run_id() -> str:
    """The time in milliseconds and 80 random bits, in Crockford's base 32."""
    number = (time.time_ns() // 10**6) << 80 | int.from_bytes(os.urandom(10))
    return "run_" + "".join(_DIGITS[number >> shift & 31] for shift in range(125, -1, -5))


def run_lock(store: Store, run: str) -> ExitStack | None:
    """The lock that a live run holds, taken; or None if another holds it."""
    from filelock import FileLock, Timeout

    path = store.folder / f"{run}.lock"
    lock, held = FileLock(path, thread_local=False, blocking=False), ExitStack()

    def release() -> None:
        lock.release()
        with suppress(OSError):
            path.unlink()

    try:
        lock.acquire()
    except (Timeout, PermissionError):
        return None
    held.callback(release)
    return held


def opened(started: RunStarted, *, imported: bool = False) -> RunOpened:
    return RunOpened(
        run=started.run,
        at=started.at,
        project=started.project,
        system=started.system.name,
        version=started.system.version,
        cases=started.cases,
        imported=imported,
        rejudges=started.rejudges.run if started.rejudges else None,
        name=started.name,
        params=started.system.params,
        variant=started.variant,
        identity=started.system.identity if started.variant else None,
        part=started.part,
        aside=started.aside,
        diagnoses=started.diagnoses.run if started.diagnoses else None,
        against=started.against.run if started.against else None,
    )


def closed(state: RunState) -> RunClosed:
    variant, spent = state.started.variant, costs(state)
    shown = variant.by if variant else state.definitions.headline(state.started.policy.rules)
    return RunClosed(
        run=state.run,
        head=state.head,
        length=state.length,
        status=state.status,
        release_action=state.gate.release_action if state.gate else None,
        exit_code=state.gate.exit_code if state.gate else None,
        headline=next((metric for metric in state.metrics if metric.metric == shown), None),
        cost_usd=spent.usd,
        cost_is_floor=spent.usd is not None and spent.is_floor,
        files=files_digest(state) if variant else None,
    )


class RunWriter:
    def __init__(self, store: Store, state: RunState) -> None:
        self.state = state
        self.on_block: Callable[[Block], None] | None = None
        self.sign: Callable[[RunState], Signature] | None = None
        self._store = store
        self._chain = Chain(state.run, state.length, state.head or None)

    @classmethod
    def new(cls, store: Store, run: str) -> "RunWriter":
        return cls(store, RunState(run, index=True))

    @classmethod
    def reopened(cls, store: Store, evidence: Evidence) -> "RunWriter":
        state, end = evidence.fold(index=True), store.end(evidence.run)
        Chain(state.run, state.length, state.head).check_end(end.length, end.head)
        return cls(store, state)

    def start(self, listing: Iterable[Batch]) -> None:
        """A run exists from the moment that it has `RunStarted` and its whole suite."""
        with self._store.transaction():
            self.append(listing)
            self._store.record(opened(self.state.started))

    def append(self, batches: Iterable[Batch]) -> None:
        events: list[RunEvent] = []
        pieces: list[Piece] = []
        size = 0
        with self._store.transaction():
            for more_events, more_pieces in batches:
                events += more_events
                pieces += more_pieces
                size += _EVENT_BYTES * len(more_events)
                for piece in more_pieces:  # usually one, for which `sum` is slower
                    size += len(piece)
                if size >= BLOCK_BYTES:
                    self._write(events, pieces)
                    events, pieces, size = [], [], 0
            if events:
                self._write(events, pieces)

    def _write(self, events: list[RunEvent], pieces: list[Piece]) -> None:
        self.state.apply(events, FreshContent(pieces))
        block = self._chain.write(events, pieces)
        self._store.append(self._chain, block)
        self.state.head = self._chain.head
        if self.on_block:
            self.on_block(block)

    def decide(
        self, journal_head: bytes, trust: Mapping[str, Trust], history: History = NO_HISTORY
    ) -> Batch:
        """The events that conclude the run, for `seal`."""
        started = self.state.started
        release = decide_release(
            self.state, None, started.policy, trust, checks=started.checks, history=history
        )
        events: list[RunEvent] = [TrustCited(journal_head, dict(trust))]
        if history != NO_HISTORY:
            events.append(HistoryCited(history))
        events += map(MetricComputed, release.metrics)
        if gate := release.gate:
            events += map(RuleDecided, gate.decisions)
            events.append(GateDecided(gate.release_action, gate.exit_code, gate.reasons))
        return events, []

    def seal(
        self,
        status: RunStatus,
        cause: StopCause | None = None,
        error: BaseException | None = None,
        last: Iterable[Batch] = (),
    ) -> None:
        """The conclusions, the seal, the journal's notes of it and the index land together."""
        events: list[RunEvent] = []
        pieces: list[Piece] = []
        if any(evaluator.kind is ValueKind.ranking for evaluator in self.state.started.evaluators):
            from oloproof_projections.metrics.tallies import all_tallies

            events += all_tallies(self.state)
        seal = RunSealed(now(), status, cause)
        if error:
            detail = keep_value(Category.error_detail, Failure.of(error), pieces)
            seal = structs.replace(seal, error=detail)
        with self._store.transaction():
            self.append([(events, []), *last, ([seal], pieces)])
            self._store.record(closed(self.state))
            if self.sign:
                self._store.record(RunSigned(self.state.run, self.sign(self.state)))
            stream = self._store.stream_id(self.state.run)
            CacheIndex(self._store).add(cache_entries(self.state, stream))
        self.state.cache_entries = None
