"""What an evaluator is, what it reads and what it says."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from math import inf, isfinite
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta, Struct, json, structs, to_builtins

from oloproof.calls.steps import Failure, Steps
from oloproof.datasets.media import FileBytes, MediaLibrary
from oloproof.errors import ConfigError, OloproofError
from oloproof.evaluators.versions.settings import counted_settings
from oloproof.network.access import LOCAL, Network
from oloproof.network.ramp import Concurrency
from oloproof.settings.section import Section
from oloproof.systems.artifacts import TYPED
from oloproof.systems.base import Execution
from oloproof.values.json import NotJson, shown, to_json
from oloproof_events.case import Case, is_conversation_input
from oloproof_events.run import ModelUse, OnError, Side
from oloproof_events.trust import Scale
from oloproof_events.vocabulary import Exclusion, ValueKind
from oloproof_projections.run.conversation import (
    CONVERSATION,
    Conversation,
    conversation_of,
)

_ROUNDING = 1e-6
"""How far past its range a score may lie, relative to its size: a few steps of a float32."""
_JUDGE_READS = (
    "a judge reads turns through `reads`: [conversation] for all, or [conversation.2] for one."
)


class ExecutedCase(Struct, gc=False):
    """A row, and what a successful call made of it."""

    scenario: Case
    execution: Execution
    output: Any
    expected: Any
    baseline: Execution | None = None
    """For a pairwise judge: the answer that this one is held against."""
    read_file: FileBytes | None = None
    """Set, with `media`, if the row names any file."""
    media: MediaLibrary | None = None

    def turns(self) -> list["ExecutedCase"]:
        """Each has its own reply as the output, and its own artifacts. An ordinary case is one."""
        if not is_conversation_input(self.scenario.input):
            return [self]
        recorded, turns = self.execution.artifacts, []
        conversation = whole_conversation(recorded)
        for turn, own in zip(
            conversation.turns, conversation.artifacts_by_turn(recorded), strict=True
        ):
            execution = structs.replace(
                self.execution,
                output=turn.reply,
                data=json.encode(turn.reply),
                artifacts=own | {CONVERSATION: recorded[CONVERSATION]},
            )
            turns.append(structs.replace(self, execution=execution, output=turn.reply))
        return turns

    def artifacts(self, kind: str) -> list[Any]:
        """The payloads of one kind, in the order recorded. The version may be left off."""
        artifacts = self.execution.artifacts
        if kind in TYPED:  # which has no other version or spelling
            return artifacts.get(kind, [])[:]
        name = kind.partition("/")[0]
        return [
            payload
            for recorded, payloads in artifacts.items()
            if recorded.partition("/")[0] == name
            for payload in payloads
        ]


class Verdict(Struct, frozen=True, kw_only=True, gc=False):
    """Exactly one of `passed`, `score`, `excluded` and `error` is set."""

    passed: bool | None = None
    score: float | None = None
    truth: bool | None = None
    """Beside a score that is to be ranked: whether the case is of the positive class."""
    excluded: Exclusion | None = None
    error: Failure | None = None
    explanation: Any = None
    """Text, or any JSON, that says why. It is stored as a judge's rationale."""
    probability: float | None = None
    capped: bool = False
    misfit: bool = False
    """Whether it failed for its shape, which the explanation says how to allow for."""
    models: tuple[ModelUse, ...] = ()
    orders: tuple[Side, Side] | None = None
    """A pairwise judge's preference with the candidate shown first, and with it shown second."""


PASSED, FAILED = Verdict(passed=True), Verdict(passed=False)


class Unreadable(OloproofError):
    """The case does not hold what the evaluator needs, so it is missing."""


def whole_conversation(artifacts: Mapping[str, list[Any]]) -> Conversation:
    """One that the simulated user broke off says nothing of the system, so it is `Unreadable`."""
    if not (conversation := conversation_of(artifacts)):
        raise Unreadable("the case has no conversation")
    if conversation.is_cut_short or not conversation.turns:
        turn = len(conversation.turns) + 1
        raise Unreadable(f"the simulated user failed in turn {turn}: {conversation.error}")
    return conversation


