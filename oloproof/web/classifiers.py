"""A classifier's tables, laid out for the page. A class's label is content."""

from math import ceil
from typing import Any

from msgspec import Struct, structs

from oloproof.report.classifiers import ClassifierTables, PredictiveTables, label_text
from oloproof.report.wording.text import shortened
from oloproof_projections.metrics.classification import Bin, Cell, ClassReport, Confusion, label_key

_ROWS, _SHADES = 12, 4
_FEW = 5
"""The mean score of fewer cases than this all but gives away their outputs."""


class Matrix(Struct, frozen=True):
    rows: list[str]
    """The true classes."""
    columns: list[str]
    """The same classes, and then any columns for other answers and for no answer."""
    cells: dict[tuple[int, int], tuple[int, int]]
    """By row and column, the count and the shade of each cell that is not empty."""


class ClassSection(Struct, frozen=True):
    report: ClassReport
    """With its labels as text, its weakest classes first, and both of its lists cut short."""
    matrix: Matrix


class ClassifierSections(Struct, frozen=True):
    predictive: PredictiveTables | None
    confusion: Matrix | None
    points: list[tuple[float, Bin]]
    """Each bin that has cases, with the score at which it is drawn."""
    classes: list[ClassSection]


def _matrix(
    names: list[str], counts: dict[tuple[int, int], int], more: dict[str, list[int]]
) -> Matrix:
    """`more` are columns to add unless they are empty. A cell is shaded by its share of its row."""
    more = {title: column for title, column in more.items() if any(column)}
    for place, column in enumerate(more.values(), len(names)):
        counts = counts | {(row, place): count for row, count in enumerate(column)}
    totals = [0] * len(names)
    for (row, _), count in counts.items():
        totals[row] += count
    cells = {cell: (n, ceil(_SHADES * n / totals[cell[0]])) for cell, n in counts.items() if n}
    return Matrix(names, [*names, *more], cells)


def _named(label: Any) -> str:
    return shortened(label_text(label), 80)


def _class_section(report: ClassReport, *, with_content: bool) -> ClassSection:
    names = {
        label_key(one.label): _named(one.label) if with_content else f"class {number}"
        for number, one in enumerate(report.classes, 1)
    }

    def name(label: Any) -> str:
        return names.get(label_key(label)) or (_named(label) if with_content else "(other)")

    cells = report.matrix()
    matrix = _matrix(
        list(names.values()),
        {(row, column): count for (row, column), count in cells.items() if column is not None},
        {
            "(other)": [cells[row, None] for row in range(len(names))],
            "(no answer)": [one.unanswered for one in report.classes],
        },
    )
    weakest = sorted(report.classes, key=lambda one: one.f1 or 0)[:_ROWS]
    shown = structs.replace(
        report,
        classes=[structs.replace(one, label=name(one.label)) for one in weakest],
        confusions=[
            Cell(name(cell.expected), name(cell.predicted), cell.count)
            for cell in report.confusions[:_ROWS]
        ],
    )
    return ClassSection(shown, matrix)


def _binary_matrix(confusion: Confusion, *, with_content: bool) -> Matrix:
    positive = f"positive ({_named(confusion.positive_label)})" if with_content else "positive"
    counts = {
        (0, 0): confusion.true_positive,
        (0, 1): confusion.false_negative,
        (1, 0): confusion.false_positive,
        (1, 1): confusion.true_negative,
    }
    return _matrix([positive, "negative"], counts, {})


def described(tables: ClassifierTables, *, with_content: bool) -> ClassifierSections:
    classes = [_class_section(report, with_content=with_content) for report in tables.matrices]
    if (predictive := tables.predictive) is None:
        return ClassifierSections(None, None, [], classes)
    points = [
        (one.mean_score if with_content or one.n >= _FEW else (one.lower + one.upper) / 2, one)
        for one in predictive.calibration.bins
        if one.mean_score is not None
    ]
    confusion = predictive.confusion
    matrix = _binary_matrix(confusion, with_content=with_content) if confusion else None
    return ClassifierSections(predictive, matrix, points, classes)
