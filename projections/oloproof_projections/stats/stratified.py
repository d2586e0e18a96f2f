"""A judged pass rate, corrected by labels within each verdict: `stratified_judge_rate@1`.

The lower bound is a quantile of a random rate. Each stratum draws its own rate from the Beta law
behind its Clopper-Pearson lower bound, and the strata are weighted by a Dirichlet draw on their
sizes, in which one extra case takes the lowest of their rates. It is audited, not proved.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.special import betaincinv, gammaincinv, ndtr, ndtri

Floats = NDArray[np.float64]

# A Korobov lattice, whose multiplier was searched for evenness in nine dimensions.
_POINTS, _MULTIPLIER = 16_381, 6_586
_SCORES = np.linspace(-8, 8, 257)
_LATTICE_ERROR = 0.006
"""The share of the tail that is held back for the lattice's error, for each unit of z squared."""


class Stratum(NamedTuple):
    """The cases that share a verdict, and what people said of those that were drawn."""

    cases: int
    passed: int = 0
    failed: int = 0
    unlabelled: int = 0

    @property
    def drawn(self) -> int:
        return self.passed + self.failed + self.unlabelled

    def mirrored(self) -> "Stratum":
        return self._replace(passed=self.failed, failed=self.passed)


def stratified_rate(
    judge_passed: Stratum,
    judge_failed: Stratum,
    unjudged: Stratum | None = None,
    *,
    outside_failed: int = 0,
    outside_missing: int = 0,
    confidence: float,
) -> Estimate:
    """Bounds on the rate that people would give, however biased the judge is.

    A drawn case with no label counts against each bound. The `outside_` cases did not execute, and
    are failures or are missing. There is no estimate without a label.
    """
    strata = (judge_passed, judge_failed, *([unjudged] if unjudged and unjudged.cases else []))
    if not any(part.passed + part.failed for part in strata):
        return NO_ESTIMATE
    passes, cases = 0.0, outside_failed
    # Where no label has come, the estimate takes the judge's word, if it gave one.
    for part, verdict in zip(strata, (1.0, 0.0, None), strict=False):
        labels = part.passed + part.failed
        if (rate := part.passed / labels if labels else verdict) is not None:
            passes, cases = passes + rate * part.cases, cases + part.cases
    tail, mirrored = (1 - confidence) / 2, tuple(part.mirrored() for part in strata)
    return Estimate(
        passes / cases,
        stratified_floor(strata, outside_failed + outside_missing, 0, tail),
        1 - stratified_floor(mirrored, outside_missing, outside_failed, tail),
    )


@lru_cache(256)
def stratified_floor(strata: tuple[Stratum, ...], zeros: int, ones: int, tail: float) -> float:
    """The lower bound, with `zeros` more cases that are known to fail and `ones` known to pass."""
    chances = ndtr(_SCORES)
    rates = [
        betaincinv(part.passed, part.drawn - part.passed + 1, chances)
        if part.passed
        else np.zeros_like(chances)
        for part in strata
    ]
    sizes = [*(part.cases for part in strata), 1, zeros, ones]
    weights = [gammaincinv(size, chances) if size else np.zeros_like(chances) for size in sizes]

    def overall(draws: Sequence[Floats]) -> Floats:
        own, (*shares, extra, failing, passing) = draws[: len(strata)], draws[len(strata) :]
        lowest = 0.0 if zeros else np.min(own, axis=0)
        passes = sum(rate * share for rate, share in zip(own, shares, strict=True))
        total = sum(shares) + extra + failing + passing
        return np.asarray((passes + extra * lowest + passing) / total)

    held_back = min(_LATTICE_ERROR * float(ndtri(tail)) ** 2, 0.5)
    return _quantile(overall, [*rates, *weights], (1 - held_back) * tail)


def _quantile(
    function: Callable[[Sequence[Floats]], Floats], tables: Sequence[Floats], tail: float
) -> float:
    """A low quantile of a function of independent variables, each tabulated at `_SCORES`.

    The lattice is moved towards the tail and reweighted, so that a small tail is as accurate as a
    large one. The variables that matter most take its first coordinates, which are the most even.
    """
    live = [number for number, table in enumerate(tables) if table.any()]

    def values_at(scores: Floats) -> Floats:
        draws = [np.zeros(scores.shape[1])] * len(tables)
        places = np.clip((scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0]), 0, len(_SCORES) - 1.001)
        for number, place in zip(live, places, strict=True):
            cell, table = place.astype(np.intp), tables[number]
            draws[number] = table[cell] + (place - cell) * np.diff(table)[cell]
        return function(draws)

    depth, axes = -float(ndtri(tail)), np.eye(len(live))
    effects = values_at(depth * axes) - values_at(-depth * axes)
    if not effects.any():
        return 0.0
    shift = -0.8 * depth * effects / np.linalg.norm(effects)
    # Rounded, so that round-off cannot reorder two variables that matter equally.
    order = np.argsort(-np.abs(shift).round(6), kind="stable")
    scores = _lattice(len(live))[np.argsort(order)] + shift[:, None]
    values = values_at(scores)
    ascending = values.argsort()
    masses = np.exp(shift @ shift / 2 - shift @ scores)[ascending] / _POINTS
    return float(np.interp(tail, masses.cumsum(), values[ascending], left=0.0))


@cache
def _lattice(dimensions: int) -> Floats:
    """Standard normal scores, a row for each coordinate."""
    strides = np.array([pow(_MULTIPLIER, power, _POINTS) for power in range(dimensions)])
    cells = (np.outer(strides, np.arange(_POINTS)) + strides[:, None] ** 2 // 3) % _POINTS
    return np.asarray(ndtri((cells + 0.5) / _POINTS))
