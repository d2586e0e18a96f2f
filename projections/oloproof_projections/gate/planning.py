"""How many cases a rule needs, under the policy's own method."""

from collections.abc import Callable
from math import ceil

import numpy as np
from msgspec import Struct, structs

from oloproof_events.history import History
from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Decision, Metric
from oloproof_events.vocabulary import Method, State
from oloproof_projections.display import percent, points
from oloproof_projections.gate.release import Release
from oloproof_projections.gate.rules import UNDECIDED_BY_INTERVAL, read_interval
from oloproof_projections.metrics.brackets import observed_group_means
from oloproof_projections.metrics.comparison import Comparison
from oloproof_projections.metrics.differences import paired_rate
from oloproof_projections.metrics.measuring import is_binary
from oloproof_projections.metrics.methods import Methods, undecided_sizes
from oloproof_projections.metrics.observations import Floats, Observations, observe
from oloproof_projections.stats import power, sample_size
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.means import bounded_mean, counted_mean
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.rates import pass_rate

_TOO_CLOSE = (
    f"the value is so near the limit that {sample_size.MOST_CASES:,} cases would not decide"
)
_PLANNED = (
    Method.pass_rate,
    Method.bounded_mean,
    Method.dirichlet,
    Method.quantile,
    Method.paired,
    Method.paired_conditional,
    Method.paired_exact,
    Method.paired_exact_known_side,
    Method.paired_quantile,
)


class Size(Struct, frozen=True, kw_only=True):
    """The eligible cases that give one rule an 80% chance of a decision, if `assumes` is true."""

    rule_id: str
    metric: str
    assumes: str | None = None
    outcome: State | None = None
    total_cases: int | None = None
    current_cases: int = 0
    more_cases: int | None = None
    total_groups: int | None = None
    """Where groups are the unit, how many of them the cases must come in."""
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


def _at_next_size(
    rule: Rule, metric: Metric, policy: ReleasePolicy, history: History, cases: int
) -> Methods:
    """The methods that a suite of a new size will get, once this look has been counted too."""
    sizes = undecided_sizes(history, rule.metric, difference=rule.compares)
    interval = metric.interval
    if interval and read_interval(rule, interval.lower, interval.upper)[1] in UNDECIDED_BY_INTERVAL:
        sizes.add(cases)
    return Methods.of(policy, stopping=policy.early_stopping, looks=len(sizes))


def _assuming(truth: str, methods: Methods) -> str:
    if methods.looks >= 2 and not methods.stopping:
        return f"{truth}, and the wider interval that follows {methods.looks} undecided sizes"
    return truth


def _paired(methods: Methods) -> sample_size.PairedInterval:
    return lambda fixed, broken, same: paired_rate(methods, fixed, broken, same, 0)[1]


def for_rate(rule: Rule, methods: Methods, rate: float, have: int = 0) -> Size:
    def interval(passed: int, failed: int) -> Estimate:
        if methods.any_look:
            counts = np.array([failed, passed])
            return counted_mean(np.arange(2.0), counts, 0, 0, 1, confidence=methods.confidence)
        return pass_rate(passed, failed, 0, confidence=methods.one_look_confidence)

    assumes = _assuming(f"a true rate of {percent(rate)}", methods)
    return _size(rule, rate, assumes, have, lambda c: power.cases_for_rate(rate, c, interval))


def for_difference(
    rule: Rule, methods: Methods, difference: float, discordance: float, have: int = 0
) -> Size:
    truth = (
        f"a true difference of {points(difference)} points, "
        f"with {percent(discordance)} of cases changing"
    )
    return _size(
        rule,
        difference,
        _assuming(truth, methods),
        have,
        lambda clears: power.pairs_for_difference(
            difference, discordance, clears, _paired(methods)
        ),
    )


def _for_values(
    rule: Rule,
    metric: Metric,
    seen: Observations,
    q: float | None,
    bounds: tuple[float, float] | None,
    methods: Methods,
) -> Size:
    values = _units(metric, seen)

    def search(clears: sample_size.Clears) -> int | None:
        if q:
            confidence = methods.one_look_confidence
            return power.cases_for_quantile(values, q, clears, confidence=confidence)
        return power.cases_for_mean(values, clears, _of_values(rule, q, bounds, methods))

    like = f"{'groups' if metric.n_groups else 'values'} like the {len(values):,} observed"
    size = _size(rule, metric.estimate or 0.0, _assuming(like, methods), metric.n_eligible, search)
    if not (metric.n_groups and size.total_cases):
        return size
    cases = ceil(size.total_cases * metric.n_eligible / metric.n_groups)
    more = max(cases - metric.n_eligible, 0)
    return structs.replace(size, total_groups=size.total_cases, total_cases=cases, more_cases=more)


