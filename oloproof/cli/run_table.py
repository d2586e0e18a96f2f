"""Stored runs as a table."""

from collections.abc import Callable, Sequence

from msgspec import structs

from oloproof.api.listing import ListedRun
from oloproof.cli.shell import out
from oloproof.report.wording import numbers
from oloproof.report.wording.cost import dollars
from oloproof.report.wording.params import params_words
from oloproof_events.vocabulary import RunStatus


def as_shown(row: ListedRun) -> ListedRun:
    """Parameters are content, which a CI log does not get."""
    return structs.replace(row, params={}) if out().is_public else row


def _system(row: ListedRun) -> str:
    notes = {
        "baseline": row.is_baseline,
        "part": row.part and not row.diagnoses,
        f"diagnosis of {(row.diagnoses or '')[-8:]}": row.diagnoses,
        f"sweep {(row.sweep or '')[-8:]}": row.sweep,
        "imported": row.imported,
        f"{(row.rejudges or '')[-8:]} judged again": row.rejudges and not row.against,
        f"{(row.rejudges or '')[-8:]} against {(row.against or '')[-8:]}": row.against,
    }
    said = ", ".join(words for words, applies in notes.items() if applies)
    return f"{row.system} {row.system_version or ''}".strip() + f" ({said})" * bool(said)


def _score(row: ListedRun) -> str:
    metric = row.headline
    if not metric or metric.estimate is None:
        return ""
    interval = f" {numbers.interval(metric)}" if metric.interval and not row.part else ""
    return f"{metric.metric} {numbers.estimate(metric)}{interval}"


def _status(row: ListedRun) -> str:
    if row.dropped:
        return "dropped from the race"
    return "" if row.part and row.status is RunStatus.DECIDED else row.status


_COLUMNS: dict[str, Callable[[ListedRun], str]] = {
    "Run": lambda row: row.run_id,
    "Name": lambda row: row.name or "",
    "Score": _score,
    "Gate": lambda row: f"{row.release_action} (exit {row.exit_code})" * bool(row.release_action),
    "Parameters": lambda row: params_words(row.params),
    "System": _system,
    "Cases": lambda row: "some of " * row.dropped + str(row.cases),
    "Cost": lambda row: (
        "" if row.cost_usd is None else dollars(row.cost_usd, floor=row.cost_is_floor)
    ),
    "Status": _status,
    "Started": lambda row: f"{row.started.astimezone():%Y-%m-%d %H:%M}",
}


def show_runs(rows: Sequence[ListedRun]) -> None:
    """A column that no run has a value for is left out."""
    columns = {name: [cell(as_shown(row)) for row in rows] for name, cell in _COLUMNS.items()}
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    out().table(list(columns), list(zip(*columns.values(), strict=True)))
