"""Measure how often each interval method puts a bound on the wrong side of the truth.

    python tools/coverage_audit.py [--quick] [PART...]

Prints a Markdown table, and exits 1 if a method that claims to be exact errs more often than its
limit, which is 2.5% on either side for one look. Simulations are seeded.
"""

import argparse
import math
import sys
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from oloproof_projections.metrics.differences import paired_rate
from oloproof_projections.metrics.methods import Methods
from oloproof_projections.stats.binomial import masses
from oloproof_projections.stats.clusters import clustered_rate
from oloproof_projections.stats.concordance import ordered_auc, ordered_auc_difference
from oloproof_projections.stats.corrected import corrected_rate
from oloproof_projections.stats.dirichlet import dirichlet_floor
from oloproof_projections.stats.estimate import NO_ESTIMATE, Estimate
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.means import (
    betting_floor,
    bounded_mean,
    bracketed_mean,
    counted_mean,
)
from oloproof_projections.stats.paired import conditional_exact
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.race import beaten_by
from oloproof_projections.stats.ranking import average_precision, roc_auc, roc_auc_difference
from oloproof_projections.stats.rates import pass_rate
from oloproof_projections.stats.roots import first_true
from oloproof_projections.stats.stratified import Stratum, stratified_floor, stratified_rate

CONFIDENCE, TAIL = 0.95, 0.025
BATCH = 25


class Row(NamedTuple):
    method: str
    setting: str
    how: str
    error: float
    exact: bool = True
    limit: float = TAIL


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


def skewed_scores(random, size, floor=betting_floor):
    scores = np.sort(random.beta(0.3, 0.1, size))
    lost = size // 50
    return bounded_mean(scores[lost:], lost, 0, 1, confidence=CONFIDENCE, floor=floor), 0.75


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
    if method in (roc_auc_difference, ordered_auc_difference):
        found = method(scores, random.normal(scores), positive, confidence=CONFIDENCE)
        return found, auc - ndtr(1.5 / 2)
    found = method(scores[positive], scores[~positive], confidence=CONFIDENCE)
    if method in (roc_auc, ordered_auc):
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


@cache
def dirichlet_counts(middle, top, bottom, between, missing=0):
    """Of scores 1, -1 and `middle`."""
    levels, counts = np.array([-1.0, middle, 1.0]), np.array([bottom, between, top])
    return counted_mean(
        levels, counts, missing, -1, 1, confidence=CONFIDENCE, floor=dirichlet_floor
    )


def three_level_error(middle, size, hidden):
    shares = np.sin(np.linspace(0, math.pi / 2, 201)) ** 2

    def laws(mean):
        between = shares * min((1 - mean) / (1 - middle), (1 + mean) / (1 + middle))
        lean = mean - middle * between
        ends = np.column_stack([1 - between + lean, 1 - between - lean]) / 2
        return np.column_stack([np.maximum(ends, 0), between])

    return enumerated_error(partial(dirichlet_counts, middle), size, 3, hidden, laws)


def half_seen_pairs(fixed, broken, same):
    """The most misleading bounds when up to two pairs lose one side, whose worst is a step down."""

    def worsened(gains, losses):
        for lost_gains, new_losses in product(range(3), repeat=2):
            if lost_gains + new_losses <= 2 and lost_gains <= gains and new_losses <= same:
                rest = same + lost_gains - new_losses
                yield exact_pairs(gains - lost_gains, losses + new_losses, rest).lower

    return Estimate(None, max(worsened(fixed, broken)), -max(worsened(broken, fixed)))


def group_interval(totals, lost, sizes, low=0):
    """`lost` cases of each group are missing, and `totals` is the sum of the rest."""
    ends = (totals + low * lost) / sizes, (totals + lost) / sizes
    return bracketed_mean(0.0, *ends, low, 1, confidence=CONFIDENCE, floor=dirichlet_floor)


def efficient_groups(random, groups, design):
    """Each failed case goes missing one time in ten."""
    sizes = np.minimum(random.geometric(0.15, groups), 40)
    if design == "correlated":
        rates, truth = random.beta(0.9, 0.1, groups), 0.9
    elif design == "large groups fail":
        rates, truth = np.where(sizes > 15, 0.1, 0.95), 0.95 - 0.85 * 0.85**15
    else:
        rates, truth = 0.85 * (random.random(groups) >= 0.05), 0.85 * 0.95
    passes = random.binomial(sizes, rates)
    lost = random.binomial(sizes - passes, 0.1)
    if design == "paired":  # against a baseline that passes 80% of every group
        return group_interval(
            passes - random.binomial(sizes - lost, 0.8), lost, sizes, -1
        ), truth - 0.8
    return group_interval(passes, lost, sizes), truth


def ranked_at_worst(random, size, paired):
    """Each positive is above all negatives or below them all, which gives AUC its most variance."""
    positive = np.repeat([True, False], [size, 2 * size])

    def scores(auc):
        return np.where(
            positive, np.where(random.random(3 * size) < auc, 2, -1), random.random(3 * size)
        )

    if paired:
        return ordered_auc_difference(
            scores(0.9), scores(0.97), positive, confidence=CONFIDENCE
        ), -0.07
    drawn = scores(0.9)
    return ordered_auc(drawn[positive], drawn[~positive], confidence=CONFIDENCE), 0.9


