"""Intervals for a quantile: `order_statistic_quantile@1`."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.binomial import at_least, at_most
from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.roots import first_true


def quantile(values: NDArray[np.float64], missing: int, q: float, *, confidence: float) -> Estimate:
    """Order-statistic bounds, with missing cases infinitely far on the unfavourable side.

    A side is None when there are too few cases to bound it. `q` is read as the decimal that was
    typed, so the 0.07 quantile of 100 values is the seventh.
    """
    ordered = np.sort(values)
    observed = len(ordered)
    if not observed:
        return NO_ESTIMATE
    lower, upper = bounding_ranks(observed + missing, q, confidence=confidence)
    rank = max(math.ceil(Fraction(str(q)) * observed), 1)
    return Estimate(
        float(ordered[rank - 1]),
        float(ordered[lower - missing - 1]) if lower > missing else None,
        float(ordered[upper - 1]) if upper <= observed else None,
    )


def bounding_ranks(cases: int, q: float, *, confidence: float) -> tuple[int, int]:
    """The ranks, from 1, of the two bounds; 0 and `cases` + 1 stand for a side with no bound."""
    tail = (1 - confidence) / 2 * (1 - 1e-9)
    centre = round(q * cases)
    return (
        first_true(lambda k: bool(at_most(k, cases, q) > tail), 0, cases, centre),
        first_true(lambda k: bool(at_least(k, cases, q) <= tail), 1, cases, centre),
    )
