"""A classifier's tables, from the content of a stored run. Each replicate counts once."""

from collections.abc import Collection, Hashable
from typing import Any

from msgspec import Struct, json, structs

from oloproof.evaluators.base import PredictiveSettings
from oloproof.evaluators.predictive import is_probability, truth_at
from oloproof.evaluators.text import ExactMatch
from oloproof.report.cases.outcomes import WITHHELD, expected_values, outputs
from oloproof.values.paths import ABSENT, lookup
from oloproof_projections.metrics.classification import (
    Aggregate,
    CalibrationTable,
    ClassReport,
    Confusion,
    LabelTally,
    ScoreTally,
    Thresholds,
)
from oloproof_projections.run.cases import Cases, shown_as

MAX_CLASSES = 1000
NOT_A_LABEL = "(not a label)"
"""Stands for a prediction that is free text, a list or an object."""
_LABEL_CHARACTERS, _LABEL_WORDS = 80, 6


class PredictiveTables(Struct, frozen=True):
    confusion: Confusion | None
    """None without a positive class, and so are the thresholds."""
    calibration: CalibrationTable
    thresholds: Thresholds | None
    aggregate: Aggregate | None
    classes: ClassReport | None
    """The full matrix, unless `confusion` already is that."""
    withheld: int
    """The cases that are left out because their content is withheld or erased."""

    @property
    def lacks_positive(self) -> bool:
        """Whether the scores cannot be read until `positive` names one of the labels."""
        return self.confusion is None and not self.calibration.top_label


class ClassifierTables(Struct, frozen=True):
    """All that describes a run's classifier."""

    predictive: PredictiveTables | None
    class_reports: list[ClassReport]

    @classmethod
    def of(cls, cases: Cases) -> "ClassifierTables":
        return cls(predictive_tables(cases), class_reports(cases))

    @property
    def matrices(self) -> list[ClassReport]:
        """The class reports to show. That of the `predictive:` block often repeats another."""
        own = self.predictive.classes if self.predictive else None
        others = [structs.replace(report, criterion=None) for report in self.class_reports]
        return [own, *self.class_reports] if own and own not in others else self.class_reports


def label_text(label: Any) -> str:
    """Text as it is, unless it could be taken for another value; anything else as JSON."""
    plain = isinstance(label, str) and label == label.strip() and label
    if plain and label not in ("true", "false", "null") and not label.isdigit():
        return str(label)
    return json.encode(label).decode()


def _has_positive_class(positive: Any, classes: Collection[Any]) -> bool:
    """The default, true, is a class only where the labels are booleans, or 0 and 1. Another value
    is one if a row has it, or if the rows might all be negatives."""
    if positive is True:
        return all(label in (True, False) for label in classes)
    return positive in classes or len(classes) < 2


def predictive_tables(cases: Cases) -> PredictiveTables | None:
    """None without a `predictive:` block, or if withheld content leaves nothing to count."""
    settings = shown_as(PredictiveSettings, cases.state.declaration.get("predictive"), None)
    if settings is None:
        return None
    labels = LabelTally(true_is_one=isinstance(settings.positive, bool))
    scores = ScoreTally(settings.calibration_bins, settings.thresholds)
    truths: list[Hashable] = []
    for expected in expected_values(cases):
        truth = expected if expected is WITHHELD else truth_at(expected, settings.expected_field)
        truths.append(truth if truth is None or truth is WITHHELD else labels.list_class(truth))
    classes, positive = labels.classes, settings.positive
    binary = _has_positive_class(positive, classes.values())
    # With two classes and no average, a score may as well be the probability of either of them.
    top_label = not binary and positive is True and bool(settings.average or len(classes) > 2)
    for case, output in outputs(cases):
        truth = truths[case]
        if truth is WITHHELD or output is WITHHELD:
            labels.withheld += 1
        elif truth is not None:
            right = None
            if (predicted := lookup(output, settings.label_field)) is ABSENT:
                labels.add_unanswered(truth)
            else:
                right = labels.add(truth, predicted)
            came_true = classes[truth] == positive if binary else right if top_label else None
            score = lookup(output, settings.score_field)
            if came_true is not None and is_probability(score):
                scores.add(score, came_true)
    if labels.withheld and not labels.counted:
        return None
    units = len(cases.state.calls)
    regresses = any(e.type == "predictive_absolute_error" for e in cases.state.started.evaluators)
    has_matrix = len(classes) > 2 * binary and (settings.average or not regresses)
    return PredictiveTables(
        labels.confusion(positive, units) if binary else None,
        scores.calibration(positive if binary else None, units, top_label=top_label),
        scores.thresholds(positive, units) if binary else None,
        labels.aggregate(settings.average) if settings.average else None,
        labels.report(None) if has_matrix and len(classes) <= MAX_CLASSES else None,
        labels.withheld,
    )


def _is_label(value: Any) -> bool:
    if isinstance(value, str):
        short = len(value) <= _LABEL_CHARACTERS and value.count(" ") < _LABEL_WORDS
        return short and "\n" not in value
    return value is None or isinstance(value, int) or (type(value) is float and value.is_integer())


class _MatchTally:
    """One `exact_match` criterion, for as long as its expected values look like classes.

    Labels are as the evaluator compares them: stripped or case-folded, if it does that.
    """

    def __init__(self, check: ExactMatch) -> None:
        self._check, self._labels = check, LabelTally()
        self._truths: list[Hashable] = []
        self._labelled = 0

    def expect(self, expected: Any) -> bool:
        """False once it is plain that these are no classes."""
        check = self._check
        truth = expected if expected is WITHHELD else check.normalised(check.reference(expected))
        if truth is not WITHHELD and truth is not ABSENT:
            if not _is_label(truth):
                return False
            truth = self._labels.list_class(truth)
            self._labelled += 1
        self._truths.append(truth)
        return len(self._labels.classes) <= MAX_CLASSES

    @property
    def has_classes(self) -> bool:
        return 2 <= len(self._labels.classes) <= self._labelled / 2

    def add(self, case: int, output: Any) -> None:
        if (truth := self._truths[case]) is ABSENT:
            return
        if truth is WITHHELD or output is WITHHELD:
            self._labels.withheld += 1
        elif (answer := lookup(output, self._check.field)) is ABSENT:
            self._labels.add_unanswered(truth)
        else:
            predicted = self._check.normalised(answer)
            self._labels.add(truth, predicted if _is_label(predicted) else NOT_A_LABEL)

    def report(self) -> ClassReport | None:
        return self._labels.report(self._check.criterion)


def class_reports(cases: Cases) -> list[ClassReport]:
    """One for each `exact_match` criterion that judges a classifier.

    It does if every expected value is a whole number, a boolean or a few words, and there are from
    2 to `MAX_CLASSES` of them, with two cases or more to a class on average.
    """
    declared = shown_as(list[dict[str, Any]], cases.state.declaration.get("evaluators"), [])
    checks = [shown_as(ExactMatch, d, None) for d in declared if d.get("type") == "exact_match"]
    tallies = [_MatchTally(check) for check in checks if check and check.compares_as_given]
    for expected in expected_values(cases) if tallies else ():
        if not (tallies := [tally for tally in tallies if tally.expect(expected)]):
            break
    tallies = [tally for tally in tallies if tally.has_classes]
    for case, output in outputs(cases) if tallies else ():
        for tally in tallies:
            tally.add(case, output)
    return [report for tally in tallies if (report := tally.report())]
