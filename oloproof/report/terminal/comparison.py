"""A comparison, for the terminal."""

from oloproof.report import numbers
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.gate import explanation, gate_line, show_gate_reasons, show_slices
from oloproof.report.views import ComparisonView


def show_comparison(out: Terminal, view: ComparisonView, policy_name: str | None = None) -> None:
    comparison = view.comparison
    candidate, baseline = comparison.candidate, comparison.baseline
    out.prose(
        f"Comparison {comparison.id[:19]} of {candidate.run} against {baseline.run} · "
        f"{comparison.paired} paired cases"
    )
    for metric in view.overall:
        out.prose(
            f"{metric.metric}: {numbers.estimate(metric, difference=True)} "
            f"{numbers.interval(metric, difference=True)} · "
            f"{numbers.counts(metric, difference=True)}"
        )
    show_slices(out, view)
    for name, changes in view.changes.items():
        for verb, ids in (("Fixed", changes.fixed), ("Broken", changes.broken)):
            if ids:
                out.prose(f"{verb} in {name} ({len(ids)}): {numbers.some(ids)}")
    for note in view.notes:
        out.prose(note)
    if view.gate is None:
        out.prose("Nothing was decided: there is no policy.")
        return
    out.line("Decisions")
    for rule, decision, metric in view.rulings:
        parts = [
            rule.id,
            numbers.scoped(rule.metric, rule.scope),
            numbers.requirement(rule, metric),
        ]
        out.prose("  ".join([*parts, decision.state, ", ".join(decision.reasons)]), 2)
        advice = [view.advice[rule.id]] if rule.id in view.advice else []
        for words in advice + explanation(rule, decision, metric):
            out.prose(view.addressed(words), 4)
    show_gate_reasons(out, view)
    if not view.policy.comparison_rules:
        name = policy_name or "The policy"
        out.prose(f"{name} declares no comparison rule, so the differences decide nothing.")
    out.line(gate_line(view.gate))
