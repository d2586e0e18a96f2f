"""The tightest bound that we have on the mean of bounded scores: `dirichlet_bounded_mean@1`.

The lower bound is a quantile of a random average of the values and one extra zero, whose weights
are flat Dirichlet (Gaffke 2005). It holds at a size fixed ahead, and not under repeated looks.
"""

import math

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.roots import last_safe
from oloproof_projections.stats.special import betaincinv

Floats = NDArray[np.float64]

_MOST_FOR_RECURSION = 60
_MOST_LEVELS = 400
_LOG_PRECISION = 27.0
_ROUND_OFF = 1e-11


def dirichlet_floor(levels: Floats, weights: Floats, zeros: int, confidence: float) -> float:
    """The lower bound for weights[i] copies of each levels[i] in [0, 1], and `zeros` zeros."""
    tail = (1 - confidence) / 2
    levels, weights = with_extra_zero(levels, weights, zeros)
    if len(levels) == 1:
        return 0.0
    if len(levels) == 2:
        return float(levels[1] * betaincinv(weights[1], weights[0], tail))
    top = float(levels[-1])
    levels = levels / top  # so that tiny scores are solved as precisely as any
    total = float(weights.sum())
    mean = float(weights @ levels) / total
    spread = math.sqrt(float(weights @ (levels - mean) ** 2) / total)
    if len(levels) > _MOST_LEVELS:
        levels, weights = _condensed(levels, weights, spread / 20)
    deviation = spread / math.sqrt(total + 1)

    def excess(trial: float) -> float:
        return math.log(max(chance_below(levels, weights, trial), 1e-300) / tail)

    # The average is log-concave, so over a quarter of its mass lies below this start.
    start = mean - deviation / 10
    least = mean * tail / 4
    bound = last_safe(excess, least, start, deviation * math.sqrt(-2 * math.log(tail)))
    return top * max(bound - _ROUND_OFF, 0.0) if bound > least else 0.0


def with_extra_zero(levels: Floats, weights: Floats, zeros: int) -> tuple[Floats, Floats]:
    """The distinct levels in ascending order, from zero, with their weights."""
    distinct, places = np.unique(np.append(levels, 0.0), return_inverse=True)
    return distinct, np.asarray(np.bincount(places, np.append(weights, zeros + 1.0)), dtype=float)


def chance_below(levels: Floats, weights: Floats, trial: float) -> float:
    """The chance that the Dirichlet average of ascending `levels` is at most `trial`."""
    if not levels[0] < trial < levels[-1]:
        return float(trial >= levels[-1])
    if weights.sum() <= _MOST_FOR_RECURSION:
        return _by_spline(np.repeat(levels, weights.astype(np.intp)), trial)
    return _by_contour(levels - trial, weights)


def _by_spline(knots: Floats, trial: float) -> float:
    """The average's density is a B-spline on the values, so de Boor's recursion gives its tail."""
    chances = (knots <= trial).astype(float)
    for width in range(1, len(knots)):
        left, right = knots[:-width], knots[width:]
        share = np.clip(trial - left, 0, right - left) / np.maximum(right - left, 1e-300)
        chances = chances[1:] + share * (chances[:-1] - chances[1:])
    return float(chances[0])


def _by_contour(gaps: Floats, weights: Floats) -> float:
    """The chance that a sum of exponentials, scaled by `gaps`, is negative.

    Its Laplace transform is inverted by the trapezoid rule, on the vertical through the saddle.
    """
    pole = -1 / float(gaps[0])

    def slope(share: float) -> float:
        scaled = share * pole * gaps
        return -float(weights @ (scaled / (1 + scaled))) - 1

    def log_transform(point: float) -> float:
        return -float(weights @ np.log1p(point * gaps))

    saddle = pole * last_safe(slope, 1e-12, 1 - 1e-12, 0.5)
    height = log_transform(saddle)
    if height < -100:
        return 0.0
    # The rule's error is the sum's mass one period away on either side, which Chernoff bounds.
    wanted = _LOG_PRECISION - min(height, 0)
    beyond = [min(saddle * times, (saddle + 3 * pole) / 4) for times in (2, 4)]
    period = min((wanted + max(log_transform(point), 0)) / (point - saddle) for point in beyond)
    step = 2 * math.pi / max(period, wanted / saddle)
    rates = gaps / (1 + saddle * gaps)
    total, done, count = 0.5, 0, 48
    while True:
        heights = step * np.arange(done + 1, done + count + 1)
        turns, own = np.outer(heights, rates), heights / saddle
        log_size = -0.5 * (np.log1p(turns**2) @ weights + np.log1p(own**2))
        total += float(np.exp(log_size) @ np.cos(np.arctan(turns) @ weights + np.arctan(own)))
        if log_size[-1] < -_LOG_PRECISION:
            return math.exp(height) * total * step / (math.pi * saddle)
        done, count = done + count, min(2 * count, 4096)


def _condensed(levels: Floats, weights: Floats, width: float) -> tuple[Floats, Floats]:
    """Two levels for each narrow bin, with the bin's weight and first three moments.

    This hardly moves the bound, and makes its cost independent of the number of cases.
    The zeros stay as they are.
    """
    values, masses = levels[1:], weights[1:]
    _, bins = np.unique(np.floor(values / width), return_inverse=True)
    mass = np.bincount(bins, masses)
    centre = np.bincount(bins, masses * values) / mass
    offsets = (values - centre[bins]) / width
    variance = np.maximum(np.bincount(bins, masses * offsets**2) / mass, 1e-24)
    lean = np.bincount(bins, masses * offsets**3) / mass / variance / 2
    reach = np.sqrt(variance + lean**2)
    upper_share = (reach - lean) / (2 * reach)
    pairs = centre[:, None] + width * np.column_stack([lean - reach, lean + reach])
    shares = mass[:, None] * np.column_stack([1 - upper_share, upper_share])
    return np.append(0.0, np.clip(pairs, 0, 1)), np.append(weights[0], shares)
