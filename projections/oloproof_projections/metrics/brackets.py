"""What is known of each case's value when some are missing, and of each group's mean."""

from math import fsum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oloproof_events.vocabulary import Method
from oloproof_projections.metrics.methods import Methods
from oloproof_projections.metrics.observations import Floats, Observations
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.means import bracketed_mean


class Brackets(NamedTuple):
    """The least and the most that each case's value can be. They are equal where it is observed."""

    at_worst: Floats
    at_best: Floats

    @classmethod
    def of(cls, seen: Observations, low: float, high: float) -> "Brackets":
        return cls(*(np.where(seen.observed, seen.values, end) for end in (low, high)))

    def less(self, other: "Brackets") -> "Brackets":
        return Brackets(self.at_worst - other.at_best, self.at_best - other.at_worst)

    def mean(
        self, seen: Observations, bounds: tuple[float, float], methods: Methods, method: Method
    ) -> Estimate:
        """Over the eligible cases; or over their groups, each counted once, if they have any."""
        values, ends = seen.seen, [end[seen.eligible] for end in self]
        if seen.dependent:
            values = observed_group_means(seen)
            ends = [_group_means(seen.groups[seen.eligible], end) for end in ends]
        value = min(max(fsum(values) / len(values), bounds[0]), bounds[1]) if len(values) else None
        floor, confidence = methods.bound(method)
        return bracketed_mean(value, ends[0], ends[1], *bounds, confidence=confidence, floor=floor)


def group_count(seen: Observations) -> int | None:
    """None where the cases are independent."""
    return len(np.unique(seen.groups[seen.eligible])) if seen.dependent else None


def observed_group_means(seen: Observations) -> Floats:
    return _group_means(seen.groups[seen.observed], seen.seen)


def _group_means(groups: NDArray[np.int64], values: Floats) -> Floats:
    # Summed in ascending order, so that the order of the cases cannot change the rounding.
    order = values.argsort()
    _, places = np.unique(groups[order], return_inverse=True)
    means = np.bincount(places, values[order]) / np.bincount(places)
    # Round-off may not carry a mean outside the range of the values.
    return np.asarray(np.clip(means, values.min(initial=np.inf), values.max(initial=-np.inf)))
