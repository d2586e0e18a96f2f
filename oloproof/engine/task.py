"""One unit of work, a replicate of a case: execute it or reuse it, judge it, and save both."""

import threading
from collections.abc import Callable
from typing import Any

from msgspec import Struct, json, structs

from oloproof.cache.lookup import FAILED_AND_ERASED, MODEL, Cache, Hit
from oloproof.calls import Failure, Steps
from oloproof.datasets.spool import decode_case
from oloproof.engine.budget import Meter
from oloproof.engine.outbox import Outbox
from oloproof.engine.slicing import SliceNumbers
from oloproof.engine.suite import Suite
from oloproof.evaluators.base import (
    FAILED,
    PASSED,
    CallingEvaluator,
    Evaluator,
    ExecutedCase,
    Verdict,
)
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


class OpenEvaluator(Struct, frozen=True):
    at: int
    evaluator: CallingEvaluator
    info: EvaluatorInfo
    call: Callable[[ExecutedCase], Steps[Verdict]]


class TaskContext(Struct, kw_only=True):
    """What the jobs of one run share."""

    system: System
    suite: Suite
    checks: list[tuple[int, Evaluator, EvaluatorInfo]]
    callers: list[OpenEvaluator]
    slices: SliceNumbers
    outbox: Outbox
    meter: Meter
    key: ProjectKey
    reuse: Cache | None
    """None when the cache is not to be read."""
    seats: threading.Semaphore | None
    """Limits the system's calls, where there are more workers than it allows."""
    errors_are_results: bool
    has_judges: bool
    limit_ms: float
    """The longest that one attempt at a whole case may take."""
    misses: list[str | None] = []
    """The reason for each miss. None is a key that the cache has never seen."""


class CaseTask(Struct, gc=False):
    context: TaskContext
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
        return decode_case(self.row).input

    def _save(self, *, costly: bool) -> None:
        if self.events:
            self.context.outbox.put((self.events, self.pieces), costly=costly)
            self.events, self.pieces = [], []

    def run(self) -> Steps[None]:
        context, found = self.context, self.found
        if isinstance(found, Hit):
            hit, found = found, self._objection(found)
            if found is None:
                # An output that no evaluator can read is drawn again, unless that would drop a
                # paid verdict or a result that must stand.
                stands = (
                    context.has_judges or context.errors_are_results or self.inherited is not None
                )
                case = self._repeat(hit)
                if case and context.callers:
                    yield from self._consult(case, save=stands)
                if stands or not self._unreadable():
                    return self._save(costly=False)
                found = self.found = UNREADABLE_BEFORE
                self.events, self.pieces = [], []
        if context.errors_are_results and found in (FAILED_AND_ERASED, FAILED_AT_FIRST):
            failure = Failure("EarlierFailure", f"{found}, which stands; --no-cache draws afresh")
            execution, self.key = Execution(status=CallStatus.ERROR, error=failure), None
        elif context.seats:
            with context.seats:
                execution = yield from context.system.execute(self)
        else:
            execution = yield from context.system.execute(self)
        context.misses.append(found)
        if execution.usage is not NO_USAGE and context.system.kind != "rag":
            context.meter.spend(execution.usage)
        event = executed(self.case, self.replicate, execution, self.key, self.pieces)
        if found in (FAILED_BEFORE, FAILED_AND_ERASED, UNREADABLE_BEFORE):
            event = structs.replace(event, retried=True)
        case = self._check(event, execution)
        self._save(costly=execution.latency_ms >= COSTLY_MS)
        if case and context.callers:
            yield from self._consult(case, save=True)

    def _objection(self, hit: Hit) -> str | None:
        event, context = hit.event, self.context
        assert isinstance(event, CaseExecuted)
        if self.inherited is not None:
            return None
        if not (event.error or event.retried) and (event.latency_ms or 0) <= context.limit_ms:
            return None
        if event.error and not context.errors_are_results:
            return FAILED_BEFORE
        if event.retried and not event.error and context.errors_are_results:
            return FAILED_AT_FIRST
        # The time-out is outside the key, so that raising it costs only the calls that overran.
        if event.status is CallStatus.TIMEOUT:
            changed = (event.latency_ms or 0) < context.system.timeout_s * 1000
        else:
            changed = event.attempts == 1 and (event.latency_ms or 0) > context.limit_ms
        return TIME_CHANGED if changed else None

    def _repeat(self, hit: Hit) -> ExecutedCase | None:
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

    def _check(self, event: CaseExecuted, execution: Execution) -> ExecutedCase | None:
        """Add the execution and the deterministic verdicts on it. A failed call has none."""
        context, events = self.context, self.events
        if execution.error:
            events.append(event)
            return None
        row = decode_case(self.row)
        case = ExecutedCase(row, execution, execution.output, row.expected)
        if context.slices.by_case:
            event = structs.replace(event, slices=context.slices.of(case, context.outbox.post))
        events.append(event)
        skipped = dict(self.excluded) if self.excluded else ()
        for at, evaluator, info in context.checks:
            if at not in skipped:
                verdict = evaluator.verdict(case)
                if verdict is PASSED or verdict is FAILED:
                    events.append(CaseJudged(self.case, at, self.replicate, verdict is PASSED))
                else:
                    events.append(
                        judged(self.case, at, self.replicate, verdict, info.kind, self.pieces)
                    )
        return case

    def _consult(self, case: ExecutedCase, *, save: bool) -> Steps[None]:
        """The evaluators that make calls. A paid verdict is saved before the next is asked for."""
        context, skipped = self.context, dict(self.excluded)
        for caller in context.callers:
            if caller.at in skipped:
                continue
            key, hit = None, self.inherited.get(caller.at) if self.inherited else None
            if caller.evaluator.reuses_verdicts:
                read = json.encode(
                    [caller.info.version, self.replicate, caller.evaluator.read(case)]
                )
                key, use = (
                    context.key.digest(read),
                    MODEL if caller.evaluator.models else "judgment",
                )
                if not hit and context.reuse:
                    hit = found if isinstance(found := context.reuse.find(key, use), Hit) else None
            if hit and isinstance(hit.event, CaseJudged):
                self.pieces += hit.pieces
                place = {"case": self.case, "replicate": self.replicate, "evaluator": caller.at}
                self.events.append(structs.replace(hit.event, **place, source=hit.source))
                continue
            verdict = yield from caller.call(case)
            for spent in verdict.models:
                if spent.usage:
                    context.meter.spend(spent.usage, caller.evaluator.models[spent.stage])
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
        context = self.context
        given = json.encode([name, context.suite.input_digest(self.case), depends_on])
        key = self.key and context.key.digest(given)
        hit = context.reuse.find(key, name) if key and context.reuse else None
        if isinstance(hit, Hit) and isinstance(hit.event, StageExecuted):
            unreadable = name == "generate" and self.found == UNREADABLE_BEFORE
            # A time-out of this very call was given up above only because the limit was raised.
            failed = hit.event.error and (
                not context.errors_are_results or self.found == TIME_CHANGED
            )
            if not (unreadable or failed):
                place = {"case": self.case, "replicate": self.replicate}
                self.events.append(structs.replace(hit.event, **place, source=hit.source))
                self.pieces += hit.pieces
                return restored(hit.event, hit.content)
        execution = yield from run()
        context.meter.spend(execution.usage)
        self.events.append(staged(self.case, self.replicate, name, execution, key, self.pieces))
        if name == "retrieve":
            self._save(costly=False)
        return execution
