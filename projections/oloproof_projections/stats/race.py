"""Racing variants on the same cases: which of them can no longer be the best.

A variant is beaten once betting on a rival, case by case, has multiplied the stake by
(K - 1) / alpha. By Ville's inequality the best of K variants is ever beaten with probability at
most alpha, however often the race is looked at.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.means import STAKES

Floats = NDArray[np.float64]


def beaten_by(
    scores: Sequence[Floats], low: float = 0.0, high: float = 1.0, *, confidence: float
) -> list[int | None]:
    """For each variant, the rival that beats it most clearly, or None if it could be the best.

    `scores` has every variant that started, dropped or not: its values in [low, high], higher
    being better, in one order of cases that was fixed ahead. Two variants are compared on the cases
    that both have reached. NaN is a missing value, and is taken to favour the variant under test.
    """
    needed = math.log(max(len(scores) - 1, 1) / (1 - confidence))
    units = [(np.asarray(values, dtype=float) - low) / (high - low) for values in scores]
    if any(((unit < 0) | (unit > 1)).any() for unit in units):
        raise ValueError(f"every score must lie in the declared range, {low} to {high}")
    at_worst = [np.nan_to_num(unit, nan=0.0) for unit in units]
    winners: list[int | None] = []
    for unit in units:
        at_best = np.nan_to_num(unit, nan=1.0)
        wealth = [_log_wealth(rival[: len(unit)] - at_best[: len(rival)]) for rival in at_worst]
        winners.append(int(np.argmax(wealth)) if max(wealth) >= needed else None)
    return winners


def _log_wealth(leads: Floats) -> float:
    """Of the average of twenty bettors, each staking a fixed share on every lead in [-1, 1]."""
    if leads.sum() <= 0:  # No fixed stake gains on a rival that is not ahead.
        return 0.0
    levels, counts = np.unique(leads, return_counts=True)
    wealth = np.log1p(np.outer(STAKES, levels)) @ counts
    return float(np.logaddexp.reduce(wealth)) - math.log(len(STAKES))
