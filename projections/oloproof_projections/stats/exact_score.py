"""An exact, sharp interval for a difference in paired pass rates: `exact_paired_score@1`.

Outcomes are ordered by Tango's score limit. The lower bound is Buehler's: the least difference
at which an outcome ranked this high could have probability above the tail, however many of the
pairs tend to change. That share is searched on a grid, and the level is lowered to pay for the
gaps between its nodes. docs/statistics.md has the argument.
"""

import math
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from oloproof_projections.stats.binomial import at_least
from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.roots import last_safe
from oloproof_projections.stats.special import gammaln, ndtri

Floats = NDArray[np.float64]
Counts = TypeVar("Counts", int, NDArray[np.int64])

MOST_PAIRS = 1_000_000
_EDGE = 1 - 1e-13
# Pays for round-off and for the binomial tails that are left out of the sums.
_GUARD = 1e-9


def exact_paired_score(
    fixed: int, broken: int, same: int, missing: int, *, confidence: float
) -> Estimate | None:
    """Bounds on the candidate's pass rate less the baseline's. Not valid under early stopping.

    A missing pair counts as broken for the lower bound and as fixed for the upper. None means
    that the method does not apply: over a million pairs, a confidence outside 0.5 to 0.999999,
    or an ordering without the shape that the guarantee rests on.
    """
    observed = fixed + broken + same
    pairs = int(observed + missing)
    if pairs > MOST_PAIRS or not 0.5 <= confidence <= 0.999999:
        return None
    if not observed:
        return NO_ESTIMATE
    tail = (1 - confidence) / 2
    lower = _floor(int(fixed), int(broken + missing), pairs, tail)
    mirrored = _floor(int(broken), int(fixed + missing), pairs, tail)
    if lower is None or mirrored is None:
        return None
    return Estimate(float((fixed - broken) / observed), lower, -mirrored)


@lru_cache(maxsize=4096)
def _floor(gains: int, losses: int, pairs: int, tail: float) -> float | None:
    if losses == pairs:
        return -1.0
    cells = math.ceil(16 * math.sqrt(pairs))
    angle = math.pi / (2 * cells)
    level = tail * math.cos(angle) ** (2 * pairs)
    z = -float(ndtri(level))
    limit = _score_limit(gains, losses, pairs, z)
    needed = _gains_needed(limit - 1e-10, pairs, z)
    rises = np.diff(needed)
    if rises.min() < 0 or rises.max() > 1:
        return None
    nodes = np.sin(angle * np.arange(1, cells)) ** 2
    return _least_plausible(_Region(needed), nodes, level - _GUARD, limit)


def _surplus(gains: Counts, losses: Counts, pairs: int, difference: float, z: float) -> Floats:
    """Positive when the outcome's score limit lies above `difference`."""
    changed, net = gains + losses, gains - losses
    spread = difference * (1 - difference)
    linear = changed - (2 * pairs - net) * difference
    root = np.sqrt(np.maximum(linear**2 + 8 * pairs * spread * losses, 0))
    variance = np.maximum((linear + root) / 2 + pairs * spread, 0)
    return np.asarray(net - pairs * difference - changed / (pairs + 1) - z * np.sqrt(variance))


def _score_limit(gains: int, losses: int, pairs: int, z: float) -> float:
    if gains + losses == 0:  # Zero is a second, false root for this one outcome.
        return -(z**2) / (pairs + z**2)
    return last_safe(
        lambda difference: -float(_surplus(gains, losses, pairs, difference, z)),
        -_EDGE,
        min((gains - losses) / pairs, _EDGE),
        z * math.sqrt(gains + losses + z**2) / pairs,
    )


def _gains_needed(limit: float, pairs: int, z: float) -> NDArray[np.int64]:
    """For each number s of changed pairs, the fewest gains that rank above `limit`, or s + 1."""
    changed = np.arange(pairs + 1)
    needed = np.zeros_like(changed)
    for bit in reversed(range((pairs + 1).bit_length())):
        trial = np.minimum(needed + (1 << bit) - 1, changed)
        needed = np.where(_surplus(trial, changed - trial, pairs, limit, z) > 0, needed, trial + 1)
    return needed


