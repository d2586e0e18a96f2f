"""Intervals for how well scores rank positives above negatives.

Bounds so wide that they cover half of the possible range say nothing, and are withheld.
"""

import math

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.means import bounded_mean

Scores = NDArray[np.float64]


def roc_auc(positives: Scores, negatives: Scores, *, confidence: float) -> Estimate:
    """`auc_conditional_placement_bernstein@2`. Ties count half; an empty class gives nothing."""
    if not len(positives) or not len(negatives):
        return NO_ESTIMATE
    return _mean_placement(*placements(positives, negatives), 0.0, 1 - confidence)


def roc_auc_difference(
    candidate: Scores, baseline: Scores, positive: NDArray[np.bool_], *, confidence: float
) -> Estimate:
    """`auc_paired_placement_bernstein@1`: the candidate's AUC less the baseline's, row by row.

    Classes of equal size each take both roles, at half the error, as in `roc_auc`; so the result
    does not depend on which class is called positive.
    """
    if positive.all() or not positive.any():
        return NO_ESTIMATE
    new = placements(candidate[positive], candidate[~positive])
    old = placements(baseline[positive], baseline[~positive])
    return _mean_placement(new[0] - old[0], new[1] - old[1], -1.0, 1 - confidence)


def average_precision(positives: Scores, negatives: Scores, *, confidence: float) -> Estimate:
    """`pr_auc_stepwise_band_envelope@2`, which takes the share of positives as known."""
    if not len(positives) or not len(negatives):
        return NO_ESTIMATE
    error, ordered = 1 - confidence, np.sort(positives)
    hits = len(positives) - np.searchsorted(ordered, ordered)
    alarms = len(negatives) - np.searchsorted(np.sort(negatives), ordered)

    def precision(optimism: int) -> float:
        true, false = (
            np.clip(count + sign * size * _band(size, error / 4), 0, size)
            for count, size, sign in (
                (hits, len(positives), optimism),
                (alarms, len(negatives), -optimism),
            )
        )
        return float(np.mean(true / np.where(true > 0, true + false, 1)))

    sampling = math.sqrt(math.log(4 / error) / (2 * len(positives)))
    return informative(precision(0), precision(-1) - sampling, precision(1) + sampling, 0.0)


def placements(positives: Scores, negatives: Scores) -> tuple[Scores, Scores]:
    """For each row of each class, the share of the other class that it is rightly ordered with."""

    def share_below(scores: Scores, others: Scores) -> Scores:
        ordered = np.sort(others)
        twice = np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, side="right")
        return twice / (2 * len(ordered))

    return share_below(positives, negatives), share_below(-1.0 * negatives, -1.0 * positives)


def _mean_placement(positives: Scores, negatives: Scores, low: float, error: float) -> Estimate:
    roles = [
        (held, sampled)
        for held, sampled in ((positives, negatives), (negatives, positives))
        if len(held) >= len(sampled)
    ]
    bounds = [_given_held(held, sampled, low, error / len(roles)) for held, sampled in roles]
    value = math.fsum(positives.tolist()) / len(positives)
    return informative(value, max(b[0] for b in bounds), min(b[1] for b in bounds), low)


def _given_held(held: Scores, sampled: Scores, low: float, error: float) -> tuple[float, float]:
    """Bound the sampled rows' mean given the held class, then pay for the held class's noise."""
    _, lower, upper = bounded_mean(sampled, 0, low, 1.0, confidence=1 - error / 2)
    assert lower is not None and upper is not None
    size, width = len(held), 1 - low
    slack = width * _band(size, 0.36 * error)
    if size > 1:
        # Sorted, so that the order of the rows cannot change the rounding.
        spread = float(np.sort(held).std()) + width * _band(len(sampled), 0.02 * error / width)
        variance = size / (size - 1) * min(width / 2, spread) ** 2
        log = math.log(40 / error)
        bernstein = math.sqrt(2 * variance * log / size) + 7 * width * log / (3 * (size - 1))
        slack = min(slack, bernstein)
    return lower - slack, upper + slack


def _band(size: int, error: float) -> float:
    """How far an empirical distribution function can stray (Dvoretzky-Kiefer-Wolfowitz)."""
    return min(1.0, math.sqrt(math.log(2 / error) / (2 * size)))


def informative(value: float, lower: float, upper: float, low: float) -> Estimate:
    lower, upper = max(lower, low), min(upper, 1.0)
    if upper - lower >= (1 - low) / 2:
        return Estimate(value, None, None)
    return Estimate(value, lower, upper)
