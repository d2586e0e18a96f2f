"""Measure how often each interval method puts a bound on the wrong side of the truth.

    python tools/coverage_audit.py [--quick]

Prints a Markdown table, and exits 1 if a method that claims to be exact errs more than 2.5% of
the time on either side. Simulations are seeded.
"""

import argparse
import math
import sys
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from oloproof_projections.stats.binomial import masses
from oloproof_projections.stats.clusters import clustered_rate
from oloproof_projections.stats.corrected import corrected_rate
from oloproof_projections.stats.estimate import NO_ESTIMATE
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.means import bounded_mean, counted_mean
from oloproof_projections.stats.paired import conditional_exact
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.ranking import average_precision, roc_auc, roc_auc_difference
from oloproof_projections.stats.rates import pass_rate
from oloproof_projections.stats.roots import first_true

CONFIDENCE, TAIL = 0.95, 0.025
BATCH = 25


class Row(NamedTuple):
    method: str
    setting: str
    how: str
    error: float
    exact: bool = True


@cache
def betting_rate(passed, failed, missing=0):
    counts = np.array([failed, passed])
    return counted_mean(np.arange(2.0), counts, missing, 0, 1, confidence=CONFIDENCE)


@cache
def betting_pairs(fixed, broken, same, missing=0):
    counts = np.array([broken, same, fixed])
    return counted_mean(np.arange(-1.0, 2.0), counts, missing, -1, 1, confidence=CONFIDENCE)


def exact_rate(passed, failed, missing=0):
    return pass_rate(passed, failed, missing, confidence=CONFIDENCE)


def conditional_pairs(fixed, broken, same, missing=0):
    return conditional_exact(fixed, broken, same, missing, confidence=CONFIDENCE)


def exact_pairs(fixed, broken, same, missing=0):
    return exact_paired_score(fixed, broken, same, missing, confidence=CONFIDENCE)


PAIRED = {"default": betting_pairs, "conditional": conditional_pairs, "exact": exact_pairs}


def most_misleading(interval, outcome, hidden):
    """The highest lower and lowest upper bound that losing up to `hidden` cases can give."""
    lower, upper = -math.inf, math.inf
    for lost in product(*(range(min(count, hidden) + 1) for count in outcome)):
        if sum(lost) <= hidden:
            found = interval(*np.subtract(outcome, lost).tolist(), sum(lost))
            lower = lower if found.lower is None else max(lower, found.lower)
            upper = upper if found.upper is None else min(upper, found.upper)
    return lower, upper


def enumerated_error(interval, size, kinds, hidden, laws):
    """The worst error over all truths, which peaks just short of some outcome's bound.

    `laws(truth)` gives the chances of the `kinds` of case, a row for each law with that truth.
    """
    heads = [head for head in product(range(size + 1), repeat=kinds - 1) if sum(head) <= size]
    outcomes = np.array([(*head, size - sum(head)) for head in heads])
    ways = gammaln(size + 1) - gammaln(outcomes + 1).sum(axis=1)
    lowers, uppers = np.array([most_misleading(interval, row, hidden) for row in outcomes]).T
    worst = 0.0
    for bounds, sign in ((lowers, 1), (uppers, -1)):
        for truth in np.unique(bounds) - sign * 1e-12:
            chances = laws(truth)
            if chances.min() >= 0:
                wrong = sign * bounds > sign * truth
                logs = np.log(np.maximum(chances, 1e-300)) @ outcomes[wrong].T + ways[wrong]
                worst = max(worst, np.exp(np.maximum(logs, -200)).sum(axis=1).max())
    return worst


def rate_error(interval, size, hidden):
    return enumerated_error(interval, size, 2, hidden, lambda rate: np.array([[rate, 1 - rate]]))


def paired_error(interval, size, hidden):
    changing = np.sin(np.linspace(0, math.pi / 2, 201)) ** 2

    def laws(difference):
        free = 1 - abs(difference)
        either = free * changing / 2
        gain, loss = max(difference, 0) + either, max(-difference, 0) + either
        return np.column_stack([gain, loss, free * (1 - changing)])

    return enumerated_error(interval, size, 3, hidden, laws)


