"""The one fold of a run's events. It keeps a few numbers for each case, and no case's content.

It also refuses a stream that no run could have written, so whatever it returns is well formed.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from math import isfinite, nan
from typing import Any

from msgspec import DecodeError, Struct

from oloproof_events.content import Content
from oloproof_events.errors import OloproofError, VerificationError
from oloproof_events.history import NO_HISTORY, History
from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.run import (
    BaselineAnswered,
    CacheMissed,
    CaseExecuted,
    CaseJudged,
    CaseListed,
    DependencySeen,
    GateDecided,
    HistoryCited,
    Measure,
    MediaListed,
    MetricComputed,
    ModelCalled,
    Origin,
    ReplayMissed,
    RuleDecided,
    RunEvent,
    RunSealed,
    RunStarted,
    ScoresTallied,
    SliceListed,
    StageExecuted,
    StoppedEarly,
    TrustCited,
    UserSimulated,
    Work,
)
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import (
    CallStatus,
    Completeness,
    Exclusion,
    RunStatus,
    StopCause,
    ValueKind,
)
from oloproof_projections.run.definitions import Definitions
from oloproof_projections.run.model_calls import ModelCalls
from oloproof_projections.run.slices import Slices
from oloproof_projections.run.spending import Spending

UNRUN, ANSWERED, ERRORED, TIMED_OUT = range(4)
UNJUDGED, PASSED, FAILED, SCORED, UNREADABLE = range(5)
EXCLUDED = 8
"""Verdict codes from here up are exclusions."""
EXCLUSION_CODES = {reason: EXCLUDED + at for at, reason in enumerate(Exclusion)}
_CALL_CODES = {CallStatus.OK: ANSWERED, CallStatus.ERROR: ERRORED, CallStatus.TIMEOUT: TIMED_OUT}
MAX_CELLS = 10**9


class Malformed(OloproofError):
    pass


class CacheCounts(Struct):
    execution_hits: int = 0
    execution_misses: int = 0
    judgment_hits: int = 0
    judgment_misses: int = 0
    retrieve_hits: int = 0
    retrieve_misses: int = 0
    generate_hits: int = 0
    generate_misses: int = 0
    succeeded_on_retry: int = 0
    """Calls that failed in an earlier run and answered in this one."""


class Verdicts:
    """What one evaluator said of each unit of work."""

    def __init__(self, kind: ValueKind, bounds: tuple[float, float] | None, units: int) -> None:
        self.kind, self.bounds = kind, bounds
        self.is_binary = kind is ValueKind.binary
        self.codes = bytearray(units)
        self.seqs = array("I", [0]) * units
        self.scores = array("d", [nan]) * (0 if kind is ValueKind.binary else units)
        self.positive = bytearray(units if kind is ValueKind.ranking else 0)
        self.scores_withheld = False
        self.served_models: set[str] = set()
        self.capped = 0
        self.orders: dict[int, tuple[int, int] | None] = {}
        """By unit, for a pairwise judge: what it preferred in each order, if it was asked."""


def declared_params(declaration: Any) -> dict[str, Any]:
    match declaration:
        case {"system": {"params": dict(params)}}:
            return params
    return {}


def stopping_order(ids: Sequence[str], seed: int) -> list[int]:
    """The seeded order of an early-stopping run. It does not depend on the dataset's order."""
    return sorted(range(len(ids)), key=lambda case: sha256(f"{seed}:{ids[case]}".encode()).digest())


