"""Metrics and rules in words. A bound is always rounded outwards."""

from collections.abc import Callable

from oloproof_events.policy import GLOBAL, Rule
from oloproof_events.results import Metric
from oloproof_projections.display import Rounding, percent, plain, points


def number(
    metric: Metric,
    value: float | None,
    rounding: Rounding = "estimate",
    *,
    difference: bool = False,
) -> str:
    if value is None:
        return "no estimate" if rounding == "estimate" else "no bound"
    if metric.unit == "rate":
        return (points if difference else percent)(value, rounding)
    return plain(value, metric.magnitude, rounding, whole=metric.unit == "count", signed=difference)


def estimate(metric: Metric, *, difference: bool = False, unit: str = "") -> str:
    unit = " points" if difference and metric.unit == "rate" else unit
    figure = number(metric, metric.estimate, difference=difference)
    return figure if metric.estimate is None else figure + unit


def interval(metric: Metric, *, difference: bool = False) -> str:
    if metric.interval is None:
        return "no interval"
    lower = number(metric, metric.interval.lower, "lower", difference=difference)
    return f"[{lower}, {number(metric, metric.interval.upper, 'upper', difference=difference)}]"


def counts(metric: Metric, *, difference: bool = False, brief: bool = False) -> str:
    """`brief` leaves out the counts that are zero."""
    if difference:
        seen = f"{metric.n_observed} paired"
    elif metric.observed_failures is not None and metric.n_flaky is None and metric.replicates == 1:
        seen = f"{metric.n_observed - metric.observed_failures} / {metric.n_observed} observed"
    else:
        seen = f"{metric.n_observed} observed"
    excluded = metric.n_total - metric.n_eligible
    others = {"missing": metric.n_missing, "excluded": excluded, "flaky": metric.n_flaky}
    shown = [f"{n} {name}" for name, n in others.items() if n or not (brief or n is None)]
    corrected = ["corrected by labels"] * metric.is_corrected
    groups = [f"mean over {metric.n_groups} groups"] if metric.n_groups else []
    return " · ".join([seen, *shown, *groups, *corrected])


def exclusions(metric: Metric) -> str:
    return ", ".join(f"{item.count} {item.reason.replace('_', ' ')}" for item in metric.exclusions)


def scoped(name: str, scope: str) -> str:
    return name if scope == GLOBAL else f"{name} [{scope.removeprefix('slice/')}]"


def requirement(rule: Rule, metric: Metric, unit: str = "") -> str:
    """What the rule asks, such as "at least 70%" or "non-inferiority, margin 10.0 points"."""
    is_rate = metric.unit == "rate"
    if rule.max_failures is not None:
        return f"at most {rule.max_failures} failure{'s' * (rule.max_failures != 1)}"
    if not rule.compares:
        words, limit = (
            ("at least", rule.min) if rule.min is not None else ("at most", rule.max or 0)
        )
        return f"{words} {amount(metric, limit)}{unit}"
    words = str(rule.kind).replace("_", "-")
    if rule.margin is not None:
        margin = (
            f"{round(rule.margin * 100, 10)} points" if is_rate else f"{rule.margin:.10g}{unit}"
        )
        words += f", margin {margin}"
    return words + (", lower is better" if rule.direction == "max" else "")


def demand(rule: Rule, metric: Metric, unit: str = "") -> str:
    """What the rule asks, for a reader who does not know the names of the comparison rules."""
    if not rule.compares:
        return requirement(rule, metric, unit)
    margin = amount(metric, rule.margin or 0, difference=True) + unit
    if rule.kind == "equivalence":
        return f"within {margin} of the baseline"
    better, worse = ("lower", "above") if rule.direction == "max" else ("higher", "below")
    if rule.kind == "superiority":
        return f"{better} than the baseline"
    return f"at most {margin} {worse} the baseline"


def amount(metric: Metric, value: float, *, difference: bool = False) -> str:
    """A threshold or a margin, with every digit that the policy gave it."""
    if metric.unit != "rate":
        return f"{value:.10g}"
    return f"{value * 100:.10g}{' points' if difference else '%'}"


def failures(metric: Metric) -> str:
    """What a rule on the count of failures reads."""
    count, possible = metric.observed_failures or 0, metric.possible_failures
    return f"{count} failure{'s' * (count != 1)}" + f", {possible} unknown" * bool(possible)


def finding(rule: Rule, metric: Metric, unit: str = "") -> str:
    """What was found, in the terms of the rule."""
    if not metric.n_total:
        return "not measured"
    if rule.max_failures is not None:
        return failures(metric)
    difference = rule.compares
    figure = estimate(metric, difference=difference, unit=unit)
    return f"{figure} {interval(metric, difference=difference)}"


def confidence(level: float) -> str:
    return f"{level * 100:g}%"


def some(names: list[str], limit: int = 8, form: Callable[[str], str] = str) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(form, names[:limit])) + more