def simulated_row(quick, method, setting, trials, runs):
    runs = runs // 20 if quick else runs
    worst = max(simulated_error(trial, runs) for trial in trials[: 1 if quick else None])
    return Row(method, setting, f"{runs:,} runs each", worst)


def efficient_rows(quick):
    sizes = [6] if quick else [5, 10, 18, 30]
    listed = f"n = {', '.join(map(str, sizes))}"
    worst = max(three_level_error(middle, size, 2) for middle in (0.0, 0.8) for size in sizes)
    yield Row("Dirichlet mean", f"{listed}; scores -1, 1, and 0 or 0.8", "enumerated", worst)
    worst = max(
        paired_error(lambda *counts: half_seen_pairs(*counts[:3]), size, 0) for size in sizes
    )
    yield Row("Paired, exact, one side known", listed, "enumerated", worst)
    row = partial(simulated_row, quick)
    trials = [partial(skewed_scores, size=size, floor=dirichlet_floor) for size in (20, 200)]
    yield row("Dirichlet mean", "n = 20, 200; Beta(0.3, 0.1) scores", trials, 2000)
    for design in ("correlated", "large groups fail", "one in twenty fails whole", "paired"):
        trials = [
            partial(efficient_groups, groups=groups, design=design) for groups in (20, 50, 200)
        ]
        yield row("Mean over groups", f"20, 50, 200 groups of 1 to 40; {design}", trials, 600)
    for name, method in ("ROC AUC", ordered_auc), ("AUC difference", ordered_auc_difference):
        trials = [partial(ranked, method=method, positives=300, negatives=n) for n in (300, 1500)]
        yield row(f"{name}, binomial order", "300 positives; 300, 1,500 negatives", trials, 600)
        paired = method is ordered_auc_difference
        trials = [partial(ranked_at_worst, size=size, paired=paired) for size in (40, 300)]
        yield row(f"{name}, binomial order", "40, 300 positives; most variance", trials, 1000)


def stratified_floors(sizes, drawn):
    """The lower bound for each count of passing labels in the two strata."""

    def floor(*passes):
        strata = zip(sizes, passes, np.subtract(drawn, passes).tolist(), strict=True)
        return stratified_floor(tuple(Stratum(*part) for part in strata), 0, 0, TAIL)

    return np.array([[floor(a, b) for b in range(drawn[1] + 1)] for a in range(drawn[0] + 1)])


def stratified_errors(floors, share, rates):
    """The chance of a bound above the truth, for each pair of the strata's true rates."""
    first, second = (np.array([masses(size - 1, rate) for rate in rates]) for size in floors.shape)
    errors = np.empty((len(rates), len(rates)))
    for number, rate in enumerate(rates):
        wrong = floors > (share * rate + (1 - share) * rates)[:, None, None]
        errors[number] = np.einsum("a,rab,rb->r", first[number], wrong, second)
    return errors


def large_run_error(share, drawn):
    """The judge's rate is as good as known, so no slack in it can hide an error of the labels."""
    sizes = round(share * 10**8), round((1 - share) * 10**8)
    rates = np.sin(np.linspace(0, math.pi / 2, 161)) ** 2
    return stratified_errors(stratified_floors(sizes, drawn), share, rates).max()


def small_run_error(cases, labels):
    """Over every number of the judge's passes too, each with its proportional draw."""
    designs = []
    for passes in range(cases + 1):
        least, extra = divmod(labels * passes, cases)
        for drawn, chance in (least, 1 - extra / cases), (least + 1, extra / cases):
            if chance:
                floors = stratified_floors((passes, cases - passes), (drawn, labels - drawn))
                designs.append((passes, chance, floors))
    rates, worst = np.sin(np.linspace(0, math.pi / 2, 25)) ** 2, 0.0
    for share in np.linspace(0.5, 1, 21) if cases > 10 else (0.6, 0.9):
        mass = masses(cases, share)
        errors = sum(
            mass[passes] * chance * stratified_errors(floors, share, rates)
            for passes, chance, floors in designs
            if mass[passes] > 1e-9
        )
        worst = max(worst, errors.max())
    return worst


def flawed_judge(random, sensitivity, specificity):
    """People pass 80% of 400 cases and label 15% of each verdict. Of the bad cases, the judge
    gives no verdict on one in ten, one in twenty does not execute, and one label in ten is lost."""
    people = random.random(400) < 0.8
    verdicts = np.where(random.random(400) < np.where(people, sensitivity, 1 - specificity), 0, 1)
    verdicts[random.random(400) < np.where(people, 0.01, 0.1)] = 2
    verdicts[~people & (random.random(400) < 0.05)] = 3
    strata = []
    for verdict in range(3):
        members = people[verdicts == verdict]
        labels = members[: int(0.15 * len(members) + random.random())]
        passed = int(labels.sum())
        lost = int(random.binomial(len(labels) - passed, 0.1))
        strata.append(Stratum(len(members), passed, len(labels) - passed - lost, lost))
    outside = int((verdicts == 3).sum())
    return stratified_rate(*strata, outside_missing=outside, confidence=CONFIDENCE), 0.8


