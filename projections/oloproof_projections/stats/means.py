"""Intervals for the mean of bounded scores: by default, `bounded_mean_betting_mixture@1`."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.roots import last_safe

STAKES = np.arange(1, 21) / 21
_ODDS = STAKES / (1 - STAKES)
_LOG_KEPT = np.log1p(-STAKES)
_SMALLEST_MEAN = 2.0**-60
_CHUNK = 2048

Floor = Callable[[NDArray[np.float64], NDArray[np.float64], int, float], float]
"""A lower bound on a mean in [0, 1], from levels, their weights, more zeros and a confidence."""


def betting_floor(
    levels: NDArray[np.float64], weights: NDArray[np.float64], zeros: int, confidence: float
) -> float:
    """The largest mean on [0, 1] against which the average of twenty bettors has grown rich."""
    total = float(weights.sum()) + zeros
    mean = float(weights @ levels) / total
    if mean <= _SMALLEST_MEAN:
        return 0.0
    target = math.log(2 / (1 - confidence)) + 1e-9 + math.log(len(STAKES))

    def shortfall(trial: float) -> float:
        wealth, odds = total * _LOG_KEPT, _ODDS / trial
        for start in range(0, len(levels), _CHUNK):
            part = slice(start, start + _CHUNK)
            wealth += np.log1p(odds[:, None] * levels[part]) @ weights[part]
        return target - float(np.logaddexp.reduce(wealth))

    variance = max(float(weights @ levels**2) / total - mean**2, 0.0)
    step = math.sqrt(2 * variance * target / total) + mean * target / total
    bound = last_safe(shortfall, _SMALLEST_MEAN, mean, min(step, 0.9 * mean))
    return bound if bound > _SMALLEST_MEAN else 0.0


def bounded_mean(
    values: NDArray[np.float64],
    missing: int,
    low: float,
    high: float,
    *,
    confidence: float,
    floor: Floor = betting_floor,
) -> Estimate:
    """Bounds on the mean of scores in [low, high]. The betting ones hold at any stopping time.

    A missing case counts as `low` for the lower bound and as `high` for the upper. The order of
    the values cannot change a bit of the result. A score outside the range is a ValueError.
    """
    levels, counts = np.unique(np.asarray(values, dtype=float), return_counts=True)
    return counted_mean(levels, counts, missing, low, high, confidence=confidence, floor=floor)


def counted_mean(
    levels: NDArray[np.float64],
    counts: NDArray[np.int64],
    missing: int,
    low: float,
    high: float,
    *,
    confidence: float,
    floor: Floor = betting_floor,
) -> Estimate:
    """`bounded_mean` of counts[i] copies of each levels[i], in ascending order of level."""
    levels, weights = levels[counts > 0], counts[counts > 0].astype(float)
    if not len(levels):
        return NO_ESTIMATE
    if not (low < high and low <= levels[0] and levels[-1] <= high):
        raise ValueError(f"every score must lie in the declared range, {low} to {high}")
    span = high - low
    mean = math.fsum((levels * weights).tolist()) / weights.sum()
    return Estimate(
        float(min(max(mean, levels[0]), levels[-1])),
        float(low + span * floor((levels - low) / span, weights, missing, confidence)),
        float(high - span * floor((high - levels) / span, weights, missing, confidence)),
    )


def bracketed_mean(
    value: float | None,
    at_worst: NDArray[np.float64],
    at_best: NDArray[np.float64],
    low: float,
    high: float,
    *,
    confidence: float,
    floor: Floor,
) -> Estimate:
    """Bounds on a mean whose every term is known only to lie between its worst and its best."""
    if value is None:
        return NO_ESTIMATE
    span = high - low

    def reach(distances: NDArray[np.float64]) -> float:
        levels, counts = np.unique(np.clip(distances / span, 0, 1), return_counts=True)
        return span * floor(levels, counts.astype(float), 0, confidence)

    return Estimate(value, low + reach(at_worst - low), high - reach(high - at_best))
