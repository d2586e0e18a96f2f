"""An approximate interval for a pass rate over groups: `cluster_studentized_bootstrap@1`."""

import hashlib
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.binomial import at_most
from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.roots import first_true

Counts = NDArray[np.int64]

_USUAL_DRAWS = 9_999
_MOST_DRAWS = 100_000
_DRAWS_IN_A_TAIL = 50
_CELLS_AT_ONCE = 1_000_000


class ClusteredRate(NamedTuple):
    """A band is where its bound could lie with other random draws; None if none were made.

    `admitted` says whether the group sizes are even enough, and unrelated enough to the groups'
    pass rates, for the bootstrap to be trusted.
    """

    estimate: Estimate
    lower_band: tuple[float, float] | None
    upper_band: tuple[float, float] | None
    admitted: bool


def clustered_rate(
    passes: Counts, observed: Counts, *, confidence: float, seed: int | None = None
) -> ClusteredRate:
    """Bootstrap whole groups, given each group's passes and observed cases.

    Groups with nothing observed are dropped, and their order never matters. There are no bounds
    when every group has the same rate (other than 0 or 1), or above 99.9% confidence.
    """
    rows = np.column_stack([passes, observed]).astype(np.int64)
    rows = rows[rows[:, 1] > 0]
    if not len(rows):
        return ClusteredRate(NO_ESTIMATE, None, None, False)
    kinds, copies = np.unique(rows, axis=0, return_counts=True)
    admitted = _admitted(rows[:, 0], rows[:, 1])
    passed, cases = rows.sum(axis=0).tolist()
    rate, tail = passed / cases, (1 - Fraction(str(confidence))) / 2
    if passed in (0, cases):
        edge = float(tail) ** (1 / len(rows))
        bounds = (edge, 1.0) if passed else (0.0, 1 - edge)
        return ClusteredRate(Estimate(rate, *bounds), None, None, admitted)
    draws = max(_USUAL_DRAWS, math.ceil(_DRAWS_IN_A_TAIL / tail))
    if draws > _MOST_DRAWS or (kinds[:, 0] * cases == kinds[:, 1] * passed).all():
        return ClusteredRate(Estimate(rate, None, None), None, None, admitted)
    if seed is None:
        text = repr((kinds.tolist(), copies.tolist(), str(tail)))
        seed = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
    terms = _terms(kinds)
    resampled = _resample(terms, copies, draws, seed)
    return ClusteredRate(*_studentized(copies @ terms, resampled, len(rows), tail), admitted)


def _terms(rows: Counts) -> Counts:
    """Each group's share of the five sums that give a rate and its standard error."""
    passes, sizes = rows.T
    return np.column_stack([passes, sizes, passes**2, passes * sizes, sizes**2])


def _resample(terms: Counts, copies: Counts, draws: int, seed: int) -> Counts:
    """The five sums in each resample, drawing how often each kind of group comes up."""
    # Only RandomState promises the same draws in every NumPy release, which a replay needs.
    random = np.random.RandomState(np.random.PCG64(seed))
    groups, batch = int(copies.sum()), max(_CELLS_AT_ONCE // len(copies), 1)
    sums = [
        random.multinomial(groups, copies / groups, min(batch, draws - done)) @ terms
        for done in range(0, draws, batch)
    ]
    return np.concatenate(sums)


def _rate_and_error(sums: Counts, groups: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    # Python's integers cannot overflow, and make the error exactly zero when all rates agree.
    passed, cases, squares, products, size_squares = sums.astype(object).T
    scatter = cases**2 * squares - 2 * cases * passed * products + passed**2 * size_squares
    error = np.sqrt(scatter.astype(float) * groups / (groups - 1)) / cases.astype(float) ** 2
    return sums[:, 0] / sums[:, 1], error


def _studentized(
    sums: Counts, resampled: Counts, groups: int, tail: Fraction
) -> tuple[Estimate, tuple[float, float], tuple[float, float]]:
    (rate,), (error,) = _rate_and_error(sums[None], groups)
    rates, errors = _rate_and_error(resampled, groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        pivots = np.sort(np.where(rates == rate, 0.0, (rates - rate) / errors))
    draws = len(pivots)

    def bound(rank: int) -> float:
        return float(np.clip(rate - pivots[min(max(rank, 1), draws) - 1] * error, 0, 1))

    def band(level: float) -> tuple[float, float]:
        def rank(share: float) -> int:
            return first_true(lambda k: bool(at_most(k, draws, level) >= share), 0, draws, 0)

        return bound(rank(0.9995) + 1), bound(rank(0.0005))

    far = math.ceil(draws * (1 - tail))
    estimate = Estimate(float(rate), bound(far), bound(draws + 1 - far))
    return estimate, band(float(1 - tail)), band(float(tail))


def _admitted(passes: Counts, sizes: Counts) -> bool:
    """Sizes vary by at most 0.8 of their mean, none is over 12%, and |Spearman| is at most 0.5."""
    cases = int(sizes.sum())
    if 25 * len(sizes) * int(sizes @ sizes) > 41 * cases**2 or 25 * sizes.max() > 3 * cases:
        return False
    by_size, by_rate = _centred_ranks(sizes.astype(float)), _centred_ranks(passes / sizes)
    return 4 * int(by_size @ by_rate) ** 2 <= int(by_size @ by_size) * int(by_rate @ by_rate)


def _centred_ranks(values: NDArray[np.float64]) -> Counts:
    """Twice each mid-rank's distance from the middle, which is a whole number."""
    ordered = np.sort(values)
    below = np.searchsorted(ordered, values)
    return below + np.searchsorted(ordered, values, side="right") - len(values)
