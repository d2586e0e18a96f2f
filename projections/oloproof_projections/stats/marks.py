"""Which slices stand out from their run. A mark invites a look and never decides anything."""

from collections.abc import Sequence

import numpy as np

from oloproof_projections.stats.binomial import at_least, at_most

_FALSE_DISCOVERY_RATE = 0.1
_SMALLEST_P = 1e-4


def slice_marks(slices: Sequence[tuple[int, int, int]], overall: float) -> list[tuple[float, bool]]:
    """A p-value and a Benjamini-Yekutieli mark for each (passed, observed, missing) slice.

    The test is two-sided against the `overall` rate. Missing cases count against a mark.
    """
    if not slices:
        return []
    passed, observed, missing = np.array(slices).T
    eligible = observed + missing
    tails = at_least(passed, eligible, overall), at_most(passed + missing, eligible, overall)
    p_values = np.clip(2 * np.minimum(*tails), _SMALLEST_P, 1)
    ordered, ranks = np.sort(p_values), np.arange(1, len(slices) + 1)
    limits = _FALSE_DISCOVERY_RATE * ranks / (len(slices) * (1 / ranks).sum())
    cutoff = ordered[ordered <= limits].max(initial=0)
    return [(float(p), bool(p <= cutoff)) for p in p_values]
