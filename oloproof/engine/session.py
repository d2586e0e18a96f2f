"""One live run. The thread that drives it is its only writer, and its watchdog."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from time import monotonic

from msgspec import Struct, json

from oloproof.cache.lookup import Cache
from oloproof.cache.tracker import Tracker
from oloproof.config.plan import Plan
from oloproof.engine.budget import Meter
from oloproof.engine.control import Control
from oloproof.engine.feed import Feed
from oloproof.engine.outbox import Outbox
from oloproof.engine.resume import ResumedWork
from oloproof.engine.slicing import SliceNumbers
from oloproof.engine.suite import Suite
from oloproof.engine.task import OpenEvaluator, TaskContext
from oloproof.engine.workers import Workers
from oloproof.evaluators.base import CallingEvaluator, Services
from oloproof.network.access import Network
from oloproof.store.project import ProjectStore
from oloproof.store.signing import Signer
from oloproof.store.writer import Batch, RunWriter, run_lock
from oloproof.systems.base import System
from oloproof_events.content import Piece, keep_value
from oloproof_events.run import (
    CacheMissed,
    DependencySeen,
    RunEvent,
    RunStarted,
    StoppedEarly,
)
from oloproof_events.vocabulary import Category, RunStatus, StopCause
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.state import RunState

_TICK_S = 0.025
_GRACE_S = 0.5
"""How long a stopping run still takes answers that are on their way."""


class RunContext(Struct, frozen=True):
    """What is settled before any run starts, and is shared by the two runs of a comparison."""

    store: ProjectStore
    plan: Plan
    suite: Suite
    tracker: Tracker
    control: Control
    stack: ExitStack
    network: Network
    signer: Signer | None


class Session:
    def __init__(
        self, context: RunContext, system: System, first: Batch, resumed: ResumedWork | None = None
    ) -> None:
        """`first` holds `RunStarted`. Nothing is written until `start`."""
        [started] = first[0]
        assert isinstance(started, RunStarted)
        store, settings, control = context.store, context.plan.settings, context.control
        self._run, self._first, self._started = context, first, started
        self._reuse = Cache(store, context.tracker, system)
        if resumed:
            resumed.adopt(started, context.suite, self._reuse, context.tracker)

        services = Services(settings.concurrency.judge, control.warn, context.network)
        context.stack.callback(lambda: [close() for close in services.on_close])
        described = list(zip(context.plan.evaluators, started.evaluators, strict=True))
        callers = [
            OpenEvaluator(at, evaluator, info, evaluator.open(services))
            for at, (evaluator, info) in enumerate(described)
            if isinstance(evaluator, CallingEvaluator)
        ]
        system.open(control.warn)
        context.stack.callback(system.close)
        in_flight = system.concurrency or settings.concurrency.system
        self._threads = in_flight + services.workers
        self._bench = bench = TaskContext(
            system=system,
            suite=context.suite,
            checks=[
                (at, *pair)
                for at, pair in enumerate(described)
                if not isinstance(pair[0], CallingEvaluator)
            ],
            callers=callers,
            slices=SliceNumbers(settings.slices, context.plan.dimensions, store.key),
            outbox=Outbox(),
            meter=Meter(settings.budget, settings.pricing, control),
            key=store.key,
            reuse=self._reuse if started.uses_cache else None,
            seats=threading.Semaphore(in_flight) if services.workers else None,
            limit_ms=system.timeout_s * 1000 * (2 if system.kind == "rag" else 1),
            has_judges=any(caller.info.judge for caller in callers),
            errors_are_results=context.plan.errors_are_results,
        )
        context.stack.callback(bench.outbox.close)
        unused = "a signed run uses no cache" if context.signer else "the cache was not to be used"
        why_not = system.not_reusable if started.uses_cache else unused
        self._feed = Feed(bench, started.replicates, self._scope(), resumed, why_not)
        self._workers = Workers(self._feed.take, bench.meter.admit, control, bench.outbox.wake)
        self._writer = RunWriter.new(store, started.run)
        self._writer.on_block = control.written
        self._writer.sign = context.signer.sign if context.signer else None
        self._noted = 0

    @property
    def state(self) -> RunState:
        return self._writer.state

    def _scope(self) -> bytes | None:
        system, tracker = self._bench.system, self._run.tracker
        if system.not_reusable:
            return None
        # With the main source in the key, old versions of it never pile up under one key.
        code = [tracker.state("file", tracker.name_of(file)) for file, _ in system.sources]
        return self._bench.key.digest(json.encode([self._started.system.identity, code]))

    def start(self) -> None:
        context = self._run
        context.stack.enter_context(run_lock(context.store, self.state.run) or ExitStack())

        def listing() -> Iterator[Batch]:
            yield self._first
            yield from context.suite.listing(self._bench.slices)

        self._writer.start(listing())
        self._writer.append([self._dependencies()])

    def _dependencies(self) -> Batch:
        """Those not yet in the log. They are written no later than the results resting on them."""
        tracker, bench = self._run.tracker, self._bench
        tracker.scan_modules()
        new = tracker.seen[self._noted :]
        self._noted += len(new)
        if new and bench.system.kind == "http":  # none of its code runs here
            declared = set(map(tracker.name_of, bench.system.code_paths))
            custom = any(not caller.evaluator.models for caller in bench.callers)
            new = [
                d if d.name in declared else d._replace(reach="judgment")
                for d in new
                if custom or d.name in declared
            ]
        pieces: list[Piece] = []
        events: list[RunEvent] = [
            DependencySeen(
                kind=d.kind,
                name=keep_value(Category.system_config, d.name, pieces),
                state=d.state,
                reach=d.reach,
            )
            for d in new
        ]
        return events, pieces

    def advance(self, cases: Sequence[int]) -> None:
        """Run these cases, committing whatever is waiting as soon as the last commit is done."""
        control, outbox, workers = self._run.control, self._bench.outbox, self._workers
        self._feed.offer(cases)
        workers.start(min(self._threads, len(cases) * self._started.replicates))
        give_up = None
        while workers.busy or not outbox.empty:
            with outbox.taken(_TICK_S) as batches:
                if batches:
                    self._writer.append([self._dependencies(), *batches])
            workers.watch()
            control.progress(self.state)
            if control.interrupted:
                give_up = give_up or monotonic() + _GRACE_S
                if monotonic() > give_up:
                    break

    def stop_early(self) -> None:
        self._writer.append([([StoppedEarly(self.state.executed)], [])])

    def finish(self) -> None:
        """Decide and seal. A run stopped by an error is sealed undecided."""
        control, journal, state = self._run.control, self._run.store.journal, self.state
        if control.error:
            self._writer.seal(RunStatus.RUN_ERROR, control.cause, control.error)
            return
        pieces: list[Piece] = []
        reasons = Counter(self._bench.misses[:])
        if unseen := reasons.pop(None, 0):
            reasons[self._reuse.why_new(self._started)] += unseen
        misses: list[RunEvent] = [
            CacheMissed(count, keep_value(Category.system_config, reason, pieces))
            for reason, count in reasons.most_common()
        ]
        last = [(misses, pieces), self._writer.decide(journal.head, current_trust(journal, state))]
        if state.partial:
            self._writer.seal(RunStatus.CANCELLED, control.cause or StopCause.fault, last=last)
        else:
            early = state.stopped_early
            self._writer.seal(RunStatus.DECIDED_EARLY if early else RunStatus.DECIDED, last=last)