class _Region:
    """The outcomes with at least needed[s] gains among s changed pairs.

    Its probability given s moves by one binomial term from each s to the next, so one incomplete
    beta and a running sum give them all. The terms' logarithms are linear in the logarithms of
    the cell probabilities, which makes a block of nodes one matrix product.
    """

    def __init__(self, needed: NDArray[np.int64]) -> None:
        self.needed = needed
        self.pairs = pairs = len(needed) - 1
        changed = np.arange(pairs + 1)
        factorial = gammaln(changed + 1.0)
        ways = factorial[-1] - factorial - factorial[::-1]
        self.mass_terms = np.array([ways, changed, pairs - changed])
        before, rises = changed[:-1], np.diff(needed)
        on_edge = needed[1:] - 1
        gains = np.clip(on_edge, 0, before)
        ways = factorial[before] - factorial[gains] - factorial[before - gains]
        self.step_terms = np.array([ways, gains + 1 - rises, before - gains + rises])
        self.step_signs = np.where(gains == on_edge, 1.0 - 2 * rises, 0.0)

    def probability(self, difference: float, nodes: Floats) -> Floats:
        """At each ascending node: the share of the pairs free to change that do."""
        free = 1 - abs(difference)
        gain = max(difference, 0) + free / 2 * nodes
        loss = max(-difference, 0) + free / 2 * nodes
        change, stay = gain + loss, free * (1 - nodes)
        e = np.full(len(nodes), math.e)
        logs = np.log([e, change, stay, e, gain / change, loss / change]).T
        centre = self.pairs * change
        reach = 7 * np.sqrt(centre * stay) + 17
        blocks: list[Floats] = []
        start = 0
        while start < len(nodes):
            stop = int(centre.searchsorted(centre[start] + reach[start] / 2 + 16))
            rows = slice(start, stop)
            first = max(int((centre[rows] - reach[rows]).min()), 0)
            last = min(int((centre[rows] + reach[rows]).max()) + 1, self.pairs)
            mass = _exp(logs[rows, :3] @ self.mass_terms[:, first + 1 : last + 1])
            steps = _exp(logs[rows, 3:] @ self.step_terms[:, first:last])
            steps *= self.step_signs[first:last]
            opening = at_least(self.needed[first], first, gain[rows] / change[rows])
            blocks.append(opening + np.vecdot(mass, steps.cumsum(axis=1, out=steps)))
            start = stop
        return np.concatenate(blocks)


def _exp(logs: Floats) -> Floats:
    # The floor keeps clear of subnormal numbers, which are slow.
    return np.exp(np.maximum(logs, -200, out=logs), out=logs)


def _least_plausible(region: _Region, nodes: Floats, level: float, near: float) -> float:
    """The least difference, over the nodes, at which the region's probability reaches `level`."""
    # A sample of the nodes comes close to the answer, so that one pass over all nearly ends it.
    sample = nodes[np.unique(np.linspace(0, len(nodes) - 1, 24).astype(int))]
    step = 1 / region.pairs
    bound = min(near + step, _EDGE)
    while bound < _EDGE and region.probability(bound, sample).max() <= level:
        bound = min(bound + 2 * (bound - near), _EDGE)

    def solve(node: Floats, top: float) -> float:
        return last_safe(lambda d: float(region.probability(d, node)[0]) - level, -_EDGE, top, step)

    for suspects in (sample, nodes) if region.pairs > 300 else (nodes,):
        # The probability rises with the difference, so a node once under the level stays under.
        while len(suspects) and bound > -_EDGE:
            chances = region.probability(bound, suspects)
            worst, over = int(chances.argmax()), chances > level
            if over[worst]:
                bound = solve(suspects[worst : worst + 1], bound)
            over[worst] = False
            suspects = suspects[over]
    return bound if bound > -_EDGE else -1.0
