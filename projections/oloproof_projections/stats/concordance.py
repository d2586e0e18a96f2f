"""Bounds on ROC AUC as a two-sample U-statistic: `auc_binomial_order@1`, and its paired form.

With m rows in the smaller class, the AUC is an average of means of m independent pairs (Hoeffding
1963). So every convex function of it has a smaller mean than that of Binomial(m, AUC) / m, and it
exceeds the mean of that binomial's top `tail` with probability at most `tail`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.binomial import at_least
from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.ranking import informative, placements
from oloproof_projections.stats.roots import first_true, last_safe

Scores = NDArray[np.float64]
Flags = NDArray[np.bool_]


def suits_classes(positives: int, negatives: int, *, paired: bool) -> bool:
    """Whether these bounds are tighter than the placement ones, judging by the class sizes alone.

    The placement bounds gain from a very large class, which these ignore.
    """
    smaller, larger = sorted((positives, negatives))
    return larger <= max(3_000, smaller * (5 if paired else 30))


def ordered_auc(positives: Scores, negatives: Scores, *, confidence: float) -> Estimate:
    """Ties count half; an empty class gives nothing."""
    pairs = min(len(positives), len(negatives))
    if not pairs:
        return NO_ESTIMATE
    value = _auc(positives, negatives)
    return informative(value, *_bounds(value, pairs, (1 - confidence) / 2), 0.0)


def ordered_auc_difference(
    candidate: Scores, baseline: Scores, positive: Flags, *, confidence: float
) -> Estimate:
    """The share of pairs of rows that only the candidate orders rightly, less the baseline's.

    Each share is a U-statistic, and is bounded at half the error.
    """
    pairs = int(min(positive.sum(), (~positive).sum()))
    if not pairs:
        return NO_ESTIMATE
    new, old = (_auc(scores[positive], scores[~positive]) for scores in (candidate, baseline))
    # A tie counts half, so ties go once for the positives and once against them.
    both = sum(_right_in_both(candidate, baseline, positive, ties) for ties in (True, False)) / 2
    tail = (1 - confidence) / 4
    gained, lost = (_bounds(max(auc - both, 0), pairs, tail) for auc in (new, old))
    return informative(new - old, gained[0] - lost[1], gained[1] - lost[0], -1.0)


def _auc(positives: Scores, negatives: Scores) -> float:
    return math.fsum(placements(positives, negatives)[0].tolist()) / len(positives)


def _bounds(share: float, pairs: int, tail: float) -> tuple[float, float]:
    return _floor(share, pairs, tail), 1 - _floor(1 - share, pairs, tail)


def _floor(share: float, pairs: int, tail: float) -> float:
    """The largest chance at which the binomial's top `tail` has a mean below `share`."""

    def excess(chance: float) -> float:
        guess = round(pairs * chance + 2 * math.sqrt(pairs * chance * (1 - chance)))
        edge = first_true(lambda k: bool(at_least(k + 1, pairs, chance) <= tail), 0, pairs, guess)
        above = pairs * chance * at_least(edge, pairs - 1, chance)
        top_mean = edge + float(above - edge * at_least(edge + 1, pairs, chance)) / tail
        # The margin keeps a share of 1 from matching a top that is all ones.
        return top_mean / pairs - share + 1e-11

    return last_safe(excess, 0.0, share, 1 / math.sqrt(pairs))


def _right_in_both(first: Scores, second: Scores, positive: Flags, ties_right: bool) -> float:
    """The share of positive-negative pairs in which the positive is higher on both scores.

    A pair is counted at the highest bit in which its two ranks on `second` differ.
    """
    across, down = (
        2 * np.unique(scores, return_inverse=True)[1].astype(np.int64) + (positive == ties_right)
        for scores in (first, second)
    )
    width, count = int(across.max()) + 1, 0
    for bit in range(int(down.max()).bit_length()):
        is_set, starts = (down >> bit & 1) == 1, (down >> bit + 1) * width
        keys = starts + across
        lower, higher = np.sort(keys[~positive & ~is_set]), np.sort(keys[positive & is_set])
        count += int(
            (lower.searchsorted(higher) - lower.searchsorted(higher // width * width)).sum()
        )
    return count / (int(positive.sum()) * int((~positive).sum()))
