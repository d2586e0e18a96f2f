"""What an interval, or a count, says about a rule."""

from math import inf

from oloproof_events.policy import Rule
from oloproof_events.vocabulary import Reason, State

Reading = tuple[State, Reason]

UNDECIDED_BY_INTERVAL = frozenset(
    {
        Reason.interval_overlaps_threshold,
        Reason.interval_overlaps_zero,
        Reason.interval_overlaps_margin,
        Reason.interval_overlaps_margins,
        Reason.interval_unbounded,
        Reason.interval_monte_carlo_uncertain,
        Reason.judge_bias_could_change_outcome,
    }
)
"""The rule read its interval, and so had a chance to pass."""


def _sides(rule: Rule, lower: float | None, upper: float | None) -> tuple[float, float]:
    """An absent bound is infinite, so every test on it is false. Lower-is-better is mirrored."""
    low, high = -inf if lower is None else lower, inf if upper is None else upper
    return (-high, -low) if rule.compares and rule.direction == "max" else (low, high)


def read_interval(rule: Rule, lower: float | None, upper: float | None) -> Reading:
    low, high = _sides(rule, lower, upper)
    margin = rule.margin or 0.0
    if rule.min is not None:
        passes, fails = low >= rule.min, high < rule.min
        reasons = Reason.lower_bound_meets_minimum, Reason.upper_bound_below_minimum
        overlap = Reason.interval_overlaps_threshold
    elif rule.max is not None:
        passes, fails = high <= rule.max, low > rule.max
        reasons = Reason.upper_bound_meets_maximum, Reason.lower_bound_above_maximum
        overlap = Reason.interval_overlaps_threshold
    elif rule.kind == "superiority":
        passes, fails = low > 0, high <= 0
        reasons = Reason.difference_above_zero, Reason.difference_below_zero
        overlap = Reason.interval_overlaps_zero
    elif rule.kind == "non_inferiority":
        passes, fails = low >= -margin, high < -margin
        reasons = Reason.lower_bound_above_margin, Reason.upper_bound_below_margin
        overlap = Reason.interval_overlaps_margin
    else:
        passes, fails = -margin < low and high < margin, high <= -margin or low >= margin
        reasons = Reason.interval_within_margins, Reason.interval_outside_margins
        overlap = Reason.interval_overlaps_margins
    if passes:
        return State.PASS, reasons[0]
    if fails:
        return State.FAIL, reasons[1]
    if lower is None and upper is None:
        overlap = Reason.interval_unavailable
    elif (lower is None or upper is None) and rule.kind != "equivalence":
        overlap = Reason.interval_unbounded
    return State.INSUFFICIENT_EVIDENCE, overlap


def read_count(limit: int, failures: int, possible: int) -> Reading:
    if failures > limit:
        return State.FAIL, Reason.observed_failures_exceed_limit
    if failures + possible <= limit:
        return State.PASS, Reason.observed_failures_within_limit
    return State.INSUFFICIENT_EVIDENCE, Reason.missing_could_change_outcome


def shortfall(rule: Rule, lower: float | None, upper: float | None) -> float:
    """How far the deciding bound of a failed comparison lies past its limit."""
    low, high = _sides(rule, lower, upper)
    margin = rule.margin or 0.0
    return max(-margin - high, low - margin if rule.kind == "equivalence" else -inf)
