"""A cheap judge first, and a better one for the cases that it is unsure of."""

from collections.abc import Callable
from typing import Any, Self

from msgspec import structs

from oloproof.calls.steps import Steps
from oloproof.errors import ConfigError, within
from oloproof.evaluators.base import CallingEvaluator, ExecutedCase, Services, Setup, Verdict
from oloproof.evaluators.judges.probability import ProbabilityJudge
from oloproof.evaluators.judges.reads import checked_reads
from oloproof.evaluators.judges.text import RubricJudge
from oloproof_events.case import Case


class Cascade(CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="cascade"):
    """`then` decides when the passing share of `first` lies in the band, ends included.

    An error in either stage leaves the case missing: it never escalates or falls back.
    """

    first: ProbabilityJudge
    then: RubricJudge | ProbabilityJudge
    escalate_between: tuple[float, float]
    reads: tuple[str, ...] | None = None
    """What both stages read, besides any `reads` of their own."""

    def __post_init__(self) -> None:
        low, high = self.escalate_between
        if not 0 <= low < high <= 1:
            raise ConfigError(
                "`escalate_between` is [low, high], from 0 to 1, such as [0.3, 0.7].",
                "escalate_between",
            )
        if not low <= self.first.min_probability <= high:
            raise ConfigError(
                f"the first stage's min_probability, {self.first.min_probability:g}, lies outside "
                "`escalate_between`, so its closest calls would not be escalated. Widen the band.",
                "escalate_between",
            )

    def resolved(self, setup: Setup) -> Self:
        named = super().resolved(setup)

        stages, reads = {}, checked_reads(self.reads)
        for field, judge in (("first", self.first), ("then", self.then)):
            with within(field):
                if judge.criterion not in ("", named.criterion):
                    raise ConfigError(
                        "a stage has the criterion of its cascade. Remove this one.", "criterion"
                    )
                stage = structs.replace(judge, criterion=named.criterion).resolved(setup)
            if reads is not None:
                stage = structs.replace(stage, reads=checked_reads([*reads, *stage.also_shown]))
            stages[field] = stage
        if stages["first"].also_shown != stages["then"].also_shown:
            raise ConfigError(
                "the stages read different parts of a case, so one would judge what it is not "
                "shown. Put `reads` on the cascade itself."
            )
        return structs.replace(named, reads=None, **stages)

    @property
    def also_shown(self) -> tuple[str, ...]:
        return self.first.also_shown

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return self.first.artifact_kinds

    @property
    def asks_about_unseen_steps(self) -> bool:
        return self.first.asks_about_unseen_steps or self.then.asks_about_unseen_steps

    def with_address(self) -> Self:
        return structs.replace(self, first=self.first.with_address(), then=self.then.with_address())

    def declaration(self) -> dict[str, Any]:
        stages = {"first": self.first.declaration(), "then": self.then.declaration()}
        return super().declaration() | stages

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"first": self.first.identity(), "then": self.then.identity()}

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def models(self) -> tuple[str, ...]:
        return self.first.model, self.then.model

    def check_files(self, row: Case) -> None:
        self.first.check_files(row)
        self.then.check_files(row)

    def read(self, case: ExecutedCase) -> Any:
        return self.first.read(case)

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        ask_first, ask_then = self.first.open(services), self.then.open(services)
        low, high = self.escalate_between

        def judge(case: ExecutedCase) -> Steps[Verdict]:
            first = yield from ask_first(case)
            if first.probability is None:
                return first
            details = {"route": "first", "first": first.explanation}
            if not low <= self.first.calibrated(first.probability) <= high:
                return Verdict(passed=first.passed, explanation=details, models=first.models)
            then = yield from ask_then(case)
            return Verdict(
                passed=then.passed,
                error=then.error,
                explanation=details | {"route": "escalated", "then": then.explanation},
                models=(*first.models, *(structs.replace(use, stage=1) for use in then.models)),
            )

        return judge
