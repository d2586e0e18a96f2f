"""Checks on a model's predicted label, score or number."""

from collections.abc import Iterable
from math import isfinite, log
from typing import Annotated, Any, ClassVar, Self

from msgspec import UNSET, Meta, UnsetType, json, structs

from oloproof.errors import ConfigError
from oloproof.evaluators.base import (
    FAILED,
    PASSED,
    Evaluator,
    ExecutedCase,
    PredictiveSettings,
    Setup,
    Unreadable,
    Verdict,
)
from oloproof.evaluators.comparing import output_at
from oloproof.evaluators.spelling import is_near_miss
from oloproof.evaluators.text import BOOLEAN_FOR_NUMBER
from oloproof.values.equality import same_value
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

__all__ = [
    "AbsoluteError",
    "Brier",
    "LogLoss",
    "PredictiveCorrect",
    "PredictivePrecision",
    "PredictiveRanking",
    "PredictiveRecall",
]


def truth_at(expected: Any, path: str | None) -> Any:
    """None when there is none: a null truth is an unlabelled row, and no negative."""
    truth = lookup(expected, path)
    return None if truth is ABSENT else truth


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_probability(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1


class Predictive(Evaluator, frozen=True, kw_only=True, dict=True):
    """A path that is left out comes from the `predictive:` block; null is the whole value."""

    field: str | UnsetType | None = UNSET
    expected_field: str | UnsetType | None = UNSET

    READS_SCORE: ClassVar[bool] = False

    def resolved(self, setup: Setup) -> Self:
        block = setup.predictive or PredictiveSettings()
        inherited = {
            "field": block.score_field if self.READS_SCORE else block.label_field,
            "expected_field": block.expected_field,
            "positive": block.positive,
        }
        unset = {k: v for k, v in inherited.items() if getattr(self, k, None) is UNSET}
        return structs.replace(super().resolved(setup), **unset)

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return (self.expected_field,) if isinstance(self.expected_field, str) else ()

    def truth(self, expected: Any) -> Any:
        assert self.expected_field is not UNSET
        return truth_at(expected, self.expected_field)

    def prediction(self, case: ExecutedCase) -> Any:
        assert self.field is not UNSET
        try:
            return output_at(case.output, self.field)
        except Unreadable as error:
            code = "no_score" if self.READS_SCORE else "no_prediction"
            raise Unreadable(f"{code}: {error}") from None

    def agreement(self, case: ExecutedCase) -> Verdict:
        """Whether the predicted label is the true one.

        A boolean `positive` says that the classes are yes and no, which 1 and 0 also spell.
        """
        predicted, truth = self.prediction(case), self.truth(case.expected)
        yes_or_no = type(getattr(self, "positive", None)) is bool and type(truth) not in (
            dict,
            list,
        )
        if predicted == truth if yes_or_no else same_value(predicted, truth):
            return PASSED
        return (
            Verdict(passed=False, explanation=BOOLEAN_FOR_NUMBER) if predicted == truth else FAILED
        )

    def exclusion(self, row: Case) -> Exclusion | None:
        return Exclusion.no_expected if self.truth(row.expected) is None else None

    def survey(self, rows: Iterable[Case]) -> ValueKind:
        """Refuses a path into expected values that are all bare, which would exclude every row."""
        bare = False
        for row in rows if self.expected_field else ():
            if isinstance(row.expected, dict | list):
                return self.value_kind
            bare = bare or row.expected is not None
        if bare:
            raise ConfigError(
                f"'{self.criterion}' looks for expected.{self.expected_field}, but each row's "
                "`expected` is a bare value. Set `expected_field: null`."
            )
        return self.value_kind


class PredictiveCorrect(Predictive, frozen=True, kw_only=True, dict=True, tag="predictive_correct"):
    """Accuracy. No text is normalised."""

    positive: Any = UNSET

    REVISION: ClassVar[int] = 2

    def judge(self, case: ExecutedCase) -> Verdict:
        return self.agreement(case)


def _label_kind(label: Any) -> type:
    return float if isinstance(label, int) else type(label)


class OneAgainstRest(Predictive, frozen=True, kw_only=True, dict=True):
    positive: Any = UNSET

    def is_positive(self, expected: Any) -> bool:
        return bool(self.truth(expected) == self.positive)

    def survey(self, rows: Iterable[Case]) -> ValueKind:
        """Refuses a `positive` that is misspelt, or of another type than every label, since it
        would make each case a negative."""
        example = alike = None
        right_kind = False
        for truth in (self.truth(row.expected) for row in rows):
            if truth == self.positive:
                return self.value_kind
            if truth is not None:
                example = truth
                right_kind |= _label_kind(truth) is _label_kind(self.positive)
            if type(truth) is type(self.positive) is str and is_near_miss(truth, self.positive):
                alike = truth
        if alike or (example is not None and not right_kind):
            like = json.encode(alike or example).decode()[:80]
            raise ConfigError(
                f"'{self.criterion}' takes {json.encode(self.positive).decode()} as the positive "
                f"class, but the dataset's labels are like {like}. Set `positive` to one of them."
            )
        return super().survey(rows)


class PredictiveRecall(
    OneAgainstRest, frozen=True, kw_only=True, dict=True, tag="predictive_recall"
):
    """Of the truly positive cases, those predicted positive."""

    REVISION: ClassVar[int] = 2

    def exclusion(self, row: Case) -> Exclusion | None:
        negative = None if self.is_positive(row.expected) else Exclusion.not_a_positive_case
        return super().exclusion(row) or negative

    def judge(self, case: ExecutedCase) -> Verdict:
        return self.agreement(case)


class PredictivePrecision(
    OneAgainstRest, frozen=True, kw_only=True, dict=True, tag="predictive_precision"
):
    """Of the cases predicted positive, those truly positive. A failed call might have been one."""

    REVISION: ClassVar[int] = 2

    def judge(self, case: ExecutedCase) -> Verdict:
        if self.prediction(case) != self.positive:
            return Verdict(excluded=Exclusion.not_predicted_positive)
        return self.agreement(case)


class Scoring(OneAgainstRest, frozen=True, kw_only=True, dict=True):
    KIND: ClassVar[ValueKind] = ValueKind.score
    READS_SCORE: ClassVar[bool] = True

    def score(self, case: ExecutedCase) -> float:
        if not is_number(score := self.prediction(case)):
            raise Unreadable(f"no_score: {self.field or 'the output'} is not a number")
        return float(score)

    def probability(self, case: ExecutedCase) -> float:
        if not is_probability(score := self.score(case)):
            raise Unreadable(f"no_score: {self.field or 'the output'} is not between 0 and 1")
        return score


class Brier(Scoring, frozen=True, kw_only=True, dict=True, tag="predictive_brier"):
    """The squared error of the probability of the positive class."""

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def judge(self, case: ExecutedCase) -> Verdict:
        return Verdict(score=(self.probability(case) - self.is_positive(case.expected)) ** 2)


class LogLoss(Scoring, frozen=True, kw_only=True, dict=True, tag="predictive_log_loss"):
    """In nats. `clip` bounds the loss of one case, without which its mean has no interval."""

    clip: Annotated[float, Meta(gt=0, lt=0.5)]

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, -log(self.clip)

    def judge(self, case: ExecutedCase) -> Verdict:
        score = self.probability(case)
        of_truth = score if self.is_positive(case.expected) else 1 - score
        return Verdict(score=abs(log(min(max(of_truth, self.clip), 1 - self.clip))))


class PredictiveRanking(Scoring, frozen=True, kw_only=True, dict=True, tag="predictive_ranking"):
    """Any score that is higher for the positive class. Alone, its metric is ROC-AUC."""

    KIND: ClassVar[ValueKind] = ValueKind.ranking

    def judge(self, case: ExecutedCase) -> Verdict:
        return Verdict(score=self.score(case), truth=self.is_positive(case.expected))


class AbsoluteError(
    Predictive, frozen=True, kw_only=True, dict=True, tag="predictive_absolute_error"
):
    """An error counts as at most the width of `target_range`; the run says how many were capped."""

    target_range: tuple[float, float]

    KIND: ClassVar[ValueKind] = ValueKind.score

    def __post_init__(self) -> None:
        width = self.value_range[1] if len(self.target_range) == 2 else 0
        if not (width > 0 and isfinite(width)):
            raise ConfigError("`target_range` is [low, high], with low below high.", "target_range")

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, float(self.target_range[1] - self.target_range[0])

    def exclusion(self, row: Case) -> Exclusion | None:
        return None if is_number(self.truth(row.expected)) else Exclusion.no_expected

    def judge(self, case: ExecutedCase) -> Verdict:
        if not is_number(predicted := self.prediction(case)):
            raise Unreadable(f"prediction_not_numeric: {self.field or 'the output'} is no number")
        error, width = abs(predicted - self.truth(case.expected)), self.value_range[1]
        return Verdict(score=min(error, width), capped=error > width)
