"""Tables that describe a classifier. They have no intervals, and never gate.

Each replicate of a case counts once. A rate whose denominator is zero is None.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable
from typing import Any, Literal

from msgspec import Struct, json

from oloproof.evaluators.base import PredictiveSettings
from oloproof.evaluators.predictive import is_probability, truth_at
from oloproof.evaluators.text import ExactMatch
from oloproof.report.outcomes import WITHHELD, expected_values, outputs
from oloproof.values.paths import ABSENT, lookup
from oloproof_projections.run.cases import Cases, shown_as

MAX_CLASSES = 1000
NOT_A_LABEL = "(not a label)"
"""Stands for a prediction that is free text, a list or an object."""
_LABEL_CHARACTERS, _LABEL_WORDS = 80, 6


class Confusion(Struct, frozen=True):
    positive_label: Any
    true_positive: int
    false_positive: int
    true_negative: int
    false_negative: int
    unobserved: int


class Bin(Struct, frozen=True):
    lower: float
    upper: float
    n: int
    mean_score: float | None
    observed_rate: float | None


class CalibrationTable(Struct, frozen=True):
    bins: list[Bin]
    positive_label: Any
    unscored: int


class ThresholdPoint(Struct, frozen=True):
    threshold: float
    predicted_positive: int
    true_positive: int
    actual_positive: int
    precision: float | None
    recall: float | None


class Thresholds(Struct, frozen=True):
    points: list[ThresholdPoint]
    positive_label: Any
    support: int
    unscored: int


class ClassCounts(Struct, frozen=True):
    label: Any
    true_positive: int
    predicted_positive: int
    actual_positive: int


class Aggregate(Struct, frozen=True):
    """A macro average counts a class without a rate as 0."""

    average: Literal["macro", "micro"]
    precision: float | None
    recall: float | None
    per_class: list[ClassCounts]


class PredictiveTables(Struct, frozen=True):
    confusion: Confusion
    calibration: CalibrationTable
    thresholds: Thresholds | None
    aggregate: Aggregate | None
    withheld: int
    """Those of the unobserved whose content is withheld or erased."""


class ClassScores(Struct, frozen=True):
    label: Any
    precision: float | None
    recall: float | None
    f1: float | None
    support: int
    predicted: int
    correct: int


class Cell(Struct, frozen=True):
    expected: Any
    predicted: Any
    count: int


class ClassReport(Struct, frozen=True):
    """Labels are as the evaluator compares them: stripped or case-folded, if it does that."""

    criterion: str
    classes: list[ClassScores]
    """Those that the dataset expects, in the order of their labels."""
    confusions: list[Cell]
    """Every wrong cell of the matrix that is not empty, the commonest first."""
    observed: int
    unobserved: int
    withheld: int
    macro_f1: float


def label_text(label: Any) -> str:
    """Text as it is, unless it could be taken for another value; anything else as JSON."""
    plain = isinstance(label, str) and label == label.strip() and label
    if plain and label not in ("true", "false", "null") and not label.isdigit():
        return str(label)
    return json.encode(label).decode()


def _rate(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def _key(label: Any) -> Hashable:
    """Equal exactly when the labels are."""
    if isinstance(label, list):
        return tuple(map(_key, label))
    if isinstance(label, dict):
        return frozenset((name, _key(value)) for name, value in label.items())
    scalar: Hashable = label
    return scalar


class _Labels:
    """Predicted labels, counted against the dataset's classes."""

    def __init__(self) -> None:
        self.classes: dict[Hashable, Any] = {}
        self.actual: Counter[Hashable] = Counter()
        self.predicted: Counter[Hashable] = Counter()
        self.correct: Counter[Hashable] = Counter()

    def listed(self, truth: Any) -> Hashable:
        self.classes.setdefault(key := _key(truth), truth)
        return key

    def add(self, truth: Hashable, predicted: Hashable) -> None:
        self.actual[truth] += 1
        if predicted in self.classes:
            self.predicted[predicted] += 1
            self.correct[truth] += predicted == truth

    def counts(self) -> list[ClassCounts]:
        return [
            ClassCounts(label, self.correct[key], self.predicted[key], self.actual[key])
            for key, label in sorted(self.classes.items(), key=lambda item: repr(item[1]))
        ]


