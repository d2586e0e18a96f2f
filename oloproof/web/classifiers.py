"""A classifier's tables, laid out for the page. A class's label is content."""

from collections import Counter
from math import ceil
from typing import Any

from msgspec import Struct, structs

from oloproof.report import classifiers as tables
from oloproof.report.text import shortened
from oloproof_projections.run.cases import Cases

_GRID_CLASSES, _ROWS, _SHADES = 12, 12, 4
_FEW = 5
"""The mean score of fewer cases than this all but gives away their outputs."""


class Matrix(Struct, frozen=True):
    """A row for each true class, whose cells are a count and a shade."""

    columns: list[str]
    rows: list[tuple[str, list[tuple[int, int]]]]


class Classes(Struct, frozen=True):
    report: tables.ClassReport
    """With its labels as text, its weakest classes first, and both of its lists cut short."""
    count: int
    matrix: Matrix | None


class Classifiers(Struct, frozen=True):
    predictive: tables.PredictiveTables | None
    confusion: Matrix | None
    points: list[tuple[float, tables.Bin]]
    """Each bin that has cases, with the score at which it is drawn."""
    classes: list[Classes]


def _matrix(names: list[str], counts: list[list[int]]) -> Matrix:
    """A cell is shaded by its share of its row."""
    rows = [
        (name, [(count, count and ceil(_SHADES * count / sum(row))) for count in row])
        for name, row in zip(names, counts, strict=False)
    ]
    return Matrix(names, rows)


def _named(label: Any) -> str:
    return shortened(tables.label_text(label), 80)


def _classes(report: tables.ClassReport, *, with_content: bool) -> Classes:
    names = {
        one.label: _named(one.label) if with_content else f"class {at}"
        for at, one in enumerate(report.classes, 1)
    }

    def name(label: Any) -> str:
        return names.get(label) or (_named(label) if with_content else "(other)")

    matrix = None
    if len(names) <= _GRID_CLASSES:
        places = {label: at for at, label in enumerate(names)}
        cells = Counter({(at, at): one.correct for at, one in enumerate(report.classes)})
        for cell in report.confusions:
            cells[places[cell.expected], places.get(cell.predicted, len(places))] += cell.count
        columns = [*names.values(), "(other)"][: 1 + max(column for _, column in cells)]
        counts = [[cells[row, column] for column in range(len(columns))] for row in places.values()]
        matrix = _matrix(columns, counts)
    weakest = sorted(report.classes, key=lambda one: one.f1 or 0)[:_ROWS]
    shown = structs.replace(
        report,
        classes=[structs.replace(one, label=name(one.label)) for one in weakest],
        confusions=[
            tables.Cell(name(cell.expected), name(cell.predicted), cell.count)
            for cell in report.confusions[:_ROWS]
        ],
    )
    return Classes(shown, len(names), matrix)


def described(cases: Cases, *, with_content: bool) -> Classifiers:
    classes = [_classes(one, with_content=with_content) for one in tables.class_reports(cases)]
    predictive = tables.predictive_tables(cases)
    if predictive is None:
        return Classifiers(None, None, [], classes)
    found = predictive.confusion
    positive = f"positive ({_named(found.positive_label)})" if with_content else "positive"
    confusion = _matrix(
        [positive, "negative"],
        [[found.true_positive, found.false_negative], [found.false_positive, found.true_negative]],
    )
    points = [
        (one.mean_score if with_content or one.n >= _FEW else (one.lower + one.upper) / 2, one)
        for one in predictive.calibration.bins
        if one.mean_score is not None
    ]
    return Classifiers(predictive, confusion, points, classes)
