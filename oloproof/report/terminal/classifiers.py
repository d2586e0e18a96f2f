"""A classifier's tables, for the terminal."""

from string import ascii_uppercase

from oloproof.report.classifiers import ClassifierTables, PredictiveTables, label_text
from oloproof.report.terminal import Terminal
from oloproof.report.wording.numbers import some
from oloproof.report.wording.text import shortened
from oloproof_projections.display import percent
from oloproof_projections.metrics.classification import (
    CalibrationTable,
    ClassReport,
    ClassScores,
    Confusion,
    Thresholds,
    label_key,
)

_MATRIX_CLASSES, _ROWS, _LABEL, _HEADER = 8, 10, 60, 32


def _label(label: object) -> str:
    return shortened(label_text(label), _LABEL)


def _share(rate: float | None) -> str:
    return "-" if rate is None else percent(rate)


def _left_out(count: int, withheld: int = 0) -> str:
    away = f", {withheld} of them withheld or erased" if withheld else ""
    return f"; {count} left out{away}" if count else ""


def _show_confusion(out: Terminal, confusion: Confusion, withheld: int) -> None:
    rows = [
        ["positive", confusion.true_positive, confusion.false_negative],
        ["negative", confusion.false_positive, confusion.true_negative],
    ]
    out.line()
    out.prose(
        f"Confusion, with {_label(confusion.positive_label)} as the positive class"
        f"{_left_out(confusion.unobserved, withheld)}"
    )
    header = ["Truth", "Predicted positive", "Predicted negative"]
    out.table(header, [list(map(str, row)) for row in rows])
    if confusion.unanswered_positive:
        out.prose(f"{confusion.unanswered_positive} more positive case(s) got no answer.")


def _show_calibration(out: Terminal, calibration: CalibrationTable) -> None:
    rows = [
        [f"{b.lower:.3g} to {b.upper:.3g}", str(b.n), _share(b.mean_score), _share(b.observed_rate)]
        for b in calibration.bins
        if b.n
    ]
    if rows:
        subject = " of the confidence in the predicted label" * calibration.top_label
        out.line()
        out.prose(f"Calibration{subject}{_left_out(calibration.unscored)}")
        observed = "Right" if calibration.top_label else "Truly positive"
        out.table(["Score", "Cases", "Mean score", observed], rows)


def _show_thresholds(out: Terminal, thresholds: Thresholds) -> None:
    out.line()
    out.prose(f"Thresholds: a score at or above one is positive{_left_out(thresholds.unscored)}")
    out.table(
        ["Threshold", "Predicted positive", "Precision", "Recall"],
        [
            [f"{p.threshold:g}", str(p.predicted_positive), _share(p.precision), _share(p.recall)]
            for p in thresholds.points
        ],
    )


def _show_predictive(out: Terminal, tables: PredictiveTables) -> None:
    if tables.confusion:
        _show_confusion(out, tables.confusion, tables.withheld)
    _show_calibration(out, tables.calibration)
    if tables.thresholds and tables.thresholds.support:
        _show_thresholds(out, tables.thresholds)
    if tables.lacks_positive:
        out.line()
        out.prose("For calibration and thresholds, set `predictive.positive` to one of the labels.")
    if whole := tables.aggregate:
        rest = f"; the {whole.unanswered} with no answer are left out" * (whole.unanswered > 0)
        out.line()
        out.prose(
            f"{whole.average.capitalize()} average of {len(whole.per_class)} classes: precision "
            f"{_share(whole.precision)}, recall {_share(whole.recall)}{rest}"
        )


def _score_header(report: ClassReport) -> list[str]:
    return ["No answer"] * bool(report.unanswered) + ["Precision", "Recall", "F1", "Cases"]


def _scores(report: ClassReport, one: ClassScores) -> list[str]:
    unanswered = [str(one.unanswered)] * bool(report.unanswered)
    return [*unanswered, *map(_share, (one.precision, one.recall, one.f1)), str(one.support)]


def _show_matrix(out: Terminal, report: ClassReport) -> None:
    """If the labels would make the table too wide, rows get letters, which head the columns."""
    cells, known = report.matrix(), {label_key(one.label) for one in report.classes}
    invented = [c.predicted for c in report.confusions if label_key(c.predicted) not in known]
    names = header = [_label(one.label) for one in report.classes]
    if sum(map(len, names)) > _HEADER:
        header = list(ascii_uppercase[: len(names)])
        names = [f"{letter} {name}" for letter, name in zip(header, names, strict=True)]
    columns = [*range(len(names)), *[None] * bool(invented)]
    out.table(
        ["Expected \\ predicted", *header, *["other"] * bool(invented), *_score_header(report)],
        [
            [names[row], *(str(cells[row, column]) for column in columns), *_scores(report, one)]
            for row, one in enumerate(report.classes)
        ],
    )
    if odd := list(dict.fromkeys(map(_label, invented))):
        out.prose(f"Other predictions, which no case expects: {some(odd, 5)}")


def _show_weakest(out: Terminal, report: ClassReport) -> None:
    flawed = [one for one in report.classes if one.f1 is not None and one.f1 < 1]
    weakest = sorted(flawed, key=lambda one: one.f1 or 0)[:_ROWS]
    out.table(
        ["Weakest classes", *_score_header(report)],
        [[_label(one.label), *_scores(report, one)] for one in weakest],
    )
    support = {label_key(one.label): one.support for one in report.classes}
    if shown := report.confusions[:_ROWS]:
        out.prose(
            f"The commonest confusions, {sum(cell.count for cell in shown)} of "
            f"{sum(cell.count for cell in report.confusions)} mistakes; --json has all, and "
            "`oloproof report` draws the matrix:"
        )
    for cell in shown:
        share = f"{cell.count} of {support[label_key(cell.expected)]}"
        out.prose(f"{share} {_label(cell.expected)} taken for {_label(cell.predicted)}", 2)


def _show_classes(out: Terminal, report: ClassReport) -> None:
    """The whole matrix of a few classes; of many, the weakest and the commonest confusions."""
    unanswered = f" and {report.unanswered} case(s) with no answer" * (report.unanswered > 0)
    out.line()
    out.prose(
        f"{report.criterion or 'Predicted labels'}: {len(report.classes)} classes, macro F1 "
        f"{percent(report.macro_f1)} on {report.observed} predictions{unanswered}"
        f"{_left_out(report.withheld, report.withheld)}"
    )
    if report.confusions or report.unanswered:
        (_show_matrix if len(report.classes) <= _MATRIX_CLASSES else _show_weakest)(out, report)


def show_classifier(out: Terminal, tables: ClassifierTables) -> None:
    if tables.predictive:
        _show_predictive(out, tables.predictive)
    for report in tables.matrices:
        _show_classes(out, report)