class PredictiveSettings(Section, frozen=True, kw_only=True):
    """The `predictive:` block: defaults for the predictive evaluators, and the tables to show."""

    label_field: str | None = "label"
    score_field: str | None = "score"
    expected_field: str | None = "label"
    positive: Any = True
    calibration_bins: Annotated[int, Meta(ge=1, le=1000)] = 10
    thresholds: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = ()
    average: Literal["macro", "micro"] | None = None

    def __post_init__(self) -> None:
        if list(self.thresholds) != sorted(set(self.thresholds)):
            raise ConfigError("`thresholds` must be strictly ascending.", "thresholds")


class Setup(Struct, frozen=True):
    """What an evaluator's settings may refer to."""

    root: Path
    predictive: PredictiveSettings | None = None


class Evaluator(
    Struct, frozen=True, kw_only=True, dict=True, tag_field="type", forbid_unknown_fields=True
):
    """Its fields are its YAML, its SDK arguments, its JSON Schema and its identity."""

    criterion: str = ""
    on_execution_error: OnError = "missing"
    turn: Annotated[int, Meta(ge=1)] | Literal["last", "every", "any"] | None = None
    """Which replies of a conversation it judges."""

    KIND: ClassVar[ValueKind] = ValueKind.binary
    REVISION: ClassVar[int] = 1
    """Raise it whenever the same settings would give another verdict or exclusion."""
    OUTSIDE_IDENTITY: ClassVar[frozenset[str]] = frozenset({"on_execution_error"})

    @property
    def yaml_type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def type_name(self) -> str:
        """The type that a run records. A subclass or a plug-in cannot pass for a built-in."""
        return self.yaml_type if self._built_in else f"python:{self.yaml_type}"

    @cached_property
    def _built_in(self) -> bool:
        return is_built_in(type(self))

    @cached_property
    def _class_code(self) -> str:
        from oloproof.evaluators.versions.code import code_digest

        return code_digest(type(self))

    @property
    def expected_paths(self) -> tuple[str, ...]:
        """The paths that it reads inside `expected`. A row that misspells one is refused."""
        return ()

    @property
    def default_criterion(self) -> str | None:
        return None

    @property
    def value_kind(self) -> ValueKind:
        return self.KIND

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The bounds of a score, without which its mean has no interval."""
        return (self.grading.low, self.grading.high) if self.grading else None

    @property
    def grading(self) -> Scale | None:
        """The scale of a judge whose score is a grade that people can give too."""
        return None

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        """The kinds that the system must declare."""
        return ()

    @property
    def needs_validation(self) -> bool:
        return False

    @property
    def also_shown(self) -> tuple[str, ...]:
        """The parts of a case that a judge's `reads` adds to what its type shows it."""
        return ()

    @property
    def asks_about_unseen_steps(self) -> bool:
        """Whether a judge's wording is about an agent's steps, with no `reads` to settle it."""
        return False

    @property
    def may_time_out(self) -> bool:
        """Whether a case may be missing only because this machine was slow."""
        return False

    def resolved(self, setup: Setup) -> Self:
        """The same evaluator with its defaults filled in and its files read, ready to judge."""
        criterion = self.criterion or self.default_criterion
        if not criterion:
            raise ConfigError(f"this {self.yaml_type} evaluator needs a `criterion` to name it.")
        if self.turn and self.needs_validation:
            raise ConfigError(_JUDGE_READS, "turn")
        is_quick = self.value_kind is ValueKind.binary and not isinstance(self, CallingEvaluator)
        if self.turn in ("every", "any") and not is_quick:
            raise ConfigError(
                f"`turn: {self.turn}` is for a built-in check that passes or fails. Give a "
                "number, or `last`.",
                "turn",
            )
        return structs.replace(self, criterion=criterion)

    def declaration(self) -> dict[str, Any]:
        """The resolved settings as plain JSON, with no secret in them."""
        declared: dict[str, Any] = to_builtins(self)
        return declared

    def identity(self) -> dict[str, Any]:
        """All that its verdicts depend on. Its version is a digest of this."""
        counted = counted_settings(self, self.declaration())
        identity = {k: v for k, v in counted.items() if k not in self.OUTSIDE_IDENTITY}
        if not self._built_in:
            identity["$class"] = self._class_code
        return _at_revision(identity, self.REVISION)

    def earlier_identities(self) -> list[dict[str, Any]]:
        """What earlier releases made of the same settings, so that pins and baselines hold.

        A judge has none: people validated the verdicts that it used to give.
        """
        revisions = range(1, self.REVISION) if self._built_in and not self.needs_validation else ()
        return [_at_revision(self.identity(), revision) for revision in revisions]

    def exclusion(self, row: Case) -> Exclusion | None:
        """Why the row alone makes it inapplicable. A row of the wrong shape is a `ConfigError`."""
        return None

    def check_files(self, row: Case) -> None:
        """Refuse, before any call, a row whose files it could not be shown."""

    def check_conversations(self) -> None:
        """Refuse to guess which turns are meant: a check of the last would miss the others."""
        if not (self.turn or self.needs_validation):
            raise ConfigError(
                f"this row is a conversation, and '{self.criterion}' does not say which replies it "
                "judges. Give it a `turn`: last, every, any or a number."
            )
        if not (self.turn or any(name.startswith("conversation") for name in self.also_shown)):
            raise ConfigError(
                f"this row is a conversation, which '{self.criterion}' is not shown; {_JUDGE_READS}"
            )

    def turns_judged(self, case: ExecutedCase) -> list[ExecutedCase]:
        """The case as of each turn that `turn` names; with none, the whole. May be `Unreadable`."""
        turns = case.turns()
        if isinstance(self.turn, int):
            if self.turn > len(turns):
                raise Unreadable(f"there is no turn {self.turn}: the case has {len(turns)}")
            return [turns[self.turn - 1]]
        return [case] if not self.turn else turns[-1:] if self.turn == "last" else turns

    def survey(self, rows: Iterable[Case]) -> ValueKind:
        """Check the suite as a whole, and say what kind of value it gives on it.

        Where this turns scores into a pass rate, a score of 1 is a pass.
        """
        return self.value_kind

    def judge(self, case: ExecutedCase) -> Verdict:
        """Deterministic and quick, since it is run afresh every time. May raise `Unreadable`."""
        raise NotImplementedError

    @cached_property
    def verdict(self) -> Callable[[ExecutedCase], Verdict]:
        """What `judge` says; a case that it cannot read is missing."""
        return self._over_turns if self.turn else self._verdict_on

    def _over_turns(self, case: ExecutedCase) -> Verdict:
        """One failed turn settles `every`, and one passed turn `any`, whatever the others are."""
        try:
            verdicts = list(map(self._verdict_on, self.turns_judged(case)))
        except Unreadable as error:
            return Verdict(error=Failure.of(error))
        if self.turn not in ("every", "any"):
            return verdicts[0]
        for number, verdict in enumerate(verdicts, 1):
            if verdict.passed is (self.turn == "any"):
                why = f"turn {number}" + (f": {verdict.explanation}" if verdict.explanation else "")
                return verdict if verdict.misfit else structs.replace(verdict, explanation=why)
        return min(verdicts, key=lambda verdict: (not verdict.error, bool(verdict.excluded)))

    def _verdict_on(self, case: ExecutedCase) -> Verdict:
        try:
            return self.judge(case) if self._built_in else self._checked_verdict(case)
        except (Unreadable, ArithmeticError) as error:
            return Verdict(error=Failure.of(error))

    def _checked_verdict(self, case: ExecutedCase) -> Verdict:
        """Code that is not ours gets its own copy of the values, and its answer is checked."""
        own = structs.replace(case, output=deepcopy(case.output), expected=deepcopy(case.expected))
        try:
            verdict = self.judge(own)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            return Verdict(error=Failure.of(error))
        if not isinstance(verdict, Verdict):
            raise self.wrong_result(verdict, "a Verdict", case)
        if verdict.error or verdict.excluded:
            return structs.replace(verdict, passed=None, score=None)
        value = verdict.passed if self.value_kind is ValueKind.binary else verdict.score
        checked = self.verdict_of(value, verdict.explanation, case)
        return structs.replace(checked, truth=verdict.truth, capped=verdict.capped)

    def verdict_of(self, value: Any, explanation: Any, case: ExecutedCase) -> Verdict:
        """The verdict for a bool or a score that a user's code gave."""
        if getattr(value, "shape", None) == ():
            value = value.item()  # a NumPy scalar
        try:
            explanation = to_json(explanation, "explanation")[1]
            if isinstance(value, float) and not isfinite(value):
                raise NotJson(f"the evaluator returned {value}")
        except NotJson as error:
            return Verdict(error=Failure.of(error))
        if self.value_kind is ValueKind.binary:
            if not isinstance(value, bool):
                raise self.wrong_result(
                    value, 'True or False, unless it declares value_type="score"', case
                )
            return Verdict(passed=value, explanation=explanation)
        low, high = self.value_range or (-inf, inf)
        slack = _ROUNDING * min(max(abs(low), abs(high)), 1000 * (high - low))
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and low - slack <= value <= high + slack):
            wanted = f"a number from {low:g} to {high:g}" if self.value_range else "a number"
            raise self.wrong_result(value, wanted, case)
        return Verdict(score=min(max(float(value), low), high), explanation=explanation)

    def wrong_result(self, result: Any, wanted: str, case: ExecutedCase) -> ConfigError:
        given = repr(result) if isinstance(result, Real | None) else f"a {type(result).__name__}"
        return ConfigError(
            f"the evaluator '{self.criterion}' returned {given} for the case "
            f"{shown(case.scenario.id)}. It must return {wanted}."
        )


