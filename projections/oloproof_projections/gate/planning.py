"""How many cases a rule needs, under the policy's own method."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.results import Decision, Metric
from oloproof_events.vocabulary import Method, Reason, State
from oloproof_projections.display import percent, points
from oloproof_projections.gate.rules import read_interval
from oloproof_projections.metrics.comparison import Comparison
from oloproof_projections.metrics.differences import paired_rate
from oloproof_projections.metrics.measuring import is_binary
from oloproof_projections.metrics.observations import Floats, observe
from oloproof_projections.run.state import RunState
from oloproof_projections.stats import power, sample_size
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.rates import pass_rate

_OPEN = {
    Reason.interval_overlaps_zero,
    Reason.interval_overlaps_margin,
    Reason.interval_overlaps_margins,
    Reason.interval_unbounded,
}
_TOO_CLOSE = (
    f"the value is so near the limit that {sample_size.MOST_CASES:,} cases would not decide"
)
_PLANNED = (Method.pass_rate, Method.bounded_mean, Method.quantile, Method.paired_quantile)
_PAIRED = (Method.paired, Method.paired_conditional, Method.paired_exact)


class Size(Struct, frozen=True, kw_only=True):
    """The eligible cases that give one rule an 80% chance of a decision, if `assumes` is true."""

    rule_id: str
    metric: str
    assumes: str | None = None
    outcome: State | None = None
    total_cases: int | None = None
    current_cases: int = 0
    more_cases: int | None = None
    note: str | None = None


def _goal(rule: Rule, truth: float) -> tuple[State, sample_size.Clears]:
    """The state that the true value itself would get, and whether an interval reaches it."""
    state, _ = read_interval(rule, truth, truth)
    return state, lambda found: read_interval(rule, found.lower, found.upper)[0] is state


def _size(
    rule: Rule,
    truth: float,
    assumes: str,
    have: int,
    search: Callable[[sample_size.Clears], int | None],
) -> Size:
    outcome, clears = _goal(rule, truth)
    total = search(clears)
    return Size(
        rule_id=rule.id,
        metric=rule.metric,
        assumes=assumes,
        outcome=outcome if total else None,
        total_cases=total,
        current_cases=have,
        more_cases=total and max(total - have, 0),
        note=None if total else _TOO_CLOSE,
    )


def _paired(method: Method, confidence: float) -> sample_size.PairedInterval:
    return lambda fixed, broken, same: paired_rate(method, fixed, broken, same, 0, confidence)[1]


def for_rate(rule: Rule, policy: ReleasePolicy, rate: float, have: int = 0) -> Size:
    confidence = policy.confidence_level

    def interval(passed: int, failed: int) -> Estimate:
        if policy.early_stopping:
            return bounded_mean(
                np.repeat([1.0, 0.0], [passed, failed]), 0, 0, 1, confidence=confidence
            )
        return pass_rate(passed, failed, 0, confidence=confidence)

    assumes = f"a true rate of {percent(rate)}"
    return _size(rule, rate, assumes, have, lambda c: power.cases_for_rate(rate, c, interval))


def for_difference(
    rule: Rule, policy: ReleasePolicy, difference: float, discordance: float, have: int = 0
) -> Size:
    method = Method.paired if policy.early_stopping else Method(policy.difference_method)
    interval = _paired(method, policy.confidence_level)
    return _size(
        rule,
        difference,
        f"a true difference of {points(difference)} points, "
        f"with {percent(discordance)} of cases changing",
        have,
        lambda clears: power.pairs_for_difference(difference, discordance, clears, interval),
    )


def _for_values(
    rule: Rule,
    metric: Metric,
    values: Floats,
    q: float | None,
    bounds: tuple[float, float] | None,
    confidence: float,
) -> Size:
    def search(clears: sample_size.Clears) -> int | None:
        if q:
            return power.cases_for_quantile(values, q, clears, confidence=confidence)
        return power.cases_for_mean(values, clears, _of_values(q, bounds, confidence))

    assumes = f"values like the {len(values):,} observed"
    return _size(rule, metric.estimate or 0.0, assumes, metric.n_eligible, search)


def _of_values(
    q: float | None, bounds: tuple[float, float] | None, confidence: float
) -> sample_size.ValuesInterval:
    if q:
        return lambda values: quantile(values, 0, q, confidence=confidence)
    assert bounds
    return lambda values: bounded_mean(values, 0, *bounds, confidence=confidence)


def unplanned(rule: Rule, metric: Metric | None = None) -> Size | None:
    """Why no size can be given, if none can."""
    if rule.max_failures is not None:
        note = "it counts failures on the cases that ran, so it needs no more of them"
    elif metric and not metric.n_observed:
        note = "no case was observed, so there is nothing to plan from"
    elif metric and metric.method not in (*_PLANNED, *_PAIRED):
        note = f"no size can be planned for {metric.method or 'a metric with no interval'}"
    else:
        return None
    have = metric.n_eligible if metric else 0
    return Size(rule_id=rule.id, metric=rule.metric, current_cases=have, note=note)


def for_run(state: RunState, rule: Rule, metric: Metric, policy: ReleasePolicy) -> Size:
    """Takes what was observed as true, and the missing cases as mended."""
    info = state.definitions.metrics[rule.metric]
    if refusal := unplanned(rule, metric):
        return refusal
    if is_binary(state, info):
        return for_rate(rule, policy, metric.estimate or 0.0, metric.n_eligible)
    values, bounds = observe(state, info).seen, state.definitions.range(info)
    return _for_values(rule, metric, values, info.quantile, bounds, policy.confidence_level)


def _discordance(metric: Metric) -> float:
    return ((metric.n_fixed or 0) + (metric.n_broken or 0)) / metric.n_observed


def for_comparison(comparison: Comparison, rule: Rule) -> Size:
    metric, policy = comparison.difference(rule.metric, rule.scope), comparison.policy
    if refusal := unplanned(rule, metric):
        return refusal
    pairs = comparison.pairs_in(rule.metric, rule.scope)
    if pairs.binary:
        return for_difference(
            rule, policy, metric.estimate or 0.0, _discordance(metric), metric.n_eligible
        )
    bounds = -metric.magnitude, metric.magnitude
    return _for_values(
        rule, metric, pairs.joint.seen, pairs.info.quantile, bounds, policy.confidence_level
    )


def if_it_holds(comparison: Comparison, rule: Rule, decision: Decision) -> str | None:
    """The line under an undecided comparison: its size if the proportions stayed exactly as they
    are. That decides only about half the time, where `Size` is for 80%."""
    metric, confidence = (
        comparison.difference(rule.metric, rule.scope),
        comparison.policy.confidence_level,
    )
    if not _OPEN & set(decision.reasons) or metric.n_missing or unplanned(rule, metric):
        return None
    pairs, truth = comparison.pairs_in(rule.metric, rule.scope), metric.estimate or 0.0
    _, clears = _goal(rule, truth)
    if pairs.binary and metric.method:
        interval = _paired(metric.method, confidence)
        total = sample_size.pairs_if_difference_holds(truth, _discordance(metric), clears, interval)
        at = f" at {_discordance(metric):.0%} discordance"
    else:
        of_values = _of_values(
            pairs.info.quantile, (-metric.magnitude, metric.magnitude), confidence
        )
        total, at = sample_size.cases_if_values_hold(pairs.joint.seen, clears, of_values), ""
    if total is None:
        return f"if the difference holds, {_TOO_CLOSE}"
    total = max(total, metric.n_eligible + 1)
    more = total - metric.n_eligible
    return (
        f"about {more:,} more paired case{'s' * (more > 1)} would decide it, if the difference "
        f"holds ({total:,} in total{at})"
    )
