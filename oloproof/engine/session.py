"""One live run. The thread that drives it is its only writer, and its watchdog."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from msgspec import Struct, json

from oloproof.cache.dependencies import Kind, as_event
from oloproof.cache.lookup import Cache
from oloproof.cache.policy import Miss
from oloproof.engine.budget import Meter
from oloproof.engine.control import Control
from oloproof.engine.failures import FailureWatch
from oloproof.engine.media import RunMedia
from oloproof.engine.model_calls.recording import RunCapture
from oloproof.engine.resume import ResumedWork
from oloproof.engine.setup.prepare import Prepared, TrackedSystem
from oloproof.engine.setup.slicing import SliceNumbers
from oloproof.engine.sharing.check import SharedState
from oloproof.engine.task import CaseTask, OpenEvaluator, TaskContext
from oloproof.engine.verdicts.baseline_answers import BaselineAnswers
from oloproof.engine.verdicts.held import HeldVerdicts
from oloproof.engine.verdicts.misfits import misfit_warnings
from oloproof.engine.verdicts.shared import SharedVerdicts
from oloproof.engine.workers.feed import Feed
from oloproof.engine.workers.outbox import Outbox
from oloproof.engine.workers.threads import Unit, Workers
from oloproof.evaluators.base import CallingEvaluator, Services
from oloproof.network.ramp import Auto, Concurrency
from oloproof.store.project import ProjectStore
from oloproof.store.signing import Signer
from oloproof.store.writer import Batch, RunWriter, run_lock
from oloproof.systems.base import System
from oloproof_events.content import Piece, keep_value
from oloproof_events.run import (
    CHECKS,
    CacheMissed,
    RunEvent,
    RunStarted,
    StoppedEarly,
)
from oloproof_events.vocabulary import Category, RunStatus, StopCause
from oloproof_projections.gate.history import current_history
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof.engine.simulated_user import UserSimulator

_TICK_S = 0.025
_GRACE_S = 0.5
"""How long a stopping run still takes answers that are on their way."""


class RunContext(Struct, frozen=True, kw_only=True):
    """What the runs of all the systems share, the budget included."""

    store: ProjectStore
    prepared: Prepared
    control: Control
    stack: ExitStack
    signer: Signer | None
    meter: Meter
    capture: RunCapture
    media: RunMedia
    evaluators: list[OpenEvaluator]
    """Those that make calls."""
    judge_threads: Callable[[], int]
    shared_verdicts: SharedVerdicts | None
    shared_state: SharedState
    baseline: BaselineAnswers | None = None
    simulator: "UserSimulator | None" = None


def open_evaluators(prepared: Prepared, services: Services) -> list[OpenEvaluator]:
    described = zip(prepared.plan.evaluators, prepared.definitions.evaluators, strict=True)
    return [
        OpenEvaluator(number, evaluator, info, evaluator.open(services))
        for number, (evaluator, info) in enumerate(described)
        if isinstance(evaluator, CallingEvaluator) and number not in prepared.plan.idle
    ]


def _in_flight(
    system: System, setting: Concurrency
) -> tuple[Callable[[], int], threading.Semaphore | None]:
    """How many threads the system can use, and the seats that hold it to that, if it needs any."""
    limit = system.concurrency or setting
    if isinstance(limit, Auto) and (threads := system.find_limit(limit)):
        return threads, None
    fixed = limit.start if isinstance(limit, Auto) else limit
    return lambda: fixed, threading.Semaphore(fixed)


class Session:
    def __init__(
        self,
        context: RunContext,
        tracked: TrackedSystem,
        started: RunStarted,
        pieces: list[Piece],
        resumed: ResumedWork | None,
    ) -> None:
        """Nothing is written until `start`."""
        store, control, prepared = context.store, context.control, context.prepared
        system, plan = tracked.system, prepared.plan
        self._run, self._started, self._tracker = context, started, tracked.tracker
        self._first: Batch = [started], pieces
        self._cache = Cache(store, tracked.tracker, system, started, prepared.suite.fingerprints)
        if resumed:
            resumed.adopt(started, prepared.suite, tracked.tracker)
        system.open(control.warn)
        context.stack.callback(system.close)
        self._system_threads, seats = _in_flight(system, plan.settings.system_concurrency)
        described = enumerate(zip(plan.evaluators, started.evaluators, strict=True))
        outbox, shared = Outbox(), context.shared_verdicts
        self._tasks = tasks = TaskContext(
            system=system,
            suite=prepared.suite,
            media=context.media,
            checks=[
                (number, evaluator.verdict, info)
                for number, (evaluator, info) in described
                if not isinstance(evaluator, CallingEvaluator)
            ],
            callers=context.evaluators,
            baseline=context.baseline,
            simulator=context.simulator,
            slices=SliceNumbers(plan.settings.slices, plan.dimensions, store.key),
            outbox=outbox,
            held=HeldVerdicts(),
            replicates=started.replicates,
            call_log=partial(context.capture.log, system, outbox),
            meter=context.meter,
            key=store.key,
            cache=self._cache if started.uses_cache else None,
            failures=FailureWatch(off=resumed is not None),
            shared_verdict=partial(shared.find, asking=started.run) if shared else None,
            seats=seats if context.judge_threads() else None,
        )
        context.stack.callback(tasks.outbox.close)
        unused = "a signed run uses no cache" if context.signer else "the cache was not to be used"
        why_not = system.not_reusable if started.uses_cache else unused
        self._feed = Feed(tasks, started.replicates, self._scope(), resumed, Miss(why_not))
        self._turned_away: list[None] = []
        self.halted: StopCause | None = None
        """Why this run alone takes no more cases."""
        self._writer = RunWriter.new(store, started.run)
        self._writer.on_block = control.written
        self._writer.sign = context.signer.sign if context.signer else None

    @property
    def state(self) -> RunState:
        return self._writer.state

    def _take(self) -> CaseTask | None:
        if self._tasks.failures.cause:
            self._turned_away.append(None)
            return None
        return self._feed.take()

    def _scope(self) -> bytes | None:
        system, tracker = self._tasks.system, self._tracker
        if system.not_reusable:
            return None
        # Outputs from before a safeguard may have been drawn in a way that it rules out.
        # With the main source in the key, old versions of it never pile up under one key.
        code = [
            tracker.record.state(Kind.file, tracker.name_of(file)) for file, _ in system.sources
        ]
        scope: list[object] = [CHECKS, self._started.system.identity, code]
        if self._started.variant and system.elsewhere:
            scope.append("apart")  # variants that shared a process may have answered for each other
        if any(metric.source == "cost_usd" for metric in self._started.metrics):
            scope.append(
                self._run.prepared.plan.settings.pricing
            )  # a stored cost is not priced again
        return self._tasks.key.digest(json.encode(scope))

    def start(self) -> None:
        context = self._run
        context.stack.enter_context(run_lock(context.store, self.state.run) or ExitStack())

        def listing() -> Iterator[Batch]:
            yield self._first
            yield from context.prepared.suite.listing(self._tasks.slices)

        self._writer.start(listing())
        context.media.write(self._writer, context.prepared.suite.files)
        if board := context.control.board:
            board.run = self.state.run
        self._writer.append([self._dependencies()])

    def _dependencies(self) -> Batch:
        pieces: list[Piece] = []
        new = self._tracker.take_new()
        return [as_event(dependency, self._tasks.key, pieces) for dependency in new], pieces

    def advance(self, cases: Sequence[int]) -> None:
        """Run these cases, committing whatever is waiting as soon as the last commit is done."""
        for tracker in (tracked.tracker for tracked in self._run.prepared.systems):
            # Systems that share a module also share whatever one of them has read and kept.
            shares = self._tasks.system.runs_here and (
                self._started.variant or tracker.shares_code(self._tracker)
            )
            tracker.pause(tracker is not self._tracker and not shares)
        self._write_strays()
        self._feed.offer(cases)
        with self._run.shared_state.turn_of(self._tasks.system):
            self._work(self._take, len(cases) * self._started.replicates)
        standing, stale = self._tasks.held.release()
        # After a stop, some may be of cases whose results were never written.
        written = (
            e for e in standing if self.state.calls[e.case * self._started.replicates + e.replicate]
        )
        if standing:
            self._writer.append(([event], []) for event in written)
        if stale:
            self._work(partial(next, iter(stale), None), len(stale))
        self._run.capture.share(self.state)
        if shared := self._run.shared_verdicts:
            shared.offer(self.state)
        if self.state.partial:
            self.halted = self._tasks.failures.cause

    def _work(self, take: Callable[[], Unit | None], units: int) -> None:
        control, outbox = self._run.control, self._tasks.outbox
        number = self._started.variant.number if self._started.variant else 0
        workers = Workers(take, self._run.meter.admit, control, outbox.wake, number)
        workers.grow(self.threads(units))
        give_up = None
        while workers.busy or not outbox.empty or self._recall(workers):
            self._recall(workers)
            with outbox.taken(_TICK_S) as batches:
                if batches:
                    self._writer.append([self._dependencies(), *batches])
            self._write_strays()
            workers.watch()
            workers.grow(self.threads(units))
            control.verdicts_held = len(self._tasks.held)
            control.progress(self.state)
            if control.interrupted:
                give_up = give_up or monotonic() + _GRACE_S
                if monotonic() > give_up:
                    break
        if workers.left_some:
            control.stop(StopCause.killed)

    def threads(self, units: int) -> int:
        return min(self._system_threads() + self._run.judge_threads(), units)

    def _recall(self, workers: Workers) -> bool:
        """Those that stopped for the first failures go on if a call then succeeded after all."""
        count = 0 if self._tasks.failures.cause else len(self._turned_away)
        del self._turned_away[:count]
        workers.add(count)
        return count > 0

    def _write_strays(self) -> None:
        if batches := self._run.capture.strays(self._tasks.system, self._tasks.outbox):
            self._writer.append(batches)

    def stop_early(self) -> None:
        self._writer.append([([StoppedEarly(self.state.executed)], [])])

    def finish(self) -> None:
        """Decide and seal. A run stopped by an error is sealed undecided."""
        control, journal, state = self._run.control, self._run.store.journal, self.state
        self._write_strays()
        if fault := self._tasks.system.finish() or self._run.shared_state.fault:
            control.stop(StopCause.misconfigured, fault)
            self._tracker.void("which call an answer belongs to")
        self._tracker.finish()
        if (left := self._dependencies())[0]:
            self._writer.append([left])
        if control.error:
            self._writer.seal(RunStatus.RUN_ERROR, control.cause, control.error)
            return
        for warning in misfit_warnings(self._tasks.misfits[:], state):
            control.warn(warning)
        pieces: list[Piece] = []
        reasons = Counter(miss.reason for miss in self._tasks.misses[:])
        if unseen := reasons.pop(None, 0):
            reasons[self._cache.why_new()] += unseen
        misses: list[RunEvent] = [
            CacheMissed(count, keep_value(Category.system_config, reason, pieces))
            for reason, count in reasons.most_common()
        ]
        unsaved = self._run.capture.missed(self._tasks.outbox)
        last = [
            (misses, pieces),
            *unsaved,
            self._writer.decide(
                journal.head, current_trust(journal, state), current_history(journal, state)
            ),
        ]
        if state.partial:
            cause = self.halted or control.cause or StopCause.fault
            self._writer.seal(RunStatus.CANCELLED, cause, last=last)
        else:
            early = state.stopped_early
            self._writer.seal(RunStatus.DECIDED_EARLY if early else RunStatus.DECIDED, last=last)