class RunState:
    """A unit of work is one replicate of one case, numbered `case * replicates + replicate`."""

    started: RunStarted
    definitions: Definitions
    slices: Slices

    def __init__(self, run: str, *, index: bool = False) -> None:
        self.run = run
        self.length = 0
        self.head = b""
        self.declaration: dict[str, Any] = {}
        """The settings that it was made with; empty if they are withheld or erased."""
        self.ids: list[str] = []
        self.fingerprints = bytearray()
        self.groups = array("q")
        self.listed_at = array("I")
        self.media_at: dict[int, list[int]] = {}
        """By case, the events that hold the files which its row names."""
        self.calls = bytearray()
        self.executed_at = array("I")
        self.baseline_at: dict[int, int] = {}
        """In a preference run: by unit, the event that holds the baseline's answer."""
        self.measures: dict[Measure, array[float]] = {}
        self.verdicts: list[Verdicts] = []
        self.cache = CacheCounts()
        self.spending = Spending()
        self.model_calls = ModelCalls()
        self.misses: list[tuple[int, str | None]] = []
        self.dependencies_at: list[int] = []
        self.dependency_states: set[bytes] = set()
        self.file_states: set[bytes] = set()
        """Of the files that the system used."""
        self.cache_entries: list[bytes] | None = [] if index else None
        """If asked for: the key and sequence number of each result that a later run may reuse."""
        self.lacks_cases = self.lacks_results = False
        """Only in the fold of a pruned run's remains: whether some of either are gone."""
        self.has_artifacts = False
        self.copies = 0
        self.stopped_early = False
        self.tallies: dict[tuple[int, int | None], ScoresTallied] = {}
        self.trust: dict[str, Trust] = {}
        self.history = NO_HISTORY
        self.metrics: list[Metric] = []
        self.gate: Gate | None = None
        self.sealed: RunSealed | None = None
        self.executed = 0
        self.judgments_owed = 0
        self._decisions: list[Decision] = []
        self._excluded: list[tuple[int, int, int]] = []
        self._inapplicable: Counter[int] = Counter()
        self._working = False
        self._replicates = 1
        self._is_staged = False

    @property
    def status(self) -> RunStatus:
        return self.sealed.status if self.sealed else RunStatus.RUNNING

    @property
    def units(self) -> int:
        return self.started.cases * self._replicates

    @property
    def _owes_work(self) -> bool:
        finished = self.stopped_early or self.executed == self.units
        return not finished or self.judgments_owed > 0

    @property
    def refused(self) -> bool:
        """Its work was done when a mistake in its set-up showed, so its answers may be others'."""
        is_mistaken = self.sealed is not None and self.sealed.cause is StopCause.misconfigured
        return is_mistaken and self.started.checks > 1 and not self._owes_work

    @property
    def partial(self) -> bool:
        return self._owes_work or self.refused

    @property
    def completeness(self) -> Completeness:
        return Completeness.PARTIAL if self.partial or self.started.part else Completeness.COMPLETE

    @property
    def params(self) -> dict[str, Any]:
        """The system's parameters; empty if they are withheld or erased."""
        return declared_params(self.declaration)

    @property
    def origin(self) -> Origin:
        """The run whose outputs these are, which is another one if they were only judged again."""
        return self.started.rejudges or Origin(self.run, self.head)

    def fingerprint(self, case: int) -> bytes:
        return bytes(self.fingerprints[case * DIGEST_BYTES : (case + 1) * DIGEST_BYTES])

    @cached_property
    def case_numbers(self) -> dict[bytes, int]:
        """By fingerprint, which outlasts a change in how ids are generated."""
        return {self.fingerprint(case): case for case in range(len(self.ids))}

    def apply(self, events: Iterable[RunEvent], content: Content) -> None:
        try:
            for event in events:
                self.length += 1
                # `match` takes several times as long to tell these types apart.
                if type(event) is CaseJudged and self._working:
                    self._judged(event, content)
                elif type(event) is CaseExecuted and self._working:
                    self._executed(event)
                elif type(event) is CaseListed and self.length > 1 and not self.calls:
                    self._listed(event)
                elif type(event) is StageExecuted and self._working:
                    self._unit(event)
                    self._count_stage(event.stage, hit=event.source is not None)
                    self._index(event)
                elif type(event) is ModelCalled and self._working:
                    self._model_called(event)
                else:
                    self._other(event, content)
        except IndexError:
            problem = "it names a case, an evaluator or a slice that the run does not have"
            raise VerificationError(self.run, self.length, problem) from None
        except (Malformed, DecodeError, RecursionError) as error:
            raise VerificationError(self.run, self.length, str(error)) from None

    def _other(self, event: RunEvent, content: Content) -> None:
        if self.sealed:
            raise Malformed("it follows the seal")
        if (self.length == 1) != isinstance(event, RunStarted):
            raise Malformed("a run starts once, with its first event")
        match event:
            case RunStarted():
                self._start(event)
                declared = content.value(event.declaration)
                self.declaration = declared if isinstance(declared, dict) else {}
            case SliceListed() if self._working or not self.calls:
                self.slices.add(event, content.value(event.value))
            case MediaListed() if self._working:
                self._media_listed(event)
            case DependencySeen():
                self.dependencies_at.append(self.length)
                if event.state and event.reach != "judgment":
                    self.dependency_states.add(event.state)
                if event.kind == "file" and event.state and event.reach != "judgment":
                    self.file_states.add(event.state)
            case UserSimulated() if self._working:
                self._user_simulated(event)
            case BaselineAnswered() if self._working and self.started.against:
                unit = self._unit(event)
                if self.calls[unit] != ANSWERED or unit in self.baseline_at:
                    raise Malformed("no answer of the baseline is owed on this case")
                self.baseline_at[unit] = self.length
            case ModelCalled() if self.calls and event.case is None:
                self._model_called(event)
            case (
                CaseListed()
                | MediaListed()
                | SliceListed()
                | ModelCalled()
                | UserSimulated()
                | StageExecuted()
                | CaseExecuted()
                | BaselineAnswered()
                | CaseJudged()
            ):
                raise Malformed("it is out of place: the suite comes first, and the results last")
            case _ if not self.calls:
                raise Malformed("the suite is not fully listed")
            case _:
                self._working = False
                self._result(event, content)

    def _result(self, event: RunEvent, content: Content) -> None:
        match event:
            case StoppedEarly():
                self._stop(event.cases)
            case ScoresTallied():
                self.tallies[event.evaluator, event.slice] = event
            case CacheMissed():
                self.misses.append((event.count, content.value(event.reason)))
            case ReplayMissed():
                hosts = content.value(event.hosts)
                self.model_calls.counts.could_replay = event.count
                self.model_calls.uncovered_hosts = (
                    list(map(str, hosts)) if isinstance(hosts, list) else []
                )
            case TrustCited():
                self.trust = event.trust
            case HistoryCited():
                self.history = event.history
            case MetricComputed():
                self.metrics.append(event.result)
            case RuleDecided():
                self._decisions.append(event.decision)
            case GateDecided():
                self.gate = Gate(
                    release_action=event.release_action,
                    exit_code=event.exit_code,
                    decisions=tuple(self._decisions),
                    reasons=event.reasons,
                )
            case RunSealed():
                decided = RunStatus.DECIDED_EARLY if self.stopped_early else RunStatus.DECIDED
                stopped = event.status in (RunStatus.CANCELLED, RunStatus.RUN_ERROR)
                if not stopped and (self.partial or event.status is not decided):
                    raise Malformed(f"the run's work does not bear out the status {event.status}")
                self.sealed = event

    def _start(self, event: RunStarted) -> None:
        if event.run != self.run:
            raise Malformed(f"it starts another run, {event.run}")
        if event.cases * event.replicates * len(event.evaluators) > MAX_CELLS:
            raise Malformed(f"it plans more than {MAX_CELLS:,} judgments")
        if (event.diagnoses or event.gold) and not (event.diagnoses and event.part and event.aside):
            raise Malformed("answers from given passages are a diagnosis, and so a part")
        self.started, self.copies = event, event.copies
        if event.variant:  # a killed run never cites its history
            self.history = History(variants=event.variant.of)
        self.definitions = Definitions(event.evaluators, event.metrics)
        if problem := self.definitions.problem(event.policy):
            raise Malformed(problem)
        self.slices = Slices(event.slices)
        self._replicates, self._is_staged = event.replicates, event.system.is_staged

    def _listed(self, event: CaseListed) -> None:
        case = len(self.ids)
        self.ids.append(event.id)
        self.fingerprints += event.fingerprint
        self.listed_at.append(self.length)
        if event.group is not None:
            self.groups.append(event.group)
        if event.slices:
            self.slices.join(case, event.slices)
        for evaluator, reason in event.excluded:
            self._excluded.append((case, evaluator, EXCLUSION_CODES[reason]))
        if case + 1 == self.started.cases:
            self.end_listing()

    def _media_listed(self, event: MediaListed) -> None:
        for case in event.cases:
            if case >= len(self.ids):
                raise Malformed("it names a case that the run does not have")
            self.media_at.setdefault(case, []).append(self.length)
        self._index(event)

    def end_listing(self) -> None:
        """Lay out the columns for the cases listed so far."""
        cases, width = len(self.ids), self._replicates
        if len(set(self.ids)) != cases:
            raise Malformed("two cases share an id")
        if len(self.groups) not in (0, cases) or len(self.fingerprints) != cases * DIGEST_BYTES:
            raise Malformed("some cases lack a group or a fingerprint")
        self.calls = bytearray(cases * width)
        self.executed_at = array("I", [0]) * len(self.calls)
        self._latency = self._measure("latency_ms")
        self.verdicts = [
            Verdicts(e.kind, e.range, len(self.calls)) for e in self.started.evaluators
        ]
        for case, evaluator, code in self._excluded:
            codes = self.verdicts[evaluator].codes
            self._inapplicable[case] += not codes[case * width]
            codes[case * width : (case + 1) * width] = bytes([code]) * width
        self._excluded.clear()
        self._working = True

    def _measure(self, name: Measure) -> "array[float]":
        if name not in self.measures:
            self.measures[name] = array("d", [nan]) * len(self.calls)
        return self.measures[name]

    def _unit(self, event: Work | ModelCalled | BaselineAnswered) -> int:
        assert event.case is not None
        if event.replicate >= self._replicates:
            raise Malformed("it names a replicate that the run does not have")
        return event.case * self._replicates + event.replicate

    def _index(self, event: Work | ModelCalled | MediaListed) -> None:
        if self.cache_entries is not None and event.key and not event.source:
            self.cache_entries.append(event.key + self.length.to_bytes(4))

    def _count_stage(self, stage: str, *, hit: bool) -> None:
        name = f"{stage}_{'hits' if hit else 'misses'}"
        setattr(self.cache, name, getattr(self.cache, name) + 1)

    def _model_called(self, event: ModelCalled) -> None:
        unit = None if event.case is None else self._unit(event)
        if unit is not None and self.calls[unit]:
            raise Malformed("the case already has its result")
        self.model_calls.add(event, unit, self.length)
        if not event.source:
            self.spending.add_model_call(event)
            self._index(event)

    def _user_simulated(self, event: UserSimulated) -> None:
        if self.calls[self._unit(event)]:
            raise Malformed("the case already has its result")
        self._index(event)
        for use in () if event.source else event.models:
            self.spending.add_simulated_user(use)

    def _executed(self, event: CaseExecuted) -> None:
        unit = self._unit(event) if event.replicate else event.case * self._replicates
        if self.calls[unit]:
            raise Malformed("the case already has a result")
        code = self.calls[unit] = _CALL_CODES[event.status]
        self.executed_at[unit] = self.length
        self.executed += 1
        if event.source:
            self.cache.execution_hits += 1
            if self._is_staged and code == ANSWERED:
                self._count_stage("retrieve", hit=True)
                self._count_stage("generate", hit=True)
        else:
            self.cache.execution_misses += 1
            self._index(event)
            if spent := event.spent or event.usage:
                self.spending.add_system(spent)
        if code != ANSWERED:
            return
        self.judgments_owed += len(self.verdicts) - self._inapplicable.get(event.case, 0)
        if event.latency_ms is not None:
            self._latency[unit] = event.latency_ms
        if event.first_token_ms is not None:
            self._measure("first_token_ms")[unit] = event.first_token_ms
        if event.retried:
            self.cache.succeeded_on_retry += 1
        if event.slices and not event.replicate:
            self.slices.join(event.case, event.slices)
        if event.usage or event.artifacts:
            self.has_artifacts |= event.artifacts is not None
            usage = event.usage
            values: dict[Measure, float | None] = {
                "input_tokens": usage.input_tokens if usage else None,
                "output_tokens": usage.output_tokens if usage else None,
                "cost_usd": usage.cost_usd if usage else None,
                "agent_steps": event.agent_steps,
                "agent_tool_calls": event.agent_tool_calls,
            }
            for name, value in values.items():
                if value is not None:
                    self._measure(name)[unit] = value

    def _judged(self, event: CaseJudged, content: Content) -> None:
        unit = self._unit(event) if event.replicate else event.case * self._replicates
        column = self.verdicts[event.evaluator]
        if column.codes[unit] or self.calls[unit] != ANSWERED:
            raise Malformed("no judgment is owed on this case")
        if event.passed is not None and column.is_binary:
            column.codes[unit] = PASSED if event.passed else FAILED
        else:
            column.codes[unit] = self._valued(event, column, unit, content)
            if column.codes[unit] == SCORED and self.started.evaluators[event.evaluator].scale:
                self._graded(event, unit)
        column.seqs[unit] = self.length
        self.judgments_owed -= 1
        if event.source:
            self.cache.judgment_hits += 1
        else:
            self.cache.judgment_misses += 1
            if event.key and not event.error:
                self._index(event)
        for use in event.models:
            if use.served_model is not None and not event.error:
                column.served_models.add(use.served_model)
            if not event.source:
                self.spending.add_judge(event.evaluator, use)

    def _graded(self, event: CaseJudged, unit: int) -> None:
        if event.score is None or not event.score.is_integer():
            raise Malformed("a grade is a whole number")
        if self.started.evaluators[event.evaluator].is_pairwise:
            first, second = event.orders or (0, 0)
            if unit not in self.baseline_at or event.score != first * (first == second):
                raise Malformed("the preference does not follow from the two orders of a pair")
            self.verdicts[event.evaluator].orders[unit] = event.orders

    @staticmethod
    def _valued(event: CaseJudged, column: Verdicts, unit: int, content: Content) -> int:
        if event.error:
            return UNREADABLE
        if event.excluded and event.excluded is not Exclusion.stopped_early:
            return EXCLUSION_CODES[event.excluded]
        if event.score is not None and column.kind is ValueKind.score:
            if column.bounds and not column.bounds[0] <= event.score <= column.bounds[1]:
                raise Malformed("the score is outside the evaluator's range")
            column.scores[unit] = event.score
            column.capped += event.capped
        elif event.ranked and event.truth and column.kind is ValueKind.ranking:
            score, truth = content.value(event.ranked), content.value(event.truth)
            if isinstance(score, float) and isfinite(score) and isinstance(truth, bool):
                column.scores[unit], column.positive[unit] = score, truth
            else:
                column.scores_withheld = True
        else:
            raise Malformed("the verdict is not of the evaluator's kind")
        return SCORED

    def _stop(self, cases: int) -> None:
        rule = self.started.stopping
        if rule is None or self._replicates > 1:
            raise Malformed("the run was not started with early stopping")
        order = stopping_order(self.ids, rule.seed)[:cases]
        if self.executed != cases or not all(self.calls[case] for case in order):
            raise Malformed("the cases that ran are not the first of the seeded order")
        self.stopped_early = True
