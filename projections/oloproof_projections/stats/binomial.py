"""The binomial distribution, from the incomplete beta function."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oloproof_projections.stats.special import betainc, gammaln, xlog1py, xlogy


def at_least(count: ArrayLike, trials: ArrayLike, chance: ArrayLike) -> NDArray[np.float64]:
    """P(Y >= count), elementwise. `count` may lie outside 0..trials."""
    k, n = np.asarray(count, dtype=float), np.asarray(trials, dtype=float)
    inside = betainc(np.maximum(k, 1), np.maximum(n - k + 1, 1), np.asarray(chance, dtype=float))
    return np.where(k <= 0, 1.0, np.where(k > n, 0.0, inside))


def at_most(count: ArrayLike, trials: ArrayLike, chance: float) -> NDArray[np.float64]:
    """P(Y <= count), elementwise, accurate in the far tail."""
    return at_least(np.subtract(trials, count), trials, 1 - chance)


def masses(trials: int, chance: float) -> NDArray[np.float64]:
    """P(Y = k) for k = 0..trials."""
    k = np.arange(trials + 1.0)
    ways = gammaln(trials + 1.0) - gammaln(k + 1) - gammaln(trials - k + 1)
    return np.asarray(np.exp(ways + xlogy(k, chance) + xlog1py(trials - k, -chance)))