def _aggregate(average: Literal["macro", "micro"], classes: list[ClassCounts]) -> Aggregate:
    def averaged(wholes: list[int]) -> float | None:
        parts = [one.true_positive for one in classes]
        if average == "micro" or not any(one.actual_positive for one in classes):
            return _rate(sum(parts), sum(wholes))
        return sum(rate or 0 for rate in map(_rate, parts, wholes)) / len(classes)

    precision = averaged([one.predicted_positive for one in classes])
    return Aggregate(average, precision, averaged([c.actual_positive for c in classes]), classes)


class _Scores:
    """Probabilities, counted in bins and between thresholds."""

    def __init__(self, settings: PredictiveSettings) -> None:
        self._settings, bins = settings, settings.calibration_bins
        # Dividing gives the float nearest each edge, which is the one that a score of 0.3 is.
        self._edges = [at / bins for at in range(bins + 1)]
        self._sizes, self._positives, self._sums = [0] * bins, [0] * bins, [0.0] * bins
        self._reached: Counter[tuple[int, bool]] = Counter()

    def add(self, score: float, positive: bool) -> None:
        at = bisect_right(self._edges, score, hi=len(self._sizes)) - 1
        self._sizes[at] += 1
        self._positives[at] += positive
        self._sums[at] += score
        self._reached[bisect_right(self._settings.thresholds, score), positive] += 1

    def calibration(self, units: int) -> CalibrationTable:
        edges, sums, positives = self._edges, self._sums, self._positives
        bins = [
            Bin(edges[at], edges[at + 1], n, _rate(sums[at], n), _rate(positives[at], n))
            for at, n in enumerate(self._sizes)
        ]
        return CalibrationTable(bins, self._settings.positive, units - sum(self._sizes))

    def thresholds(self, units: int) -> Thresholds | None:
        points, support, actual = [], sum(self._sizes), sum(self._positives)
        predicted, right = support, actual
        for at, threshold in enumerate(self._settings.thresholds):
            right -= self._reached[at, True]
            predicted -= self._reached[at, True] + self._reached[at, False]
            rates = _rate(right, predicted), _rate(right, actual)
            points.append(ThresholdPoint(threshold, predicted, right, actual, *rates))
        positive = self._settings.positive
        return Thresholds(points, positive, support, units - support) if points else None


def predictive_tables(cases: Cases) -> PredictiveTables | None:
    """None without a `predictive:` block, or if withheld content leaves nothing to count."""
    settings = shown_as(PredictiveSettings, cases.state.declaration.get("predictive"), None)
    if settings is None:
        return None
    labels, scores, positive = _Labels(), _Scores(settings), _key(settings.positive)
    truths: list[Hashable] = []
    for expected in expected_values(cases):
        truth = expected if expected is WITHHELD else truth_at(expected, settings.expected_field)
        truths.append(truth if truth is None or truth is WITHHELD else labels.listed(truth))
    cells: Counter[tuple[bool, bool]] = Counter()
    withheld, units = 0, len(cases.state.calls)
    for case, output in outputs(cases):
        truth = truths[case]
        if truth is WITHHELD or output is WITHHELD:
            withheld += 1
        elif truth is not None and output is not ABSENT:
            if (predicted := _key(lookup(output, settings.label_field))) is not ABSENT:
                labels.add(truth, predicted)
                cells[truth == positive, predicted == positive] += 1
            if is_probability(score := lookup(output, settings.score_field)):
                scores.add(score, truth == positive)
    calibration = scores.calibration(units)
    if withheld and not cells and calibration.unscored == units:
        return None
    counts = cells[True, True], cells[False, True], cells[False, False], cells[True, False]
    return PredictiveTables(
        Confusion(settings.positive, *counts, units - cells.total()),
        calibration,
        scores.thresholds(units),
        _aggregate(settings.average, labels.counts()) if settings.average else None,
        withheld,
    )