def quantile_error(q, size, hidden):
    """For any continuous law: only the number of values below the true quantile matters."""

    def interval(below, above, missing):
        return quantile(np.repeat([-1.0, 1.0], [below, above]), missing, q, confidence=CONFIDENCE)

    bounds = np.array([most_misleading(interval, (k, size - k), hidden) for k in range(size + 1)])
    return max(masses(size, q) @ (bounds[:, 0] > 0), masses(size, q) @ (bounds[:, 1] < 0))


def stopping_chances(stops, gain, loss, size):
    """The exact chance of first stopping at each look, as {cases run: chance}.

    Each case is a gain, a loss or neither. `stops(gains, losses, neither)` must stay true when a
    loss turns into a gain. A pass rate is the case with no gains.
    """
    most = min(size, int(size * (gain + loss) + 7 * math.sqrt(size * (gain + loss)) + 10))
    running = np.zeros((most + 1, most + 1 if gain else 1))
    running[0, 0] = 1
    stopped = {}
    for seen in range(1, size + 1):
        before, running = running, running * (1 - gain - loss)
        running[1:] += loss * before[:-1]
        running[1:, 1:] += gain * before[:-1, :-1]
        if seen % BATCH and seen < size:
            continue
        stopped[seen], edge = 0.0, 0
        for changed in np.flatnonzero(running.sum(axis=1) > 1e-9).tolist():
            edge = first_true(
                lambda gains, s=changed, n=seen: stops(gains, s - gains, n - s),
                0,
                changed if gain else 0,
                edge,
            )
            stopped[seen] += running[changed, edge:].sum()
            running[changed, edge:] = 0
    return stopped


def stopped_error(gain, loss, size):
    """The chance that the lower bound is ever above the truth, with one bad case in ten lost."""

    def wrong(gains, losses, neither):
        lost = losses // 10
        if gain:
            return betting_pairs(gains, losses - lost, neither, lost).lower > gain - loss
        return betting_rate(neither, losses - lost, lost).lower > 1 - loss

    return sum(stopping_chances(wrong, gain, loss, size).values())


def simulated_error(trial, runs):
    """`trial(random)` gives (interval, truth). A withheld interval is not an error."""
    random = np.random.default_rng(0)
    results = [trial(random) for _ in range(runs)]
    high = sum(found.lower is not None and found.lower > truth for found, truth in results)
    low = sum(found.upper is not None and found.upper < truth for found, truth in results)
    return max(high, low) / runs


def skewed_scores(random, size):
    scores = np.sort(random.beta(0.3, 0.1, size))
    lost = size // 50
    return bounded_mean(scores[lost:], lost, 0, 1, confidence=CONFIDENCE), 0.75


def biased_judge(random, lenient, harsh):
    """People pass 70% of 1,000 cases and label 100; two labels against the judge are lost."""
    people = random.random(1000) < 0.7
    judge = people ^ (random.random(1000) < np.where(people, harsh, lenient))
    under, over = int((people & ~judge)[:100].sum()), int((judge & ~people)[:100].sum())
    lost = min(over, 2)
    found = corrected_rate(
        judge_passes=int(judge.sum()),
        judge_fails=int((~judge).sum()),
        judge_missing=0,
        human_pass_judge_fail=under,
        human_fail_judge_pass=over - lost,
        labels_agreeing=100 - under - over,
        drawn_missing=lost,
        outside_failed=0,
        outside_missing=0,
        confidence=CONFIDENCE,
    )
    return found, 0.7


def ranked(random, method, positives, negatives):
    """Normal scores, with the positives 1.5 higher and one row in ten missing at random."""
    sizes = random.binomial([positives, negatives], 0.9)
    positive = np.repeat([True, False], sizes)
    scores = random.normal(1.5 * positive)
    auc = ndtr(1.5 / math.sqrt(2))
    if method is roc_auc_difference:
        found = method(scores, random.normal(scores), positive, confidence=CONFIDENCE)
        return found, auc - ndtr(1.5 / 2)
    found = method(scores[positive], scores[~positive], confidence=CONFIDENCE)
    if method is roc_auc:
        return found, auc
    recall = (np.arange(2000) + 0.5) / 2000
    alarms = sizes[1] * ndtr(ndtri(recall) - 1.5)
    return found, np.mean(sizes[0] * recall / (sizes[0] * recall + alarms))


def grouped(random, groups, rate, correlation):
    """Beta-binomial groups of 2 to 8 cases, with one case in ten missing at random."""
    sizes = random.binomial(random.integers(2, 9, groups), 0.9)
    weight = 1 / correlation - 1
    passes = random.binomial(sizes, random.beta(rate * weight, (1 - rate) * weight, groups))
    return admitted_interval(passes, sizes), rate


