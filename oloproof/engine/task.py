"""One unit of work, a replicate of a case: execute it or reuse it, judge it, and save both."""

import threading
from collections.abc import Callable
from typing import Any

from msgspec import Struct, json, structs

from oloproof.cache.lookup import FAILED_AND_ERASED, MODEL, Hit, Reuse
from oloproof.calls import Failure, Steps
from oloproof.datasets.spool import decode_row
from oloproof.engine.budget import Meter
from oloproof.engine.outbox import Outbox
from oloproof.engine.slicing import SliceNumbers
from oloproof.engine.suite import Suite
from oloproof.evaluators.base import FAILED, PASSED, CallingEvaluator, Case, Evaluator, Verdict
from oloproof.store.results import executed, judged, restored, staged
from oloproof.systems.base import NO_USAGE, Execution, System
from oloproof_events.content import Piece
from oloproof_events.keys import ProjectKey
from oloproof_events.run import (
    CaseExecuted,
    CaseJudged,
    EvaluatorInfo,
    RunEvent,
    Stage,
    StageExecuted,
)
from oloproof_events.vocabulary import CallStatus, Exclusion

COSTLY_MS = 2.0
"""A call this slow is worth waiting for the disk."""
FAILED_BEFORE = "the call failed last time"
FAILED_AT_FIRST = "the call failed on its first try"
TIME_CHANGED = "the call's time and timeout_s no longer agree"
UNREADABLE_BEFORE = "no evaluator could read the last output"


class Caller(Struct, frozen=True):
    at: int
    evaluator: CallingEvaluator
    info: EvaluatorInfo
    call: Callable[[Case], Steps[Verdict]]


class Bench(Struct, kw_only=True):
    """What the jobs of one run share."""

    system: System
    suite: Suite
    checks: list[tuple[int, Evaluator, EvaluatorInfo]]
    callers: list[Caller]
    slices: SliceNumbers
    outbox: Outbox
    meter: Meter
    key: ProjectKey
    reuse: Reuse | None
    """None when the cache is not to be read."""
    seats: threading.Semaphore | None
    """Limits the system's calls, where there are more workers than it allows."""
    errors_are_results: bool
    has_judges: bool
    limit_ms: float
    """The longest that one attempt at a whole case may take."""
    misses: list[str | None] = []
    """The reason for each miss. None is a key that the cache has never seen."""


