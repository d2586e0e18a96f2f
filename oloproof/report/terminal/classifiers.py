"""A classifier's tables, for the terminal."""

from string import ascii_uppercase

from oloproof.report.classifiers import (
    ClassReport,
    ClassScores,
    PredictiveTables,
    label_text,
)
from oloproof.report.terminal import Terminal
from oloproof.report.text import shortened
from oloproof_projections.display import percent

_MATRIX_CLASSES, _ROWS, _LABEL, _HEADER = 8, 10, 60, 32


def _label(label: object) -> str:
    return shortened(label_text(label), _LABEL)


def _share(rate: float | None) -> str:
    return "-" if rate is None else percent(rate)


def _left_out(count: int, withheld: int = 0) -> str:
    away = f", {withheld} of them withheld or erased" if withheld else ""
    return f"; {count} left out{away}" if count else ""


def show_predictive(out: Terminal, tables: PredictiveTables) -> None:
    """A table with nothing in it is left out."""
    confusion, calibration = tables.confusion, tables.calibration
    positive = _label(confusion.positive_label)
    right, wrong = confusion.true_positive, confusion.false_positive
    if right + wrong + confusion.true_negative + confusion.false_negative:
        out.line()
        left_out = _left_out(confusion.unobserved, tables.withheld)
        out.prose(f"Confusion, with {positive} as the positive class{left_out}")
        out.table(
            ["Truth", "Predicted positive", "Predicted negative"],
            [
                ["positive", str(right), str(confusion.false_negative)],
                ["negative", str(wrong), str(confusion.true_negative)],
            ],
        )
    if bins := [one for one in calibration.bins if one.n]:
        out.line()
        out.prose(f"Calibration{_left_out(calibration.unscored)}")
        out.table(
            ["Score", "Cases", "Mean score", "Truly positive"],
            [
                [
                    f"{b.lower:.3g} to {b.upper:.3g}",
                    str(b.n),
                    *map(_share, (b.mean_score, b.observed_rate)),
                ]
                for b in bins
            ],
        )
    if tables.thresholds and tables.thresholds.support:
        out.line()
        out.prose("Thresholds: a score at or above one is positive")
        out.table(
            ["Threshold", "Predicted positive", "Precision", "Recall"],
            [
                [
                    f"{p.threshold:g}",
                    str(p.predicted_positive),
                    *map(_share, (p.precision, p.recall)),
                ]
                for p in tables.thresholds.points
            ],
        )
    if whole := tables.aggregate:
        out.line()
        out.prose(
            f"{whole.average.capitalize()} average of {len(whole.per_class)} classes: precision "
            f"{_share(whole.precision)}, recall {_share(whole.recall)}"
        )


def _scores(one: ClassScores) -> list[str]:
    return [*map(_share, (one.precision, one.recall, one.f1)), str(one.support)]


def _show_matrix(out: Terminal, report: ClassReport) -> None:
    """Where the labels would make it too wide, rows are lettered and columns go by the letters."""
    labels = [one.label for one in report.classes]
    rows = [[0] * (len(labels) + 1) for _ in labels]
    for at, one in enumerate(report.classes):
        rows[at][at] = one.correct
    for cell in report.confusions:
        column = labels.index(cell.predicted) if cell.predicted in labels else -1
        rows[labels.index(cell.expected)][column] += cell.count
    invented = [cell.predicted for cell in report.confusions if cell.predicted not in labels]
    names = header = list(map(_label, labels))
    if sum(map(len, names)) > _HEADER:
        header = list(ascii_uppercase[: len(names)])
        names = [f"{letter} {name}" for letter, name in zip(header, names, strict=True)]
    header = header + ["other"] * bool(invented)
    out.table(
        ["Expected \\ predicted", *header, "Precision", "Recall", "F1", "Cases"],
        [
            [name, *map(str, counts[: len(header)]), *_scores(one)]
            for name, one, counts in zip(names, report.classes, rows, strict=True)
        ],
    )
    if odd := list(dict.fromkeys(map(_label, invented))):
        more = f" and {len(odd) - 5} more" if len(odd) > 5 else ""
        out.prose(f"Other predictions, which no case expects: {', '.join(odd[:5])}{more}")


def _show_weakest(out: Terminal, report: ClassReport) -> None:
    flawed = [one for one in report.classes if one.f1 is not None and one.f1 < 1]
    weakest = sorted(flawed, key=lambda one: one.f1 or 0)[:_ROWS]
    out.table(
        ["Weakest classes", "Precision", "Recall", "F1", "Cases"],
        [[_label(one.label), *_scores(one)] for one in weakest],
    )
    support = {one.label: one.support for one in report.classes}
    shown = report.confusions[:_ROWS]
    out.prose(
        f"The commonest confusions, {sum(cell.count for cell in shown)} of "
        f"{sum(cell.count for cell in report.confusions)} mistakes; --json has all:"
    )
    for cell in shown:
        share = f"{cell.count} of {support[cell.expected]}"
        out.prose(f"{share} {_label(cell.expected)} taken for {_label(cell.predicted)}", 2)


def show_classes(out: Terminal, report: ClassReport) -> None:
    """The whole matrix of a few classes; of many, the weakest and the commonest confusions."""
    out.line()
    out.prose(
        f"{report.criterion}: {len(report.classes)} classes, macro F1 {percent(report.macro_f1)} "
        f"on {report.observed} predictions{_left_out(report.unobserved, report.withheld)}"
    )
    if report.confusions:
        (_show_matrix if len(report.classes) <= _MATRIX_CLASSES else _show_weakest)(out, report)
