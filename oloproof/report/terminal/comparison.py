"""A comparison, for the terminal."""

from oloproof.report.terminal import Terminal
from oloproof.report.terminal.gate import explained, show_blocks, show_slices, show_staleness
from oloproof.report.terminal.run import headline, show_figures
from oloproof.report.views import ComparisonView, RunView
from oloproof.report.wording import numbers
from oloproof.report.wording.conclusion import gate_line


def _show_decisions(out: Terminal, view: ComparisonView) -> None:
    """A run rule also gives the candidate's own figure, since the lines above are differences."""
    out.line("Decisions")
    for row, sentences in explained(view):
        parts = [row.rule.id, row.subject, row.requirement, row.decision.state, row.codes]
        out.prose("  ".join(parts), 2)
        own = None if row.rule.compares else f"The candidate alone: {row.finding}"
        for words in filter(None, [own, row.advice, *sentences]):
            out.prose(words, 4)
    show_blocks(out, view)


def show_comparison(out: Terminal, view: ComparisonView, policy_name: str | None = None) -> None:
    view = view.without_content() if out.is_public else view
    comparison, differences = view.comparison, view.tables[-1]
    out.prose(
        f"Comparison {comparison.id[:19]} of {comparison.candidate.run} against "
        f"{comparison.baseline.run} · {comparison.paired} paired cases"
    )
    for row in differences.overall:
        interval = f" {row.interval}" if row.metric.estimate is not None else ""
        out.prose(f"{row.subject}: {row.estimate}{interval} · {row.counts}")
    show_slices(out, view, differences)
    for name, changes in view.changes.items():
        verbs = ("Won", "Lost") if name in comparison.preferences else ("Fixed", "Broken")
        for verb, ids in zip(verbs, (changes.fixed, changes.broken), strict=True):
            if ids:
                out.prose(f"{verb} in {name} ({len(ids)}): {numbers.some(ids)}")
    if ids := view.now_crashing:
        out.prose(f"Now crashing ({len(ids)}): {numbers.some(ids)}")
    for remark in view.remarks:
        out.prose(remark)
    if view.gate:
        _show_decisions(out, view)
    if view.gate and not view.policy.comparison_rules:
        name = policy_name or "The policy"
        out.prose(f"{name} declares no comparison rule, so the differences decide nothing.")
    show_staleness(out, view)
    out.line(gate_line(view.gate) if view.gate else "Nothing was decided: there is no policy.")


def show_release(out: Terminal, run: RunView, view: ComparisonView) -> None:
    """A run's own figures, and then the one gate that it has against the project's baseline."""
    run = run.without_content() if out.is_public else run
    out.line(headline(run.state))
    show_figures(out, run, remarks=False)
    show_comparison(out, view)
