"""Measures what a race saves, and how often a sweep errs. It prints Markdown tables.

    python tools/sweep_audit.py [--races 48] [--trials 2000] [--seed 0]

The share of calls is measured through the real engine, on fresh suites. The error rates come from
simulation, which looks after every case and so gives the race more chances to err than it has.
"""

import argparse
import os
import sys
import tempfile
from contextlib import chdir

import numpy as np
from scipy.special import logsumexp, ndtri

import oloproof
from oloproof.evaluators import ExactMatch
from oloproof_events.history import History
from oloproof_events.policy import ReleasePolicy
from oloproof_projections.gate.history import after_selection
from oloproof_projections.stats.means import STAKES
from oloproof_projections.stats.race import beaten_by
from oloproof_projections.stats.rates import pass_rate

RATES = (0.90, 0.85, 0.82, 0.80, 0.75, 0.70)
CASES, CONFIDENCE = 1000, 0.95
CORRELATIONS = (0.8, 0.5, 0.0)


def outcomes(rng, rates, correlation, trials):
    """By trial, variant and case. A case is hard for all variants to the degree `correlation`."""
    shared = rng.standard_normal((trials, 1, CASES), np.float32)
    own = rng.standard_normal((trials, len(rates), CASES), np.float32)
    latent = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
    return latent < ndtri(rates)[:, None]


def real_race(passes):
    """The share of a full sweep's calls that the engine made, and whether the best survived."""
    calls = []

    def system(case, *, variant):
        calls.append(case)
        return bool(passes[variant, case])

    rows = [{"id": f"c{case}", "input": case, "expected": True} for case in range(CASES)]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        result = oloproof.sweep(
            system=system,
            variants={"variant": list(range(len(passes)))},
            dataset=rows,
            evaluators=[ExactMatch(criterion="ok")],
            race=True,
        )
    survived = any(v.could_be_best and v.params == {"variant": 0} for v in result.variants)
    return len(calls) / passes.size, survived


def first_is_dropped(passes):
    """For each trial, whether a rival ever beats the first variant."""
    lead = passes[:, 1:].astype(np.int8) - passes[:, :1]
    wins, losses = (lead > 0).cumsum(2), (lead < 0).cumsum(2)
    # For each count of losses, the fewest wins that take the stake to the threshold.
    grid = np.arange(CASES + 1)
    wealth = logsumexp(
        grid[:, None, None] * np.log1p(-STAKES) + grid[None, :, None] * np.log1p(STAKES), axis=2
    ) - np.log(len(STAKES))
    needed = (wealth < np.log((passes.shape[1] - 1) / (1 - CONFIDENCE))).sum(1)
    beaten = (wins >= needed[losses]).any(1)
    for trial in range(min(len(passes), 20)):  # hold this shortcut to the engine's own rule
        look = int(beaten[trial].argmax()) if beaten[trial].any() else CASES - 1
        rival = beaten_by(list(passes[trial, :, : look + 1].astype(float)), confidence=CONFIDENCE)[
            0
        ]
        assert (rival is not None) == beaten[trial].any()
    return beaten.any(1)


def passes_needed(floor, variants):
    level = after_selection(ReleasePolicy(rules=()), History(variants=variants)).confidence_level
    bounds = (pass_rate(n, CASES - n, 0, confidence=level).lower for n in range(CASES + 1))
    return next(count for count, lower in enumerate(bounds) if lower >= floor)


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--races", type=int, default=48)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    rng, holds = np.random.default_rng(options.seed), []

    heading("Correlation", "Calls made, mean", "Most", "The best survived")
    for correlation in CORRELATIONS:
        races = options.races if correlation == CORRELATIONS[0] else max(options.races // 4, 1)
        shares, survived = zip(
            *map(real_race, outcomes(rng, RATES, correlation, races)), strict=True
        )
        line(
            correlation,
            f"{np.mean(shares):.1%}",
            f"{max(shares):.1%}",
            f"{sum(survived)} of {len(survived)}",
        )
        holds.append(correlation != CORRELATIONS[0] or np.mean(shares) <= 0.35)

    heading(
        "Correlation",
        "Best dropped",
        "One of six equals dropped",
        "Best of six at 79.9% passes 80%",
        "The same, uncorrected",
    )
    for correlation in CORRELATIONS:
        spread, equal = (
            outcomes(rng, rates, correlation, options.trials) for rates in (RATES, (0.799,) * 6)
        )
        dropped = [first_is_dropped(passes).mean() for passes in (spread, equal)]
        best = equal.sum(2).max(1)
        passed = [(best >= passes_needed(0.8, variants)).mean() for variants in (6, 1)]
        line(correlation, *(f"{rate:.1%}" for rate in (*dropped, *passed)))
        holds += [max(dropped) <= 0.05, passed[0] <= 0.025]
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
