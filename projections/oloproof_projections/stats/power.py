"""How many cases give an 80% chance of a decision, taking the planned rates as true.

`clears` says whether an interval decides the rule, and `interval` is the policy's own method.
The decision planned for is the one that the true value itself would get. Every answer is a
total, or None when the true value gets no decision or 100,000 cases would not do.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.binomial import at_least, at_most, masses
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.quantiles import bounding_ranks, quantile
from oloproof_projections.stats.roots import first_true, last_safe
from oloproof_projections.stats.sample_size import (
    INTERVAL_OVERHEAD,
    MOST_CASES,
    Clears,
    PairedInterval,
    ValuesInterval,
)
from oloproof_projections.stats.special import ndtri

Floats = NDArray[np.float64]
Chance = Callable[[int], float]

POWER = 0.8
_Z_POWER = float(ndtri(POWER))
_ENUMERATION_WORK = 12_000
_RESAMPLES = 2_000
_MEASURED_RESAMPLES = 24
_SCORE_BINS = 100


def cases_for_rate(
    rate: float, clears: Clears, interval: Callable[[int, int], Estimate]
) -> int | None:
    """For a pass rate with the method `interval(passed, failed)`. The chance is exact."""
    room = _room(rate, 0, 1, clears)
    if room is None:
        return None

    def chance(size: int) -> float:
        early = round(rate * size - _Z_POWER * math.sqrt(size * rate * (1 - rate)))
        guess = early, round(2 * rate * size) - early
        first, past = _deciding(lambda k: interval(k, size - k), size, rate, room, guess)
        return float(at_least(first, size, rate) - at_least(max(first, past), size, rate))

    return _least_size(chance)


def pairs_for_difference(
    difference: float, discordance: float, clears: Clears, interval: PairedInterval
) -> int | None:
    """For paired pass rates with the method `interval(fixed, broken, same)`.

    `discordance` is the share of pairs that change, and is raised to |difference| if below it.
    """
    room = _room(difference, -1, 1, clears)
    if room is None:
        return None
    discordance = max(discordance, abs(difference))
    pairs = _Pairs(difference, discordance, room, cache(interval))
    start = pairs.normal_size()
    return None if start > 1.1 * MOST_CASES else _size_near_power(pairs.chance, start)


def cases_for_mean(
    values: Floats, clears: Clears, interval: ValuesInterval, *, seed: int = 0
) -> int | None:
    """For a mean of scores, or of paired differences, drawn like `values`.

    The chance comes from 2,000 seeded resamples. `interval(values)` is computed on a few, and
    its bounds are carried to the rest by their means and standard deviations.
    """
    if not len(values):
        return None
    levels, shares = _binned(np.sort(values))
    mean = math.fsum(values.tolist()) / len(values)
    if not clears(Estimate(mean, mean, mean)):
        return None

    def chance(size: int) -> float:
        random = np.random.RandomState(np.random.PCG64(seed))
        counts, repeats = np.unique(
            random.multinomial(size, shares, _RESAMPLES), axis=0, return_counts=True
        )
        means = counts @ (levels - mean) / size
        spreads = np.sqrt(np.maximum(counts @ (levels - mean) ** 2 / size - means**2, 0))
        places = np.linspace(0, len(counts) - 1, _MEASURED_RESAMPLES).round().astype(int)
        chosen = means.argsort(kind="stable")[np.unique(places)]
        measured = np.array([interval(np.repeat(levels, counts[row])) for row in chosen])
        summary = np.column_stack([np.ones(len(counts)), means, spreads])
        found = summary @ np.linalg.lstsq(summary[chosen], measured)[0]
        found[chosen] = measured
        return float(repeats @ [clears(Estimate(*row)) for row in found.tolist()]) / _RESAMPLES

    return _size_near_power(chance, 200)


def cases_for_quantile(
    values: Floats, q: float, clears: Clears, *, confidence: float
) -> int | None:
    """For a quantile of values, or of paired differences, drawn like `values`.

    Only the number of draws too low or too high for the rule matters, so the chance under
    resampling is computed exactly.
    """
    ordered = np.sort(values)
    truth = quantile(ordered, 0, q, confidence=confidence).value
    if truth is None or not clears(Estimate(truth, truth, truth)):
        return None
    middle = int(ordered.searchsorted(truth))
    low = bisect_left(ordered[:middle], True, key=lambda x: clears(Estimate(truth, x, truth)))
    high = len(ordered) - middle
    high -= bisect_left(ordered[middle:], True, key=lambda x: not clears(Estimate(truth, truth, x)))
    needs_lower = not clears(Estimate(truth, None, truth))
    needs_upper = not clears(Estimate(truth, truth, None))

    def chance(size: int) -> float:
        lower, upper = bounding_ranks(size, q, confidence=confidence)
        mass = masses(size, low / len(ordered))[: lower if needs_lower else None]
        too_low = np.flatnonzero(mass > 1e-12)
        allowed = size - upper if needs_upper else size
        return float(mass[too_low] @ at_most(allowed, size - too_low, high / (len(ordered) - low)))

    return _least_size(chance)


class _Pairs:
    """The chance that a number of pairs decides, summed over how many of them change."""

    def __init__(
        self,
        difference: float,
        discordance: float,
        room: tuple[float, float],
        interval: PairedInterval,
    ) -> None:
        self.difference, self.discordance = difference, discordance
        self.room, self.interval = room, interval
        self.lean = (1 + difference / discordance) / 2 if discordance else 0.5
        self.deviation = math.sqrt(max(discordance - difference**2, 0))

    def normal_size(self) -> int:
        """A first guess, from the normal approximation and one interval's width."""
        size = 2_000
        changed = round(self.discordance * size)
        below, above = self._widths(round(self.lean * changed), changed, size)
        tight, loose = sorted(self.room)
        balance = 0 if math.isinf(loose) else tight / loose
        z = _Z_POWER + 0.44 * balance**4  # Two equal margins need 90% on each side.
        reach = (below + above) / 2 * math.sqrt(size) + z * self.deviation
        return max(round((reach / tight) ** 2), 1)

    def chance(self, size: int) -> float:
        mass = masses(size, self.discordance)
        changed = np.flatnonzero(mass > 0.01 * mass.max())
        first, past = self._forecast(changed, size)
        if len(changed) == 1 or len(changed) * (size + INTERVAL_OVERHEAD) <= _ENUMERATION_WORK:
            guesses = zip(changed.tolist(), first.tolist(), past.tolist(), strict=True)
            first, past = np.array([self._exactly(s, size, (a, b)) for s, a, b in guesses]).T
        inside = at_least(first, changed, self.lean) - at_least(past, changed, self.lean)
        return float(np.average(np.maximum(inside, 0), weights=mass[changed]))

    def _exactly(self, changed: int, size: int, guess: tuple[int, int]) -> tuple[int, int]:
        def interval(fixed: int) -> Estimate:
            return self.interval(fixed, changed - fixed, size - changed)

        return _deciding(interval, changed, self.difference, self.room, guess)

    def _forecast(self, changed: NDArray[np.int64], size: int) -> NDArray[np.int64]:
        """The deciding range of fixed pairs at each count, from one interval at each edge."""
        usual = round(self.discordance * size)
        edges = []
        for side, sign in enumerate((-1, 1)):
            if math.isinf(self.room[side]):
                edges.append(changed + 1 if side else 0 * changed)
                continue
            net = size * self.difference + sign * _Z_POWER * math.sqrt(size) * self.deviation
            fixed = min(max(round((usual + net) / 2), 0), usual)
            bias = (2 * fixed - usual) ** 2 / size
            scale = np.sqrt((np.maximum(changed - bias, 0) + 4) / (usual - bias + 4))
            slack = self.room[side] - self._widths(fixed, usual, size)[side] * scale
            edges.append(np.ceil((changed + size * (self.difference + sign * slack)) / 2))
        return np.array(edges).astype(np.int64)

    def _widths(self, fixed: int, changed: int, size: int) -> tuple[float, float]:
        value, lower, upper = self.interval(fixed, changed - fixed, size - changed)
        assert value is not None and lower is not None and upper is not None
        return value - lower, upper - value