def _is_label(value: Any) -> bool:
    if isinstance(value, str):
        short = len(value) <= _LABEL_CHARACTERS and value.count(" ") < _LABEL_WORDS
        return short and "\n" not in value
    return value is None or isinstance(value, int) or (type(value) is float and value.is_integer())


class _Matrix:
    """One `exact_match` criterion, for as long as its expected values look like classes."""

    def __init__(self, check: ExactMatch) -> None:
        self._check, self._labels = check, _Labels()
        self._truths: list[Any] = []
        self._wrong: Counter[tuple[Any, Any]] = Counter()
        self._labelled = self._unobserved = self._withheld = 0

    def expect(self, expected: Any) -> bool:
        """False once it is plain that these are no classes."""
        check, classes = self._check, self._labels.classes
        truth = expected if expected is WITHHELD else check.normalised(check.reference(expected))
        if truth is not WITHHELD and truth is not ABSENT:
            if not _is_label(truth):
                return False
            truth = classes.setdefault(truth, truth)
            self._labelled += 1
        self._truths.append(truth)
        return len(classes) <= MAX_CLASSES

    @property
    def has_classes(self) -> bool:
        return 2 <= len(self._labels.classes) <= self._labelled / 2

    def add(self, case: int, output: Any) -> None:
        if (truth := self._truths[case]) is ABSENT:
            return
        away = truth is WITHHELD or output is WITHHELD
        if away or (found := lookup(output, self._check.field)) is ABSENT:
            self._unobserved += 1
            self._withheld += away
            return
        predicted = self._check.normalised(found)
        if not _is_label(predicted):
            predicted = NOT_A_LABEL
        self._labels.add(truth, predicted)
        if predicted != truth:
            self._wrong[truth, self._labels.classes.get(predicted, predicted)] += 1

    def report(self) -> ClassReport | None:
        classes = [
            ClassScores(
                one.label,
                _rate(one.true_positive, one.predicted_positive),
                _rate(one.true_positive, one.actual_positive),
                _rate(2 * one.true_positive, one.predicted_positive + one.actual_positive),
                one.actual_positive,
                one.predicted_positive,
                one.true_positive,
            )
            for one in self._labels.counts()
        ]
        if not (observed := self._labels.actual.total()):
            return None
        wrong = sorted(self._wrong.items(), key=lambda item: (-item[1], repr(item[0])))
        return ClassReport(
            self._check.criterion,
            classes,
            [Cell(*pair, count) for pair, count in wrong],
            observed,
            self._unobserved,
            self._withheld,
            sum(one.f1 or 0 for one in classes) / len(classes),
        )


def class_reports(cases: Cases) -> list[ClassReport]:
    """One for each `exact_match` criterion that judges a classifier.

    It does if every expected value is a whole number, a boolean or a few words, and there are from
    2 to `MAX_CLASSES` of them, with two cases or more to a class on average.
    """
    declared = shown_as(list[dict[str, Any]], cases.state.declaration.get("evaluators"), [])
    checks = [shown_as(ExactMatch, d, None) for d in declared if d.get("type") == "exact_match"]
    matrices = [_Matrix(check) for check in checks if check]
    for expected in expected_values(cases) if matrices else ():
        if not (matrices := [matrix for matrix in matrices if matrix.expect(expected)]):
            break
    matrices = [matrix for matrix in matrices if matrix.has_classes]
    for case, output in outputs(cases) if matrices else ():
        for matrix in matrices:
            matrix.add(case, output)
    return [report for matrix in matrices if (report := matrix.report())]
