"""One unit of work, a replicate of a case: execute it or reuse it, judge it, and save both."""

import threading
from collections.abc import Callable
from functools import partial
from sys import intern
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, json, structs

from oloproof.cache.lookup import Cache, Hit
from oloproof.cache.policy import MISSES, UNSEEN, Miss, Reuse, Use, reuse_of
from oloproof.calls.steps import EARLIER_FAILURE, CallTimeout, Failure, Steps, keeps_quick_answers
from oloproof.datasets.media import MediaLibrary
from oloproof.datasets.spool import decode_case
from oloproof.engine.budget import Meter
from oloproof.engine.failures import FailureWatch
from oloproof.engine.media import RunMedia
from oloproof.engine.setup.slicing import SliceNumbers
from oloproof.engine.setup.suite import Suite
from oloproof.engine.verdicts.baseline_answers import BaselineAnswers
from oloproof.engine.verdicts.held import HeldVerdict, HeldVerdicts
from oloproof.engine.workers.outbox import Outbox
from oloproof.evaluators.base import (
    FAILED,
    PASSED,
    CallingEvaluator,
    ExecutedCase,
    Unreadable,
    Verdict,
)
from oloproof.store.results import executed, judged, restored, staged
from oloproof.systems.attempts import failed
from oloproof.systems.base import NO_USAGE, Execution, System
from oloproof_events.case import UNRECORDED, Case, is_unrecorded
from oloproof_events.content import FreshContent, Piece
from oloproof_events.keys import ProjectKey
from oloproof_events.run import (
    CHECKS,
    BaselineAnswered,
    CaseExecuted,
    CaseJudged,
    EvaluatorInfo,
    RunEvent,
    Stage,
    StageExecuted,
    UserSimulated,
)
from oloproof_events.vocabulary import CallStatus, Exclusion
from oloproof_projections.run.spending import NOTHING_SPENT

if TYPE_CHECKING:
    from oloproof.capture.tape import TapeSetup
    from oloproof.engine.model_calls.log import CallLog
    from oloproof.engine.simulated_user import UserSimulator

Called = TypeVar("Called", CaseExecuted, StageExecuted)
Reused = TypeVar("Reused", CaseExecuted, StageExecuted, CaseJudged, UserSimulated)

COSTLY_MS = 2.0
"""A call this slow is worth waiting for the disk."""
_STANDS = (
    " in an earlier run. It has now answered in less, so raising the limit was not what helped and "
    "the time-out stands; --no-cache draws every case afresh"
)
_MASKED = Verdict(
    error=Failure(
        "MaskedOutput", "the stored output has a credential masked; --no-cache judges it afresh"
    )
)
_UNRECORDED = json.encode(UNRECORDED)


def _without_input() -> Steps[Execution]:
    yield from ()
    failure = Failure(
        "NoInput", "the request that this case stands for left no record of its input"
    )
    return Execution(status=CallStatus.ERROR, error=failure, timed=False)


def _fell_back(execution: Execution) -> bool:
    """Whether the app answered without a model that was away. Such an output is not reused."""
    return execution.tape is not None and not execution.error and execution.tape.met_outage


class OpenEvaluator(Struct, frozen=True):
    """An evaluator that makes calls, made ready for a run."""

    number: int
    evaluator: CallingEvaluator
    info: EvaluatorInfo
    call: Callable[[ExecutedCase], Steps[Verdict]]


class TaskContext(Struct, kw_only=True):
    """What the tasks of one run share."""

    system: System
    suite: Suite
    media: RunMedia
    checks: list[tuple[int, Callable[[ExecutedCase], Verdict], EvaluatorInfo]]
    callers: list[OpenEvaluator]
    slices: SliceNumbers
    outbox: Outbox
    meter: Meter
    key: ProjectKey
    cache: Cache | None
    """None when the cache is not to be read."""
    seats: threading.Semaphore | None
    """Limits the system's calls, where there are more workers than it allows."""
    held: HeldVerdicts
    replicates: int
    call_log: "Callable[[], CallLog]"
    """Made when it is first needed, since most of recording is never loaded otherwise."""
    failures: FailureWatch
    shared_verdict: Callable[[bytes], Hit | None] | None = None
    """What a judge has said, under this key, in the run of another variant."""
    misses: list[Miss] = []
    misfits: list[tuple[int, str]] = []
    """For each verdict that failed for its shape: the evaluator's number, and the cause."""
    baseline: BaselineAnswers | None = None
    """Set in a preference run."""
    simulator: "UserSimulator | None" = None


