"""Decisions and metrics, for a run and a comparison alike."""

from collections.abc import Iterator

from oloproof.report.rows import MetricRow, MetricTable, RuleRow, by_metric, notable
from oloproof.report.terminal import Terminal
from oloproof.report.views import View
from oloproof_events.vocabulary import State

_SLICES_SHOWN, _WIDE = 60, 120


def explained(view: View) -> Iterator[tuple[RuleRow, list[str]]]:
    """Each rule with its sentences. A step that several rules share is given once, and a rule that
    simply passed needs no reason, but its caveats are still shown."""
    given = set(view.blocks.next_steps if view.block_codes else ())
    for row in view.rules:
        said = row.explanation
        steps = [step for step in said.next_steps if step not in given]
        given.update(steps)
        plain = row.decision.state is State.PASS and not said.next_steps
        yield row, ([] if plain else [" ".join(said.reasons + steps)]) + said.caveats


def show_staleness(out: Terminal, view: View) -> None:
    if view.stale_warning:
        out.prose(view.stale_warning)


def show_decisions(out: Terminal, view: View) -> None:
    view = view.without_content() if out.is_public else view
    rules = view.rules
    show_staleness(out, view)
    out.table(
        ["Rule", "Metric", "State", "Reason"],
        [[row.rule.id, row.subject, row.decision.state, row.codes] for row in rules],
    )
    for row, sentences in explained(view):
        if sentences:
            out.prose(f"{row.rule.id} ({row.requirement}): {' '.join(sentences)}")
    show_blocks(out, view)


def show_blocks(out: Terminal, view: View) -> None:
    if view.block_codes:
        sentences = " ".join(view.blocks.reasons + view.blocks.next_steps)
        out.prose(f"{', '.join(view.block_codes)}: {sentences}")


def metric_cells(row: MetricRow) -> list[str]:
    return [row.subject + " *" * row.metric.marked, row.estimate, row.interval, row.counts]


def _narrow_cells(slices: list[MetricRow]) -> list[list[str]]:
    """For a narrow terminal, each metric is named once, above its slices."""
    cells = []
    for name, rows in by_metric(slices).items():
        cells.append([name, "", "", ""])
        for row in rows:
            title, counts = f"  {row.slice}{' *' * row.metric.marked}", row.brief_counts
            cells.append([title, row.estimate, row.interval, counts])
    return cells


def show_slices(out: Terminal, view: View, table: MetricTable) -> None:
    if shown := notable(table.slices, _SLICES_SHOWN):
        wide = out.width is None or out.width >= _WIDE
        cells = list(map(metric_cells, shown)) if wide else _narrow_cells(shown)
        out.table(["Slice", "Estimate", "Interval", "Cases"], cells)
    if any(row.metric.marked for row in shown):
        out.prose("* differs from the whole suite by more than chance explains.")
    if len(shown) < len(table.slices):
        out.prose(f"These are the marked and the largest of {len(table.slices)}; --json has all.")
    if view.hidden_slices:
        out.prose(f"The values of {view.hidden_slices} slice(s) are content, and not shown in CI.")
