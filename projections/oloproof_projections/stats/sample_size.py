"""How many cases would decide a rule if the data kept exactly their present proportions.

Real data wander, so a suite of this size decides about half the time: `power` plans for 80%.
Every answer is a total, or None when no suite of up to 100,000 cases would do.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.rates import rate_floor
from oloproof_projections.stats.roots import first_true

Clears = Callable[[Estimate], bool]
PairedInterval = Callable[[int, int, int], Estimate]
ValuesInterval = Callable[[NDArray[np.float64]], Estimate]

MOST_CASES = 100_000
# An exact paired interval costs about as much as its pairs and this many more.
INTERVAL_OVERHEAD = 500
_STABILITY_WORK = 20_000
_LARGE = 2_000


def cases_if_rate_holds(
    rate: float, threshold: float, direction: Literal["min", "max"], *, confidence: float
) -> int | None:
    """The size from which `rate` keeps passing a `min` or `max` rule, despite rounding."""
    if rate <= threshold if direction == "min" else rate >= threshold:
        return None
    tail = (1 - confidence) / 2

    def passes(size: int) -> bool:
        passed = round(rate * size)
        if direction == "min":
            return rate_floor(passed, size, tail) >= threshold
        return 1 - rate_floor(size - passed, size, tail) <= threshold

    answer = _double_then_halve(passes)
    if answer is None:
        return None
    size = answer
    while size < answer + _window(answer):
        size += 1
        if not passes(size):
            answer = size + 1
    return answer if answer <= MOST_CASES else None


def cases_if_values_hold(
    values: NDArray[np.float64], clears: Clears, interval: ValuesInterval
) -> int | None:
    """The first size at which copies of `values` clear the rule, for a mean or a quantile.

    More than 2,000 values are first thinned to that many, evenly by rank.
    """
    if not len(values):
        return None
    ordered = np.sort(values)
    if len(ordered) > _LARGE:
        ordered = _evenly_by_rank(ordered, _LARGE)

    def passes(size: int) -> bool:
        copies, rest = divmod(size, len(ordered))
        scaled = np.concatenate([np.repeat(ordered, copies), _evenly_by_rank(ordered, rest)])
        return clears(interval(scaled))

    return _double_then_halve(passes)


def pairs_if_difference_holds(
    difference: float, discordance: float, clears: Clears, interval: PairedInterval
) -> int | None:
    """The size from which a paired difference keeps clearing the rule, despite rounding.

    `interval(fixed, broken, same)` may be slow, so it is asked only about the sizes that a
    forecast from its earlier answers leaves in doubt. Past a few thousand pairs the answer rests
    on that forecast, and is good to about 1%.
    """
    if not clears(Estimate(difference, difference, difference)):
        return None
    scaled = _ScaledPairs(difference, discordance, interval)
    rough = _rough_size(scaled, clears)
    if rough is None:
        return None
    work = 0
    for size in range(rough + _window(rough), 0, -1):
        if clears(scaled.forecast(size, cautious=True)):
            continue
        work += size + INTERVAL_OVERHEAD
        found = scaled.measure(size) if work <= _STABILITY_WORK else scaled.forecast(size)
        if not clears(found):
            return size + 1 if size < MOST_CASES else None
    return 1


class _ScaledPairs:
    """Observed proportions rounded to whole pairs at any size, with the intervals seen so far."""

    def __init__(self, difference: float, discordance: float, interval: PairedInterval) -> None:
        self.difference, self.discordance = difference, discordance
        self._interval = cache(interval)
        self._widths: dict[int, tuple[float, float]] = {}

    def _counts(self, size: int) -> tuple[int, int, int]:
        fixed = max(round(size * (self.discordance + self.difference) / 2), 0)
        broken = max(round(size * (self.discordance - self.difference) / 2), 0)
        return fixed, broken, size - fixed - broken

    def measure(self, size: int) -> Estimate:
        counts = self._counts(size)
        found = self._interval(*counts) if counts[2] >= 0 else NO_ESTIMATE
        if found.value is not None and found.lower is not None and found.upper is not None:
            self._widths[size] = found.value - found.lower, found.upper - found.value
        return found

    def forecast(self, size: int, *, cautious: bool = False, rounded: bool = True) -> Estimate:
        """Rescale the nearest measured interval; `cautious` adds what that may get wrong."""
        fixed, broken, same = self._counts(size)
        if not self._widths or (rounded and same < 0):
            return NO_ESTIMATE
        near = min(self._widths, key=lambda known: abs(known - size))
        scale = self._noise(size) / self._noise(near)
        if cautious and near != size:
            scale *= 1 + 0.3 * abs(math.log(size / near)) + 0.5 / (fixed + broken + 4)
        value = (fixed - broken) / size if rounded else self.difference
        below, above = self._widths[near]
        return Estimate(value, value - scale * below, value + scale * above)

    def _noise(self, size: int) -> float:
        fixed, broken, _ = self._counts(size)
        return math.sqrt(max(fixed + broken - (fixed - broken) ** 2 / size, 0) + 4) / size


def _rough_size(scaled: _ScaledPairs, clears: Clears) -> int | None:
    """Measure at the forecast answer until the forecast stops moving."""

    def likely(size: int) -> bool:
        return clears(scaled.forecast(size, rounded=False))

    size = 100
    for _ in range(30):
        scaled.measure(size)
        wanted = first_true(likely, 1, 2 * MOST_CASES, size)
        if wanted > 1.1 * MOST_CASES and size >= _LARGE:
            return None
        # A method's width settles into its long-run form by a few thousand pairs, cheaply.
        if abs(wanted - size) <= max(2, size * (0.01 if size < 5 * _LARGE else 0.03)):
            return wanted
        size = min(wanted, 2 * _LARGE) if size < _LARGE else wanted
    return size


def _window(size: int) -> int:
    """How many further sizes must clear too, since rounding makes a bound saw-toothed."""
    return min(max(size, 64), 2048)


def _double_then_halve(passes: Callable[[int], bool]) -> int | None:
    failing, size = 0, 1
    while not passes(size):
        if size == MOST_CASES:
            return None
        failing, size = size, min(2 * size, MOST_CASES)
    while size - failing > 1:
        middle = (failing + size) // 2
        failing, size = (failing, middle) if passes(middle) else (middle, size)
    return size


def _evenly_by_rank(ordered: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """The middle values of `count` equal parts; the midpoint where that falls between two."""
    if not count:
        return ordered[:0]
    middles = (2 * np.arange(count) + 1) * len(ordered)
    return (ordered[(middles - 1) // (2 * count)] + ordered[middles // (2 * count)]) / 2
