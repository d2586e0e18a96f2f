"""A gate's decisions in words, for a run and a comparison alike."""

from itertools import chain

from oloproof.report import numbers
from oloproof.report.terminal import Terminal
from oloproof.report.views import View
from oloproof_events.policy import Rule
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.vocabulary import Method, Reason, State
from oloproof_projections.gate.reasons import MEANINGS

_SLICES_SHOWN, _WIDE = 60, 120


def gate_line(gate: Gate) -> str:
    return f"Gate: {gate.release_action} (exit {gate.exit_code})"


def in_words(reasons: tuple[Reason, ...]) -> str:
    sentences = [MEANINGS[reason].sentence for reason in reasons]
    return " ".join([*sentences, MEANINGS[reasons[0]].next_step])


def caveats(decision: Decision, metric: Metric) -> list[str]:
    """What a reader of this decision must not miss, whatever its state."""
    found = []
    said = {Reason.no_observations, Reason.workspace_cannot_decide} & {*decision.reasons}
    if not metric.n_observed and not said:
        found.append(MEANINGS[Reason.no_observations].sentence)
    if metric.exclusions:
        left_out = metric.n_total - metric.n_eligible
        found.append(
            f"It leaves out {left_out} of {metric.n_total} cases: {numbers.exclusions(metric)}."
        )
    if metric.method is Method.corrected and decision.state not in (State.PASS, State.FAIL):
        found.append(
            "Its interval is corrected by a sample of labels, and each drawn case without one "
            "widens it."
        )
    if Reason.cost_ceiling_exceeded in decision.reasons and decision.state is State.PASS:
        found.append(in_words((Reason.cost_ceiling_exceeded,)))
    return found


def explanation(rule: Rule, decision: Decision, metric: Metric) -> list[str]:
    """Nothing for a plain PASS."""
    words = [] if decision.state is State.PASS else [in_words(decision.reasons)]
    return words + caveats(decision, metric)


def show_decisions(out: Terminal, view: View) -> None:
    out.table(
        ["Rule", "Metric", "State", "Reason"],
        [
            [d.rule_id, numbers.scoped(d.metric, d.scope), d.state, ", ".join(d.reasons)]
            for _, d, _ in view.rulings
        ],
    )
    for rule, decision, metric in view.rulings:
        if words := explanation(rule, decision, metric):
            said = view.addressed(" ".join(words))
            out.prose(f"{rule.id} ({numbers.requirement(rule, metric)}): {said}")
    show_gate_reasons(out, view)


def show_gate_reasons(out: Terminal, view: View) -> None:
    if view.gate and view.gate.reasons:
        out.prose(view.addressed(in_words(view.gate.reasons)))


def metric_rows(metrics: list[Metric], *, difference: bool = False) -> list[list[str]]:
    return [
        [
            numbers.scoped(metric.metric, metric.scope) + " *" * metric.marked,
            numbers.estimate(metric, difference=difference),
            numbers.interval(metric, difference=difference),
            numbers.counts(metric, difference=difference),
        ]
        for metric in metrics
    ]


def notable(slices: list[Metric], limit: int) -> list[Metric]:
    """In their order; if there are too many, the marked ones and then the largest."""
    kept = {id(m) for m in sorted(slices, key=lambda m: (not m.marked, -m.n_eligible))[:limit]}
    return [metric for metric in slices if id(metric) in kept]


def _show_by_metric(
    out: Terminal, slices: list[Metric], rows: list[list[str]], *, difference: bool
) -> None:
    """Where there is little room: each metric is named once, above its slices."""
    grouped: dict[str, list[list[str]]] = {}
    for metric, row in zip(slices, rows, strict=True):
        name = f"  {metric.scope.removeprefix('slice/')}{' *' * metric.marked}"
        cases = numbers.counts(metric, difference=difference, brief=True).replace(" observed", "")
        group = grouped.setdefault(metric.metric, [[metric.metric, "", "", ""]])
        group.append([name, *row[1:3], cases])
    out.table(["Slice", "Estimate", "Interval", "Cases"], [*chain(*grouped.values())])


def show_slices(out: Terminal, view: View) -> None:
    shown = notable(view.slices, _SLICES_SHOWN)
    if not shown:
        return
    rows = metric_rows(shown, difference=view.is_comparison)
    if out.width is None or out.width >= _WIDE:
        out.table(["Slice", "Estimate", "Interval", "Cases"], rows)
    else:
        _show_by_metric(out, shown, rows, difference=view.is_comparison)
    if any(metric.marked for metric in shown):
        out.prose("* differs from the whole suite by more than chance explains.")
    if len(shown) < len(view.slices):
        out.prose(f"These are the marked and the largest of {len(view.slices)}; --json has all.")