def label_rows(quick):
    name = "Stratified rate"
    shapes = [(0.875, (10, 2)), (0.875, (65, 9)), (0.5, (20, 20)), (0.7, (59, 25)), (0.98, (49, 1))]
    shapes += [(0.84, (160, 31)), (0.9, (10, 30))]
    worst = max(large_run_error(*shape) for shape in shapes[: 1 if quick else None])
    yield Row(name, "very large run; 12 to 191 labels; every judge", "enumerated", worst)
    runs = [(6, 4)] if quick else [(20, 10), (25, 25), (60, 12)]
    worst = max(small_run_error(*run) for run in runs)
    listed = ", ".join(f"{labels} of {cases}" for cases, labels in runs)
    yield Row(name, f"{listed} cases labelled; every judge", "enumerated", worst)
    judges = (0.95, 0.8), (1, 1), (1, 0), (0.5, 0.5), (0, 0)
    trials = [partial(flawed_judge, sensitivity=a, specificity=b) for a, b in judges]
    setting = "perfect to inverted judges; lost verdicts, cases and labels"
    yield simulated_row(quick, name, setting, trials, 800)


def at_look(size, first):
    return Methods(confidence=CONFIDENCE, efficient=True, looks=min((size - first) // 50, 2))


def growing_rate_error(rate, first=50):
    """The chance of ever passing `min: rate`, with 50 cases added after each block up to 1,000."""
    waiting, passed = np.ones(1), 0.0
    for size in range(first, 1001, 50):
        waiting = np.convolve(waiting, masses(size + 1 - len(waiting), rate))
        methods = at_look(size, first)

        def passes(count, size=size, methods=methods):
            if methods.any_look:
                return betting_rate(count, size - count).lower >= rate
            level = methods.one_look_confidence
            return pass_rate(count, size - count, 0, confidence=level).lower >= rate

        guess = round(size * rate + 2.8 * math.sqrt(size * rate * (1 - rate)))
        edge = first_true(passes, 0, size, guess)
        passed += waiting[edge:].sum()
        waiting[edge:] = 0
    return passed


def growing_pairs_error(gain, loss, method):
    def passes(*counts):
        methods = at_look(sum(counts), 50)
        if sum(counts) % 50:
            return False
        if methods.any_look:
            return betting_pairs(*counts).lower >= gain - loss
        if method == "exact":
            return paired_rate(methods, *counts, 0)[1].lower >= gain - loss
        levels, weights = np.array([1, 0, 0.5]), np.array(counts, float)
        floor = dirichlet_floor(
            levels[weights > 0], weights[weights > 0], 0, methods.one_look_confidence
        )
        return 2 * floor - 1 >= gain - loss

    return sum(stopping_chances(passes, gain, loss, 1000).values())


def selected_error(variants, size):
    """The chance that any of several independent variants at the floor passes, at its worst."""
    level = 1 - (1 - CONFIDENCE) / variants
    worst = rate_error(partial(pass_rate, confidence=level), size, 0)
    return 1 - (1 - worst) ** variants


def dropped_best(random):
    scores = (random.random((6, 500)) < 0.8).astype(float)
    looks = (beaten_by(scores[:, :size], confidence=CONFIDENCE)[0] for size in range(50, 501, 50))
    return any(rival is not None for rival in looks)


def history_rows(quick):
    name, floors = "Growing suite", [0.8] if quick else np.arange(500, 996) / 1000
    worst = max(growing_rate_error(rate) for rate in floors)
    yield Row(name, "rates; worst floor from 0.5 to 0.995", "enumerated", worst, limit=0.04)
    if not quick:
        laws = (0.025, 0.075), (0.1, 0.1), (0.1, 0.2), (0.01, 0.11)
        for method in ("exact", "Dirichlet"):
            worst = max(growing_pairs_error(*law, method) for law in laws)
            yield Row(name, f"efficient methods; pairs, {method}", "enumerated", worst, limit=0.04)
        random = np.random.default_rng(0)
        dropped = np.mean([dropped_best(random) for _ in range(500)])
        yield Row("Race", "one of six equal variants is dropped", "500 runs", dropped, limit=0.05)
    yield Row("Best of six variants", "n = 100", "enumerated", selected_error(6, 100))


PARTS = {
    "enumerated": enumerated_rows,
    "simulated": simulated_rows,
    "efficient": efficient_rows,
    "labels": label_rows,
    "history": history_rows,
}


def audit(quick, parts=PARTS):
    for part in parts:
        yield from PARTS[part](quick)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes and few runs")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    options, failed = parser.parse_args(), False
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    print("| Method | Setting | How | Worst one-sided error |\n|---|---|---|---|")
    for row in audit(options.quick, options.parts or PARTS):
        print(f"| {row.method} | {row.setting} | {row.how} | {row.error:.3%} |", flush=True)
        failed |= row.exact and row.error > row.limit + 1e-12
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