def is_built_in(kind: type[Evaluator]) -> bool:
    return kind.__module__.startswith(f"{__package__}.")


def _at_revision(identity: dict[str, Any], revision: int) -> dict[str, Any]:
    """Revision 1 is not written, as in format 1."""
    rest = {name: value for name, value in identity.items() if name != "$revision"}
    return rest if revision == 1 else rest | {"$revision": revision}


class Services(Struct):
    """What the calling evaluators of one run share."""

    judge_concurrency: Concurrency
    warn: Callable[[str], None]
    network: Network = LOCAL
    root: Path = Path()
    shared: dict[Any, Any] = {}
    """Whatever they want one of for the run, such as an endpoint, by a key of their choosing."""
    on_close: list[Callable[[], None]] = []
    workers: int = 0
    """Threads that they need besides the system's. Each adds what it may keep waiting."""
    thread_needs: list[Callable[[], int]] = []
    """The same, for those whose need changes during the run."""

    def threads_wanted(self) -> int:
        return self.workers + sum(need() for need in self.thread_needs)


class CallingEvaluator(Evaluator, frozen=True, kw_only=True, dict=True):
    """One that calls a model or the user's code, so it may be slow, cost money or hang."""

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        """Make ready for one run. A `ConfigError`, here or while judging, stops the run."""
        raise NotImplementedError

    @property
    def reuses_verdicts(self) -> bool:
        return True

    def read(self, case: ExecutedCase) -> Any:
        """All of the case that the verdict depends on, as plain JSON: its cache key."""
        raise NotImplementedError

    @property
    def models(self) -> tuple[str, ...]:
        """The model that each stage asks for, by which its use is priced."""
        return ()