def rare_failing_groups(random, groups):
    """Groups of 10 that pass 85% of cases, but for one group in twenty that fails them all."""
    sizes = random.binomial(10, 0.9, groups)
    passes = random.binomial(sizes, 0.85 * (random.random(groups) >= 0.05))
    return admitted_interval(passes, sizes), 0.85 * 0.95


def admitted_interval(passes, sizes):
    found = clustered_rate(passes, sizes, confidence=CONFIDENCE)
    return found.estimate if found.admitted else NO_ESTIMATE


def enumerated_rows(quick):
    def row(method, error, sizes, note=""):
        sizes = sizes[:1] if quick else sizes
        worst = max(error(size, 2) for size in sizes)
        return Row(method, f"n = {', '.join(map(str, sizes))}{note}", "enumerated", worst)

    yield row("Pass rate", partial(rate_error, exact_rate), [18, 50, 200, 1000])
    yield row("Bounded mean", partial(rate_error, betting_rate), [18, 50, 200], "; scores 0 or 1")
    for q in (0.5, 0.95):
        yield row("Quantile", partial(quantile_error, q), [72, 200, 1000], f"; q = {q}")
    for name, interval in PAIRED.items():
        yield row(f"Paired, {name}", partial(paired_error, interval), [10, 18, 30, 50])
    size = 100 if quick else 1000
    worst = max(stopped_error(0, loss, size) for loss in (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98))
    yield Row(
        "Early stopping, rate", f"rates 0.02 to 0.98; up to {size} cases", "enumerated", worst
    )
    laws = [(0.025, 0.075)] if quick else [(0.025, 0.075), (0.1, 0.1), (0.005, 0.025)]
    worst = max(stopped_error(gain, loss, size) for gain, loss in laws)
    yield Row(
        "Early stopping, paired", f"3% to 20% change; up to {size} pairs", "enumerated", worst
    )


def simulated_rows(quick):
    def row(method, setting, trials, runs, exact=True):
        runs = runs // 20 if quick else runs
        worst = max(simulated_error(trial, runs) for trial in trials)
        return Row(method, setting, f"{runs:,} runs each", worst, exact)

    trials = [partial(skewed_scores, size=size) for size in (20, 200)]
    yield row("Bounded mean", "n = 20, 200; Beta(0.3, 0.1) scores", trials, 4000)
    flaws = (0.5, 0), (0, 0.3), (0.2, 0.2)
    trials = [partial(biased_judge, lenient=lenient, harsh=harsh) for lenient, harsh in flaws]
    yield row("Corrected rate", "judge lenient, harsh or noisy; 100 labels", trials, 2000)
    for name, method in (
        ("ROC AUC", roc_auc),
        ("AUC difference", roc_auc_difference),
        ("Average precision", average_precision),
    ):
        sizes = (300, 300), (300, 1500)
        trials = [partial(ranked, method=method, positives=p, negatives=n) for p, n in sizes]
        yield row(name, "300 positives; 300, 1,500 negatives", trials, 1000)
    designs = [(20, 0.7, 0.2), (20, 0.9, 0.5), (50, 0.9, 0.2), (50, 0.95, 0.5), (200, 0.95, 0.5)]
    for groups, rate, correlation in designs[:1] if quick else designs:
        trial = partial(grouped, groups=groups, rate=rate, correlation=correlation)
        setting = f"{groups} groups; rate {rate}; correlation {correlation}"
        yield row("Clustered rate (approximate)", setting, [trial], 1500, exact=False)
    for groups in () if quick else (20, 50, 200):
        trial = partial(rare_failing_groups, groups=groups)
        setting = f"{groups} groups; one in twenty fails whole"
        yield row("Clustered rate (approximate)", setting, [trial], 1500, exact=False)


def audit(quick):
    yield from enumerated_rows(quick)
    yield from simulated_rows(quick)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes and few runs")
    quick, failed = parser.parse_args().quick, False
    print("| Method | Setting | How | Worst one-sided error |\n|---|---|---|---|")
    for row in audit(quick):
        print(f"| {row.method} | {row.setting} | {row.how} | {row.error:.3%} |", flush=True)
        failed |= row.exact and row.error > TAIL + 1e-12
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