class CaseTask(Struct, gc=False):
    context: TaskContext
    case: int
    replicate: int
    row: bytes
    excluded: tuple[tuple[int, Exclusion], ...]
    key: bytes | None
    stored: Hit | Miss
    """What the cache, or the run being resumed, has for it."""
    resumed: bool = False
    verdicts: dict[str, Hit] | None = None
    """By evaluator version, the verdicts that come with `stored` and need not be made again."""
    events: list[RunEvent] = []
    pieces: list[Piece] = []
    model_calls: int = 0
    user_was_away: bool = False
    """An outage of the simulated user cut the conversation short."""
    turn: int = 0
    history: bytes | None = None
    """Within a turn of a conversation: the messages so far, which are then the input."""

    @property
    def media(self) -> MediaLibrary | None:
        suite = self.context.suite
        return suite.media if self.case in suite.files else None

    @property
    def case_id(self) -> str:
        return self.context.suite.ids[self.case]

    def input(self) -> Any:
        return json.decode(self.history) if self.history else decode_case(self.row).input

    def recorded_case(self) -> Case:
        return decode_case(self.row)

    def tape_setup(self, stage: Stage | None) -> "TapeSetup":
        context = self.context
        given = context.suite.input_digest(self.case) + f"{self.replicate} {stage}".encode()
        given += b" turn %d" % self.turn if self.turn else b""
        return context.call_log().tape_setup(context.key.digest(b"model calls " + given))

    def _metered(self, stage: Stage | None, steps: Steps[Execution]) -> Steps[Execution]:
        """Call the system, record its model calls, and count what it spent against the budget."""
        context, meter, waived = self.context, self.context.meter, False
        if meter.counts_calls and context.cache and context.system.replay != "never":
            setup = self.tape_setup(stage)
            waived = bool(setup.recorded_keys(setup.slot)) and meter.waive_call()
        execution = yield from steps
        tape = execution.tape
        if meter.counts_calls:
            meter.recount(waived - (execution.attempts if tape and tape.calls else 0))
        if tape:
            first = self.case * context.replicates + self.replicate, self.model_calls
            place: dict[str, Any] = {"case": self.case, "replicate": self.replicate, "stage": stage}
            context.call_log().write(execution, tape, first, **place)
            self.model_calls += len(tape.calls)
        if (spent := execution.spent or execution.usage) is not NO_USAGE:
            meter.spend(spent)
        return execution

    def _execute(self) -> Steps[Execution]:
        system = self.context.system
        if (
            self.row.find(_UNRECORDED) >= 0
            and not system.reads_outputs
            and is_unrecorded(self.input())
        ):
            return _without_input()
        if self.case in self.context.suite.conversations:
            from oloproof.engine.conversation import play

            hit = self.stored if isinstance(self.stored, Hit) else None
            stopped = (
                hit and isinstance(hit.event, CaseExecuted) and restored(hit.event, hit.content)
            )
            return play(self, stopped or None)
        return system.execute(self) if system.stages else self._metered(None, system.execute(self))

    def take_turn(self, turn: int, messages: list[Any]) -> Steps[Execution]:
        self.turn, self.history = turn, json.encode(messages)
        execution = yield from self._metered(None, self.context.system.execute(self))
        if _fell_back(execution):
            self.key = None
        return execution

    def save(self, *, costly: bool) -> None:
        if self.events:
            self.context.outbox.put((self.events, self.pieces), costly=costly)
            self.events, self.pieces = [], []

    def run(self) -> Steps[None]:
        context, stored = self.context, self.stored
        reuse = earlier = None
        if isinstance(stored, Hit):
            assert isinstance(stored.event, CaseExecuted)
            earlier = stored.event
            reuse = (
                Reuse.repeat if self.resumed else reuse_of(stored.event, context.system.timeout_s)
            )
            if reuse is Reuse.repeat:
                case = self._repeat(stored, stored.event)
                if case and context.baseline:
                    case = self._paired(case, context.baseline)
                if case and context.callers:
                    yield from self._consult(case, case)
                return self.save(costly=False)
            stored = MISSES[reuse]
        if stored.failure_stands:
            execution, self.key = Execution(status=CallStatus.ERROR, error=EARLIER_FAILURE), None
        elif reuse is Reuse.time_out and not context.system.stages:
            execution = self._timed_out()
        elif context.seats:
            with context.seats:
                execution = yield from self._execute()
        else:
            execution = yield from self._execute()
        if earlier and reuse is Reuse.retry_timeout and not context.system.stages:
            execution = self._unless_lucky(execution, earlier)
        context.misses.append(stored)
        if _fell_back(execution):
            self.key = None
        event = executed(self.case, self.replicate, execution, self.key, self.pieces)
        if stored.retries or execution.error:
            event = structs.replace(self._with_cause(event, execution), retried=stored.retries)
        if self.user_was_away:
            event = structs.replace(event, outage=True)
        case = self._check(event, execution)
        for_judges = case
        if case and event.masked and context.callers:
            safe = restored(event, FreshContent(self.pieces))
            for_judges = structs.replace(case, execution=safe, output=safe.output)
        self.save(costly=execution.latency_ms >= COSTLY_MS)
        if case and for_judges and context.callers:
            yield from self._consult(case, for_judges)
            self.save(costly=False)

    def _timed_out(self) -> Execution:
        """It gets no key, so that the stored answer is found again if the limit is raised."""
        self.key, timeout_s = None, self.context.system.timeout_s
        return failed(CallTimeout(timeout_s), timeout_s * 1000)

    def _unless_lucky(
        self, execution: Execution, timed_out: CaseExecuted | StageExecuted
    ) -> Execution:
        """A lucky answer is dropped and gets no key, so that the time-out is found again."""
        limit_s, of_case = timed_out.timeout_s or 0, getattr(self.stored, "event", None)
        retried = isinstance(of_case, CaseExecuted) and of_case.retried
        if (
            execution.error
            or execution.latency_ms >= limit_s * 1000
            or keeps_quick_answers(limit_s, self.context.system.timeout_s, retried=retried)
        ):
            return execution
        self.key = None
        stands = failed(CallTimeout(limit_s, _STANDS), limit_s * 1000, execution.attempts)
        stands.usage, stands.spent = execution.usage, execution.spent
        return stands

    def _with_cause(self, event: Called, execution: Execution) -> Called:
        """What decides whether a later run may try a failed call again."""
        timed_out = execution.status is CallStatus.TIMEOUT
        return structs.replace(
            event,
            outage=bool(execution.error and execution.error.outage),
            timeout_s=self.context.system.timeout_s if timed_out else None,
        )

    def reuse(self, hit: Hit, event: Reused, **changes: Any) -> Reused:
        """The stored event, as this task's. A cache hit names its content and does not copy it."""
        if self.resumed:
            self.pieces += hit.pieces
        return structs.replace(
            event, case=self.case, replicate=self.replicate, source=hit.source, **changes
        )

    def _repeat(self, hit: Hit, stored: CaseExecuted) -> ExecutedCase | None:
        context = self.context
        if stored.masked and not self.resumed and context.cache:
            self.verdicts = context.cache.verdicts(hit, context.suite.fingerprint(self.case))
        event = self.reuse(hit, stored, slices=())
        return self._check(event, restored(event, hit.content))

    def _paired(self, case: ExecutedCase, baseline: BaselineAnswers) -> ExecutedCase | None:
        """The case with the baseline's answer. If there is none, its verdicts are added here."""
        hit = baseline.of(self.context.suite.fingerprint(self.case), self.replicate)
        if isinstance(hit, Verdict):
            for caller in self.context.callers:
                self._add_verdict(caller.number, caller.info, hit)
            return None
        answer = hit.event
        assert isinstance(answer, CaseExecuted)
        self.pieces += hit.pieces
        self.events.append(
            BaselineAnswered(
                case=self.case,
                replicate=self.replicate,
                output=answer.output,
                artifacts=answer.artifacts,
                span_names=answer.span_names,
            )
        )
        return structs.replace(case, baseline=restored(answer, hit.content))

    def _reuse_verdict(self, evaluator: int, hit: Hit | Miss | None) -> bool:
        if not (isinstance(hit, Hit) and isinstance(hit.event, CaseJudged)):
            return False
        if hit.event.ranked and not self.resumed:  # the fold reads these
            self.pieces += hit.pieces
        self.events.append(self.reuse(hit, hit.event, evaluator=evaluator))
        return True

    def _add_verdict(
        self, evaluator: int, info: EvaluatorInfo, verdict: Verdict, key: bytes | None = None
    ) -> None:
        if verdict.misfit:
            self.context.misfits.append((evaluator, intern(verdict.explanation)))
        self.events.append(
            judged(self.case, evaluator, self.replicate, verdict, info.kind, self.pieces, key)
        )

    def _check(self, event: CaseExecuted, execution: Execution) -> ExecutedCase | None:
        """Add the execution and the deterministic verdicts on it. A failed call has none."""
        context, events = self.context, self.events
        if execution.error:
            context.failures.failed(execution.error, fresh=event.source is None)
            events.append(event)
            return None
        context.failures.all_alike = False
        row = decode_case(self.row)
        case = ExecutedCase(row, execution, execution.output, row.expected)
        if self.case in context.suite.files:
            case.read_file, case.media = context.media.of_case(self.case), context.suite.media
        if context.slices.by_case:
            event = structs.replace(event, slices=context.slices.of(case, context.outbox.post))
        events.append(event)
        skipped = dict(self.excluded) if self.excluded else ()
        for number, verdict_on, info in context.checks:
            if number in skipped:
                continue
            if execution.masked:  # the mask would hide a leak from the check that looks for one
                if not self._reuse_verdict(number, (self.verdicts or {}).get(info.version)):
                    self._add_verdict(number, info, _MASKED)
                continue
            verdict = verdict_on(case)
            if verdict is PASSED or verdict is FAILED:
                events.append(CaseJudged(self.case, number, self.replicate, verdict is PASSED))
            else:
                self._add_verdict(number, info, verdict)
        return case

    def _consult(self, case: ExecutedCase, for_judges: ExecutedCase) -> Steps[None]:
        """The evaluators that make calls. A paid verdict is saved before the next is asked for."""
        context, skipped = self.context, dict(self.excluded)
        for caller in context.callers:
            number, evaluator, info = caller.number, caller.evaluator, caller.info
            if number in skipped:
                continue
            if self.verdicts and self._reuse_verdict(number, self.verdicts.get(info.version)):
                continue
            if case.execution.masked and not info.judge:
                self._add_verdict(number, info, _MASKED)
                continue
            shown, key = for_judges if info.judge else case, None
            if evaluator.turn or self.case in context.suite.conversations:
                try:
                    [shown] = evaluator.turns_judged(shown)
                except Unreadable as error:
                    self._add_verdict(number, info, Verdict(error=Failure.of(error)))
                    continue
            if evaluator.reuses_verdicts:
                read = json.encode([info.version, self.replicate, evaluator.read(shown)])
                key = context.key.digest(read)
                use = Use.model_verdict if evaluator.models else Use.custom_verdict
                hit = context.cache.find(key, use) if context.cache else None
                if isinstance(hit, Hit) and self._take_cached(caller, shown, key, hit):
                    continue
                shared = context.shared_verdict if evaluator.models else None
                if shared and self._reuse_verdict(number, shared(key)):
                    continue
            yield from self._ask(caller, shown, key)

    def _take_cached(self, caller: OpenEvaluator, case: ExecutedCase, key: bytes, hit: Hit) -> bool:
        held, number, event = self.context.held, caller.number, hit.event
        if not isinstance(event, CaseJudged) or (event.models and held.is_stale(number, event)):
            return False
        if not event.models or self.resumed or not held.should_hold(number, event):
            return self._reuse_verdict(number, hit)
        # A task of its own, since several verdicts on this case may be made again at once.
        again = partial(
            structs.replace(self, stored=UNSEEN, events=[], pieces=[])._ask, caller, case, key
        )
        event = self.reuse(hit, event, evaluator=number)
        size = len(self.row) + len(case.execution.data)
        held.hold(HeldVerdict(self.case, self.replicate, event, again), size)
        return True

    def _ask(self, caller: OpenEvaluator, case: ExecutedCase, key: bytes | None) -> Steps[None]:
        context = self.context
        verdict = yield from caller.call(case)
        context.held.note_live(caller.number, verdict.models)
        for spent in verdict.models:
            if spent.usage:
                context.meter.spend(spent.usage, caller.evaluator.models[spent.stage])
        self._add_verdict(caller.number, caller.info, verdict, key)
        if caller.info.judge or caller.evaluator.models:
            self.save(costly=True)

    def stage(
        self, name: Stage, depends_on: object, run: Callable[[], Steps[Execution]]
    ) -> Steps[Execution]:
        context = self.context
        given = json.encode([CHECKS, name, context.suite.input_digest(self.case), depends_on])
        key = self.key and context.key.digest(given)
        use = Use.retrieve if name == "retrieve" else Use.generate
        stored = context.cache.find(key, use) if key and context.cache else UNSEEN
        timed_out = None
        if isinstance(stored, Miss):
            if stored.failure_stands:
                return Execution(status=CallStatus.ERROR, error=EARLIER_FAILURE)
        elif isinstance(stored.event, StageExecuted):
            match reuse_of(stored.event, context.system.timeout_s):
                case Reuse.repeat:
                    self.events.append(self.reuse(stored, stored.event))
                    execution = restored(stored.event, stored.content)
                    execution.spent = NOTHING_SPENT if stored.event.usage else None
                    return execution
                case Reuse.time_out:
                    return self._timed_out()
                case Reuse.retry_timeout:
                    timed_out = stored.event
        execution = yield from self._metered(name, run())
        if timed_out:
            execution = self._unless_lucky(execution, timed_out)
            key = self.key and key
        if _fell_back(execution):
            key = self.key = None
        event = staged(self.case, self.replicate, name, execution, key, self.pieces)
        if name == "retrieve" and event.masked:  # generation must get the true passages
            event = structs.replace(event, key=None)
        self.events.append(self._with_cause(event, execution) if execution.error else event)
        if name == "retrieve":
            self.save(costly=False)
        return execution
