"""What every interval method returns."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A point estimate and its bounds. None is a value or a side that the data cannot give."""

    value: float | None
    lower: float | None
    upper: float | None


NO_ESTIMATE = Estimate(None, None, None)