class Job(Struct, gc=False):
    bench: Bench
    case: int
    replicate: int
    row: bytes
    excluded: tuple[tuple[int, Exclusion], ...]
    key: bytes | None
    found: Hit | str | None
    inherited: dict[int, Hit] | None = None
    """Set when `found` comes from the run being resumed, with the judgments that it had."""
    events: list[RunEvent] = []
    pieces: list[Piece] = []

    def input(self) -> Any:
        return decode_row(self.row).input

    def _save(self, *, costly: bool) -> None:
        if self.events:
            self.bench.outbox.put((self.events, self.pieces), costly=costly)
            self.events, self.pieces = [], []

    def run(self) -> Steps[None]:
        bench, found = self.bench, self.found
        if isinstance(found, Hit):
            hit, found = found, self._objection(found)
            if found is None:
                # An output that no evaluator can read is drawn again, unless that would drop a
                # paid verdict or a result that must stand.
                stands = bench.has_judges or bench.errors_are_results or self.inherited is not None
                case = self._repeat(hit)
                if case and bench.callers:
                    yield from self._consult(case, save=stands)
                if stands or not self._unreadable():
                    return self._save(costly=False)
                found = self.found = UNREADABLE_BEFORE
                self.events, self.pieces = [], []
        if bench.errors_are_results and found in (FAILED_AND_ERASED, FAILED_AT_FIRST):
            failure = Failure("EarlierFailure", f"{found}, which stands; --no-cache draws afresh")
            execution, self.key = Execution(status=CallStatus.ERROR, error=failure), None
        elif bench.seats:
            with bench.seats:
                execution = yield from bench.system.execute(self)
        else:
            execution = yield from bench.system.execute(self)
        bench.misses.append(found)
        if execution.usage is not NO_USAGE and bench.system.kind != "rag":
            bench.meter.spend(execution.usage)
        event = executed(self.case, self.replicate, execution, self.key, self.pieces)
        if found in (FAILED_BEFORE, FAILED_AND_ERASED, UNREADABLE_BEFORE):
            event = structs.replace(event, retried=True)
        case = self._check(event, execution)
        self._save(costly=execution.latency_ms >= COSTLY_MS)
        if case and bench.callers:
            yield from self._consult(case, save=True)

    def _objection(self, hit: Hit) -> str | None:
        event, bench = hit.event, self.bench
        assert isinstance(event, CaseExecuted)
        if self.inherited is not None:
            return None
        if not (event.error or event.retried) and (event.latency_ms or 0) <= bench.limit_ms:
            return None
        if event.error and not bench.errors_are_results:
            return FAILED_BEFORE
        if event.retried and not event.error and bench.errors_are_results:
            return FAILED_AT_FIRST
        # The time-out is outside the key, so that raising it costs only the calls that overran.
        if event.status is CallStatus.TIMEOUT:
            changed = (event.latency_ms or 0) < bench.system.timeout_s * 1000
        else:
            changed = event.attempts == 1 and (event.latency_ms or 0) > bench.limit_ms
        return TIME_CHANGED if changed else None

    def _repeat(self, hit: Hit) -> Case | None:
        assert isinstance(hit.event, CaseExecuted)
        self.pieces += hit.pieces
        event = structs.replace(
            hit.event, case=self.case, replicate=self.replicate, source=hit.source, slices=()
        )
        return self._check(event, restored(event, hit.content))

    def _unreadable(self) -> bool:
        """Whether there are verdicts, and none could read the output."""
        for event in self.events[1:]:
            if not (isinstance(event, CaseJudged) and event.error):
                return False
        return len(self.events) > 1

    def _check(self, event: CaseExecuted, execution: Execution) -> Case | None:
        """Add the execution and the deterministic verdicts on it. A failed call has none."""
        bench, events = self.bench, self.events
        if execution.error:
            events.append(event)
            return None
        row = decode_row(self.row)
        case = Case(row, execution, execution.output, row.expected)
        if bench.slices.by_case:
            event = structs.replace(event, slices=bench.slices.of(case, bench.outbox.post))
        events.append(event)
        skipped = dict(self.excluded) if self.excluded else ()
        for at, evaluator, info in bench.checks:
            if at not in skipped:
                verdict = evaluator.verdict(case)
                if verdict is PASSED or verdict is FAILED:
                    events.append(CaseJudged(self.case, at, self.replicate, verdict is PASSED))
                else:
                    events.append(
                        judged(self.case, at, self.replicate, verdict, info.kind, self.pieces)
                    )
        return case

    def _consult(self, case: Case, *, save: bool) -> Steps[None]:
        """The evaluators that make calls. A paid verdict is saved before the next is asked for."""
        bench, skipped = self.bench, dict(self.excluded)
        for caller in bench.callers:
            if caller.at in skipped:
                continue
            key, hit = None, self.inherited.get(caller.at) if self.inherited else None
            if caller.evaluator.reuses_verdicts:
                read = json.encode(
                    [caller.info.version, self.replicate, caller.evaluator.read(case)]
                )
                key, use = bench.key.digest(read), MODEL if caller.evaluator.models else "judgment"
                if not hit and bench.reuse:
                    hit = found if isinstance(found := bench.reuse.find(key, use), Hit) else None
            if hit and isinstance(hit.event, CaseJudged):
                self.pieces += hit.pieces
                place = {"case": self.case, "replicate": self.replicate, "evaluator": caller.at}
                self.events.append(structs.replace(hit.event, **place, source=hit.source))
                continue
            verdict = yield from caller.call(case)
            for spent in verdict.models:
                if spent.usage:
                    bench.meter.spend(spent.usage, caller.evaluator.models[spent.stage])
            self.events.append(
                judged(
                    self.case,
                    caller.at,
                    self.replicate,
                    verdict,
                    caller.info.kind,
                    self.pieces,
                    key,
                )
            )
            if save and caller.info.judge:
                self._save(costly=True)
        if save:
            self._save(costly=False)

    def stage(
        self, name: Stage, depends_on: object, run: Callable[[], Steps[Execution]]
    ) -> Steps[Execution]:
        bench = self.bench
        given = json.encode([name, bench.suite.input_digest(self.case), depends_on])
        key = self.key and bench.key.digest(given)
        hit = bench.reuse.find(key, name) if key and bench.reuse else None
        if isinstance(hit, Hit) and isinstance(hit.event, StageExecuted):
            unreadable = name == "generate" and self.found == UNREADABLE_BEFORE
            # A time-out of this very call was given up above only because the limit was raised.
            failed = hit.event.error and (
                not bench.errors_are_results or self.found == TIME_CHANGED
            )
            if not (unreadable or failed):
                place = {"case": self.case, "replicate": self.replicate}
                self.events.append(structs.replace(hit.event, **place, source=hit.source))
                self.pieces += hit.pieces
                return restored(hit.event, hit.content)
        execution = yield from run()
        bench.meter.spend(execution.usage)
        self.events.append(staged(self.case, self.replicate, name, execution, key, self.pieces))
        if name == "retrieve":
            self._save(costly=False)
        return execution
