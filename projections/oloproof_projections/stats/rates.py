"""Intervals for a pass rate: `clopper_pearson_missing_bounded@1`."""

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.special import betaincinv


def pass_rate(passed: int, failed: int, missing: int, *, confidence: float) -> Estimate:
    """Clopper-Pearson bounds that hold whatever the missing cases would have been.

    With only missing cases the interval is [0, 1] and there is no estimate.
    """
    observed = passed + failed
    if observed + missing == 0:
        return NO_ESTIMATE
    tail = (1 - confidence) / 2
    return Estimate(
        float(passed / observed) if observed else None,
        rate_floor(passed, observed + missing, tail),
        1 - rate_floor(failed, observed + missing, tail),
    )


def rate_floor(count: int, trials: int, tail: float) -> float:
    """A bound on the chance of what was counted, above the truth with probability <= `tail`."""
    return float(betaincinv(count, trials - count + 1, tail)) if count else 0.0
