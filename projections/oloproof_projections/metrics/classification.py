"""Tables that describe a classifier, counted from its labels and scores.

They have no intervals and never gate. A rate whose denominator is zero is None.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, Literal

from msgspec import Struct

Average = Literal["macro", "micro"]


class Confusion(Struct, frozen=True):
    """The positive class against the rest."""

    positive_label: Any
    true_positive: int
    false_positive: int
    true_negative: int
    false_negative: int
    unobserved: int
    unanswered_positive: int
    """Those of the unobserved that are truly positive, and that the system gave no label for."""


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
    top_label: bool
    """If true, a score is the confidence in the predicted label, and a bin's `observed_rate` is
    the share of its predictions that are right."""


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
    """Over the answered cases. A macro average counts a class without a rate as 0."""

    average: Average
    precision: float | None
    recall: float | None
    per_class: list[ClassCounts]
    unanswered: int


class ClassScores(Struct, frozen=True):
    """An unanswered case is one of the class's `support` that was not found, so it lowers the
    recall and the F1."""

    label: Any
    precision: float | None
    recall: float | None
    f1: float | None
    support: int
    predicted: int
    correct: int
    unanswered: int


class Cell(Struct, frozen=True):
    expected: Any
    predicted: Any
    count: int


class ClassReport(Struct, frozen=True):
    criterion: str | None
    """None for the report of the `predictive:` block."""
    classes: list[ClassScores]
    """Those that the dataset expects, in the order of their labels."""
    confusions: list[Cell]
    """Every wrong cell of the matrix that is not empty, the commonest first."""
    observed: int
    unobserved: int
    """The unanswered cases and the withheld ones."""
    withheld: int
    macro_f1: float

    @property
    def unanswered(self) -> int:
        return self.unobserved - self.withheld

    def matrix(self) -> Counter[tuple[int, int | None]]:
        """Counts by the places in `classes` of the expected and the predicted label. A predicted
        label that is no class has None for its place."""
        places = {label_key(one.label): place for place, one in enumerate(self.classes)}
        cells: Counter[tuple[int, int | None]] = Counter()
        for place, one in enumerate(self.classes):
            cells[place, place] = one.correct
        for cell in self.confusions:
            row, column = places[label_key(cell.expected)], places.get(label_key(cell.predicted))
            cells[row, column] += cell.count
        return +cells


def label_key(label: Any) -> Hashable:
    """Equal exactly when the labels are the same JSON value: 12.0 is 12, but true is not 1."""
    if isinstance(label, list):
        return tuple(map(label_key, label))
    if isinstance(label, dict):
        return frozenset((name, label_key(value)) for name, value in label.items())
    scalar: Hashable = label
    return (bool, label) if isinstance(label, bool) else scalar


def _rate(part: float, whole: int) -> float | None:
    return part / whole if whole else None


class LabelTally:
    """Predicted labels, counted against the dataset's classes. List every class first.

    With `true_is_one`, 1 and 0 are other spellings of true and false.
    """

    def __init__(self, *, true_is_one: bool = False) -> None:
        self._true_is_one = true_is_one
        self.classes: dict[Hashable, Any] = {}
        self.withheld = 0
        self._labels: dict[Hashable, Any] = {}
        self._cells: Counter[tuple[Hashable, Hashable]] = Counter()
        self._unanswered: Counter[Hashable] = Counter()

    def _key(self, label: Any) -> Hashable:
        return int(label) if self._true_is_one and isinstance(label, bool) else label_key(label)

    def list_class(self, label: Any) -> Hashable:
        """Returns the key by which the other methods take this class."""
        self.classes.setdefault(key := self._key(label), label)
        return key

    def add(self, truth: Hashable, predicted: Any) -> bool:
        """Returns whether the prediction is right."""
        self._labels.setdefault(key := self._key(predicted), predicted)
        self._cells[truth, key] += 1
        return key == truth

    def add_unanswered(self, truth: Hashable) -> None:
        self._unanswered[truth] += 1

    @property
    def counted(self) -> int:
        return self._cells.total() + self._unanswered.total()

    def _counts(self) -> dict[Hashable, ClassCounts]:
        actual: Counter[Hashable] = Counter()
        predicted: Counter[Hashable] = Counter()
        for (truth, prediction), count in self._cells.items():
            actual[truth] += count
            predicted[prediction] += count
        return {
            key: ClassCounts(label, self._cells[key, key], predicted[key], actual[key])
            for key, label in sorted(self.classes.items(), key=lambda item: repr(item[1]))
        }

    def confusion(self, positive: Any, units: int) -> Confusion:
        """As for the evaluators, a `positive` of true also names the label 1."""
        cells: Counter[tuple[bool, bool]] = Counter()
        for (truth, predicted), count in self._cells.items():
            cells[self.classes[truth] == positive, self._labels[predicted] == positive] += count
        counts = cells[True, True], cells[False, True], cells[False, False], cells[True, False]
        lost = sum(n for truth, n in self._unanswered.items() if self.classes[truth] == positive)
        return Confusion(positive, *counts, units - cells.total(), lost)

    def aggregate(self, average: Average) -> Aggregate:
        classes = list(self._counts().values())
        right = [one.true_positive for one in classes]

        def averaged(wholes: list[int]) -> float | None:
            if average == "micro" or not self._cells:
                return _rate(sum(right), sum(wholes))
            return sum(rate or 0 for rate in map(_rate, right, wholes)) / len(classes)

        precision = averaged([one.predicted_positive for one in classes])
        recall = averaged([one.actual_positive for one in classes])
        return Aggregate(average, precision, recall, classes, self._unanswered.total())

    def report(self, criterion: str | None) -> ClassReport | None:
        """None if no case was counted."""
        if not self.counted:
            return None
        classes = []
        for key, one in self._counts().items():
            right, predicted = one.true_positive, one.predicted_positive
            support = one.actual_positive + self._unanswered[key]
            f1 = _rate(2 * right, predicted + support)
            rates = _rate(right, predicted), _rate(right, support), f1
            classes.append(
                ClassScores(one.label, *rates, support, predicted, right, self._unanswered[key])
            )
        labels = self._labels | self.classes
        wrong = [
            Cell(labels[truth], labels[predicted], count)
            for (truth, predicted), count in self._cells.items()
            if truth != predicted
        ]
        return ClassReport(
            criterion,
            classes,
            sorted(wrong, key=lambda cell: (-cell.count, repr((cell.expected, cell.predicted)))),
            self._cells.total(),
            self._unanswered.total() + self.withheld,
            self.withheld,
            sum(one.f1 or 0 for one in classes) / len(classes),
        )


class ScoreTally:
    """Probabilities, each with whether it came true, counted in bins and between thresholds."""

    def __init__(self, bins: int, thresholds: Sequence[float]) -> None:
        self._thresholds = thresholds
        # Division gives the float nearest each edge, so a score of 0.3 equals the edge 3 / 10.
        self._edges = [edge / bins for edge in range(bins + 1)]
        self._sizes, self._positives, self._sums = [0] * bins, [0] * bins, [0.0] * bins
        self._reached: Counter[tuple[int, bool]] = Counter()

    def add(self, score: float, positive: bool) -> None:
        place = bisect_right(self._edges, score, hi=len(self._sizes)) - 1
        self._sizes[place] += 1
        self._positives[place] += positive
        self._sums[place] += score
        self._reached[bisect_right(self._thresholds, score), positive] += 1

    def calibration(self, positive: Any, units: int, *, top_label: bool) -> CalibrationTable:
        edges, sums, positives = self._edges, self._sums, self._positives
        bins = [
            Bin(edges[i], edges[i + 1], n, _rate(sums[i], n), _rate(positives[i], n))
            for i, n in enumerate(self._sizes)
        ]
        return CalibrationTable(bins, positive, units - sum(self._sizes), top_label)

    def thresholds(self, positive: Any, units: int) -> Thresholds | None:
        points, support, actual = [], sum(self._sizes), sum(self._positives)
        predicted, right = support, actual
        for place, threshold in enumerate(self._thresholds):
            right -= self._reached[place, True]
            predicted -= self._reached[place, True] + self._reached[place, False]
            rates = _rate(right, predicted), _rate(right, actual)
            points.append(ThresholdPoint(threshold, predicted, right, actual, *rates))
        return Thresholds(points, positive, support, units - support) if points else None