def _room(truth: float, low: float, high: float, clears: Clears) -> tuple[float, float] | None:
    """How far below and above the truth the bounds may lie; infinite on a side that is free."""
    if not clears(Estimate(truth, truth, truth)):
        return None

    def reach(end: float) -> float:
        def gap(share: float) -> float:
            bound = truth + share * (end - truth)
            return -1 if clears(Estimate(truth, min(bound, truth), max(bound, truth))) else 1

        share = last_safe(gap, 0, 1, 1)
        return math.inf if share == 1 else share * abs(end - truth)

    below, above = reach(low), reach(high)
    return None if min(below, above) < 1e-9 else (below, above)


def _deciding(
    interval: Callable[[int], Estimate],
    trials: int,
    truth: float,
    room: tuple[float, float],
    guess: tuple[int, int],
) -> tuple[int, int]:
    """The first count in 0..trials whose interval fits the room, and the first past those."""
    below, above = room

    def high_enough(count: int) -> bool:
        lower = interval(count).lower
        return lower is not None and lower >= truth - below

    def too_high(count: int) -> bool:
        upper = interval(count).upper
        return upper is None or upper > truth + above

    return (
        0 if math.isinf(below) else first_true(high_enough, 0, trials, guess[0]),
        trials + 1 if math.isinf(above) else first_true(too_high, 0, trials, guess[1]),
    )


def _least_size(chance: Chance) -> int | None:
    """The chance is saw-toothed, so look a little before any crossing for an earlier one."""
    size = first_true(lambda size: chance(size) >= POWER, 1, MOST_CASES, 1)
    if size > MOST_CASES:
        return None
    return next(n for n in range(max(size - 30, 1), size + 1) if chance(n) >= POWER)


def _size_near_power(chance: Chance, start: int) -> int | None:
    """A size whose chance is 80 to 81.5%, or else one that reaches 80% just after one that fails.

    Each step costs many intervals, so steps follow the normal approximation rather than halving.
    """
    too_few, enough, size = 0, MOST_CASES + 1, min(start, MOST_CASES)
    while enough - too_few > max(1, too_few // 100):
        found = chance(size)
        if POWER <= found <= POWER + 0.015:
            return size
        too_few, enough = (too_few, size) if found >= POWER else (size, enough)
        z = float(ndtri(min(max(found, 0.1), 0.999)))
        step = ((2.2 + float(ndtri(POWER + 0.007))) / (2.2 + z)) ** 2
        size = min(math.ceil(size * step) if step > 1 else math.floor(size * step), MOST_CASES)
        if not too_few < size < enough:
            size = (too_few + enough) // 2
    return enough if enough <= MOST_CASES else None


def _binned(ordered: Floats) -> tuple[Floats, Floats]:
    """Levels and their shares, with close values merged at their mean."""
    edges = np.linspace(ordered[0], ordered[-1], _SCORE_BINS, endpoint=False)
    starts = np.unique(ordered.searchsorted(edges))
    counts = np.diff(starts, append=len(ordered))
    levels = np.add.reduceat(ordered, starts) / counts
    return np.clip(levels, ordered[0], ordered[-1]), counts / len(ordered)
