"""Root finding for confidence bounds, which must never land on the unsafe side of the root."""

from collections.abc import Callable

_TOLERANCE = 1e-13


def last_safe(gap: Callable[[float], float], floor: float, top: float, step: float) -> float:
    """The largest x in [floor, top] with gap(x) <= 0, for a rising `gap`; `floor` if none.

    The answer is at most 1e-13 below the root and never above it. `step` is a guess at the
    root's distance from `top`, and affects only the speed.
    """
    at_top = gap(top)
    if at_top <= 0:
        return top
    while top > floor:
        bottom = max(top - step, floor)
        at_bottom = gap(bottom)
        if at_bottom <= 0:
            return _narrow(gap, bottom, at_bottom, top, at_top)
        top, at_top, step = bottom, at_bottom, 3 * step
    return floor


def _narrow(gap: Callable[[float], float], a: float, fa: float, b: float, fb: float) -> float:
    """Chandrupatla's method: inverse quadratic steps where they are sound, halving elsewhere."""
    share = 0.5
    while (width := abs(b - a)) > _TOLERANCE:
        least = _TOLERANCE / (2 * width)
        x = a + min(max(share, least), 1 - least) * (b - a)
        fx = gap(x)
        if (fx > 0) == (fa > 0):
            c, fc = a, fa
        else:
            c, fc, b, fb = b, fb, a, fa
        a, fa = x, fx
        along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        share = 0.5
        if rise**2 < along and (1 - rise) ** 2 < 1 - along:
            share = fa / (fb - fa) * fc / (fb - fc)
            share += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return min(a, b)


def first_true(holds: Callable[[int], bool], low: int, high: int, guess: int) -> int:
    """The least k in low..high at which a False-then-True test holds; high + 1 if none.

    It gallops out from `guess`, so a good guess costs two tests.
    """
    false, true = low - 1, high + 1
    k, stride = min(max(guess, low), high), 1
    while true - false > 1:
        if not false < k < true:
            k = (false + true) // 2
        if holds(k):
            true, k = k, k - stride
        else:
            false, k = k, k + stride
        stride *= 2
    return true
