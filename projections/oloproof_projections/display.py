"""Numbers as people read them. Bounds round outwards, so a shown interval holds the true one."""

from decimal import MAX_PREC, ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Literal

Rounding = Literal["lower", "estimate", "upper"]

_MODES = {"lower": ROUND_FLOOR, "estimate": ROUND_HALF_EVEN, "upper": ROUND_CEILING}
# Our own context, since the user's code shares the process and may have changed the thread's.
_EXACT = Context(prec=MAX_PREC)


def percent(value: float, rounding: Rounding = "estimate") -> str:
    """A rate, such as 46.5%."""
    return f"{_rounded(value, -3, rounding).scaleb(2, _EXACT):zf}%"


def points(value: float, rounding: Rounding = "estimate") -> str:
    """A difference of rates in percentage points, such as +22.2. Zero is always +0.0."""
    return f"{_rounded(value, -3, rounding).scaleb(2, _EXACT):+zf}"


def plain(
    value: float,
    magnitude: float,
    rounding: Rounding = "estimate",
    *,
    whole: bool = False,
    signed: bool = False,
) -> str:
    """Any other number, to the place of the fourth significant digit of `magnitude`.

    `magnitude` is the width of a score's range or the largest absolute value seen. `whole` is
    for counts, which never show a fraction.
    """
    place = Decimal(str(magnitude)).adjusted() - 3 if magnitude else 0
    rounded = _rounded(value, max(place, 0) if whole else place, rounding)
    return format(rounded, "+zf" if signed else "zf")


def _rounded(value: float, place: int, rounding: Rounding) -> Decimal:
    # From the shortest decimal form: the float 0.29 is a little less, but must not show as 28.9%.
    return Decimal(str(value)).quantize(Decimal(f"1e{place}"), _MODES[rounding], _EXACT)