def _units(metric: Metric, seen: Observations) -> Floats:
    """The independent values that the metric's interval rests on."""
    return observed_group_means(seen) if metric.n_groups else seen.seen


def _of_values(
    rule: Rule, q: float | None, bounds: tuple[float, float] | None, methods: Methods
) -> sample_size.ValuesInterval:
    if q:
        return lambda values: quantile(values, 0, q, confidence=methods.one_look_confidence)
    assert bounds
    floor, level = methods.bound(methods.for_paired_mean if rule.compares else methods.for_mean)
    return lambda values: bounded_mean(values, 0, *bounds, confidence=level, floor=floor)


def unplanned(rule: Rule, metric: Metric | None = None) -> Size | None:
    """Why no size can be given, if none can."""
    if rule.max_failures is not None:
        note = "it counts failures on the cases that ran, so it needs no more of them"
    elif metric and not metric.n_observed:
        note = "no case was observed, so there is nothing to plan from"
    elif metric and metric.method not in _PLANNED:
        note = f"no size can be planned for {metric.method or 'a metric with no interval'}"
    else:
        return None
    have = metric.n_eligible if metric else 0
    return Size(rule_id=rule.id, metric=rule.metric, current_cases=have, note=note)


def for_run(release: Release, rule: Rule) -> Size:
    """Takes what was observed as true, and the missing cases as mended."""
    state, info = release.candidate, release.candidate.definitions.metrics[rule.metric]
    metric = next(m for m in release.metrics if (m.metric, m.scope) == (rule.metric, GLOBAL))
    if refusal := unplanned(rule, metric):
        return refusal
    methods = _at_next_size(rule, metric, release.policy, release.history, state.started.cases)
    if is_binary(state, info) and not metric.n_groups:
        return for_rate(rule, methods, metric.estimate or 0.0, metric.n_eligible)
    bounds = state.definitions.range(info)
    return _for_values(rule, metric, observe(state, info), info.quantile, bounds, methods)


def _discordance(metric: Metric) -> float:
    return ((metric.n_fixed or 0) + (metric.n_broken or 0)) / metric.n_observed


def _next_comparison(comparison: Comparison, rule: Rule, metric: Metric) -> Methods:
    cases = comparison.candidate.started.cases
    return _at_next_size(rule, metric, comparison.policy, comparison.history, cases)


def for_comparison(comparison: Comparison, rule: Rule) -> Size:
    metric = comparison.difference(rule.metric, rule.scope)
    if refusal := unplanned(rule, metric):
        return refusal
    pairs = comparison.pairs_in(rule.metric, rule.scope)
    methods = _next_comparison(comparison, rule, metric)
    if pairs.binary and not metric.n_groups:
        return for_difference(
            rule, methods, metric.estimate or 0.0, _discordance(metric), metric.n_eligible
        )
    bounds = -metric.magnitude, metric.magnitude
    return _for_values(rule, metric, pairs.joint, pairs.info.quantile, bounds, methods)


def if_it_holds(comparison: Comparison, rule: Rule, decision: Decision) -> str | None:
    """The line under an undecided comparison: its size if the proportions stayed exactly as they
    are. That decides only about half the time, where `Size` is for 80%."""
    metric = comparison.difference(rule.metric, rule.scope)
    is_open = UNDECIDED_BY_INTERVAL.intersection(decision.reasons)
    if not is_open or metric.n_missing or unplanned(rule, metric):
        return None
    pairs, truth = comparison.pairs_in(rule.metric, rule.scope), metric.estimate or 0.0
    stopping = comparison.methods(rule.metric).stopping
    methods = structs.replace(_next_comparison(comparison, rule, metric), stopping=stopping)
    _, clears = _goal(rule, truth)
    if pairs.binary and not metric.n_groups:
        discordance = _discordance(metric)
        total = sample_size.pairs_if_difference_holds(truth, discordance, clears, _paired(methods))
        where = f" at {discordance:.0%} discordance"
    else:
        bounds = -metric.magnitude, metric.magnitude
        interval = _of_values(rule, pairs.info.quantile, bounds, methods)
        total = sample_size.cases_if_values_hold(_units(metric, pairs.joint), clears, interval)
        where = ""
    if total is None:
        return f"if the difference holds, {_TOO_CLOSE}"
    have, unit = metric.n_groups or metric.n_eligible, "group" if metric.n_groups else "paired case"
    total = max(total, have + 1)
    more = total - have
    return (
        f"about {more:,} more {unit}{'s' * (more > 1)} would decide it, if the difference "
        f"holds ({total:,} in total{where})"
    )
