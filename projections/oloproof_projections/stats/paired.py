"""A difference in pass rates over paired cases: `conditional_exact_paired_difference@1`."""

from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.rates import rate_floor


def conditional_exact(
    fixed: int, broken: int, same: int, missing: int, *, confidence: float
) -> Estimate:
    """Bound how many pairs change and which way they lean, each at half the error.

    A missing pair counts as broken for the lower bound and as fixed for the upper.
    """
    observed = fixed + broken + same
    if not observed:
        return NO_ESTIMATE
    pairs, tail = observed + missing, (1 - confidence) / 4
    return Estimate(
        float((fixed - broken) / observed),
        _floor(fixed, broken + missing, pairs, tail),
        -_floor(broken, fixed + missing, pairs, tail),
    )


def _floor(gains: int, losses: int, pairs: int, tail: float) -> float:
    changed = gains + losses
    lean = 2 * rate_floor(gains, changed, tail) - 1
    if lean < 0:
        return lean * (1 - rate_floor(pairs - changed, pairs, tail))
    return lean * rate_floor(changed, pairs, tail)
