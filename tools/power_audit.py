"""Measure how many cases a decision takes, whether plans hold, and what intervals cost.

    python tools/power_audit.py {sizes,means,labels,auc,stopping,plans,efficient_plans,cost}

Prints a Markdown table. Chances are enumerated, except for means and quantiles, which are seeded
simulations. Times are CPU seconds.
"""

import argparse
import time
from functools import partial
from itertools import product

import numpy as np
from coverage_audit import CONFIDENCE, PAIRED, TAIL, betting_rate, exact_rate, stopping_chances

from oloproof_projections.stats import power
from oloproof_projections.stats.binomial import at_least, masses
from oloproof_projections.stats.clusters import clustered_rate
from oloproof_projections.stats.concordance import ordered_auc, ordered_auc_difference
from oloproof_projections.stats.dirichlet import chance_below, dirichlet_floor, with_extra_zero
from oloproof_projections.stats.means import betting_floor, bounded_mean
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.ranking import (
    average_precision,
    placements,
    roc_auc,
    roc_auc_difference,
)
from oloproof_projections.stats.roots import first_true
from oloproof_projections.stats.stratified import Stratum, stratified_floor, stratified_rate

dirichlet_mean = partial(bounded_mean, floor=dirichlet_floor)


def within(low=None, high=None):
    """A rule that passes when the interval lies between the limits given."""

    def clears(found):
        above = low is None or (found.lower is not None and found.lower > low)
        return above and (high is None or (found.upper is not None and found.upper < high))

    return clears


def rate_chance(size, rate, clears, interval):
    mass = masses(size, rate)
    likely = np.flatnonzero(mass > 1e-7).tolist()
    return sum(mass[passed] for passed in likely if clears(interval(passed, size - passed)))


def paired_chance(size, difference, discordance, interval, low=None, high=None):
    """Leaves out numbers of changed pairs rarer than 1 in 100,000, so it errs a little low."""
    lean = (1 + difference / discordance) / 2 if discordance else 0.5
    mass = masses(size, discordance)
    total, first, past = 0.0, 0, 0
    for changed in np.flatnonzero(mass > 1e-5).tolist():

        def found(fixed, changed=changed):
            return interval(fixed, changed - fixed, size - changed)

        if low is not None:
            first = first_true(lambda fixed: found(fixed).lower > low, 0, changed, first)
        if high is None:
            past = changed + 1
        else:
            past = first_true(lambda fixed: found(fixed).upper >= high, 0, changed, past)
        total += mass[changed] * masses(changed, lean)[first:past].sum()
    return total


def stopped_rate(size, rate, clears):
    return stopping_chances(lambda _, bad, good: clears(betting_rate(good, bad)), 0, 1 - rate, size)


def stopped_pairs(size, difference, discordance, clears):
    gain, loss = (discordance + difference) / 2, (discordance - difference) / 2
    return stopping_chances(lambda *counts: clears(PAIRED["default"](*counts)), gain, loss, size)


def mean_cases(stopped, size):
    """Counts a run that would stop on a FAIL as a full one, so it errs a little high."""
    return size - sum((size - cases) * chance for cases, chance in stopped.items())


def resampled_chance(size, values, clears, interval, runs=1000):
    random = np.random.default_rng(1)
    return np.mean([clears(interval(random.choice(values, size))) for _ in range(runs)])


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def sizes():
    yield "Rule", "Pairs that change", *PAIRED
    for difference, discordance, low in (
        (0, 0, -0.05),
        (0, 0.05, -0.05),
        (0, 0.1, -0.05),
        (0, 0.2, -0.1),
        (0.1, 0.2, 0),
    ):
        rule = f"Non-inferiority, margin {-low}" if low else f"Superiority, true gain {difference}"
        found = [steady_size(difference, discordance, low, method) for method in PAIRED.values()]
        yield rule, f"{discordance:.0%}", *found


def steady_size(difference, discordance, low, interval):
    """A size at which the chance of PASS reaches 80% and stays there for ten more sizes."""

    def enough(size):
        return paired_chance(size, difference, discordance, interval, low) >= power.POWER

    planned = power.pairs_for_difference(difference, discordance, within(low), interval)
    answer = size = first_true(enough, 1, 2 * planned, planned)
    while size < answer + 10:
        size += 1
        answer = answer if enough(size) else size + 1
    return answer


def dirichlet_chance(draw, size, limit, runs):
    """Of a lower bound above `limit`, for values in [0, 1]. One evaluation of the tail tells."""
    random = np.random.default_rng(size)

    def passes(values):
        return chance_below(*with_extra_zero(values, np.ones(size), 0), limit) <= TAIL

    return np.mean([passes(draw(random, size)) for _ in range(runs)])


def ratings_of(random, size):
    """From 1 to 5, with a mean of 4.14 and a standard deviation of 1.00."""
    return random.choice(5, size, p=[0.025, 0.05, 0.135, 0.34, 0.45]) / 4


def paired_scores_of(random, size):
    return (np.clip(random.normal(0.05, 0.3, size), -1, 1) + 1) / 2


def groups_of(random, size):
    return random.binomial(5, random.beta(3.6, 0.4, size)) / 5


def means():
    yield "Truth and rule", "Size", "Chance of PASS"
    for name, draw, limit, tried in (
        ("Rating from 1 to 5, mean 4.14, sd 1.0; `min: 4`", ratings_of, 0.75, (470, 490, 510)),
        ("Paired scores, gain 0.05, sd 0.3; superiority", paired_scores_of, 0.5, (320, 335, 350)),
        ("Groups of five, rate 0.9, correlation 0.2; `min: 0.8`", groups_of, 0.8, (54, 57, 60)),
    ):
        chances = [f"{dirichlet_chance(draw, size, limit, 6000):.1%}" for size in tried]
        yield name, ", ".join(map(str, tried)), ", ".join(chances)


def stratified_chance(rate, sensitivity, specificity, cases, limit, size):
    """Summed over the labels exactly, and over the judge's passes at three Gauss-Hermite nodes."""
    share = rate * sensitivity + (1 - rate) * (1 - specificity)
    rates = rate * sensitivity / share, rate * (1 - sensitivity) / (1 - share)
    total = 0.0
    for score, weight in (-(3**0.5), 1 / 6), (0, 2 / 3), (3**0.5, 1 / 6):
        passes = round(cases * share + score * (cases * share * (1 - share)) ** 0.5)
        least, extra = divmod(size * passes, cases)
        for drawn, chance in (least, 1 - extra / cases), (least + 1, extra / cases):
            others, edge = size - drawn, drawn
            for rescued, mass in enumerate(masses(others, rates[1])):
                if mass > 1e-4:
                    failed = Stratum(cases - passes, rescued, others - rescued)
                    clears = partial(labels_clear, passes, drawn, failed, limit)
                    edge = first_true(clears, 0, drawn, edge)
                    total += weight * chance * mass * at_least(edge, drawn, rates[0])
    return total


def labels_clear(passes, drawn, failed, limit, agreed):
    return stratified_floor((Stratum(passes, agreed, drawn - agreed), failed), 0, 0, TAIL) >= limit


def labels():
    yield "True rate; sensitivity, specificity; cases; `min`", "Labels alone", "Stratified"
    for setting in (
        (0.9, 0.95, 0.8, 2000, 0.8),
        (0.85, 0.97, 0.9, 3000, 0.8),
        (0.7, 0.95, 0.9, 2000, 0.6),
        (0.7, 0.99, 0.97, 2000, 0.6),
    ):
        alone = power.cases_for_rate(setting[0], within(setting[-1]), exact_rate)

        def enough(size, setting=setting):
            return all(stratified_chance(*setting, size + more) >= power.POWER for more in range(3))

        name = "{}; {}, {}; {:,}; {}".format(*setting)
        yield name, alone, first_true(enough, 10, alone, alone * 2 // 5)


def auc():
    yield "Positives, negatives", "Placement", "Binomial order", "DeLong (not exact)"
    random = np.random.default_rng(6)
    for counts in (30, 30), (100, 100), (300, 300), (300, 1500), (3000, 3000):
        widths = []
        for _ in range(40):
            classes = random.normal(1.5, 1, counts[0]), random.normal(0, 1, counts[1])
            found = [method(*classes, confidence=CONFIDENCE) for method in (roc_auc, ordered_auc)]
            variance = sum(rows.var(ddof=1) / len(rows) for rows in placements(*classes))
            ours = [np.nan if one.lower is None else one.upper - one.lower for one in found]
            widths.append([*ours, 2 * 1.96 * variance**0.5])
        shown = ["withheld" if np.isnan(width) else f"{width:.3f}" for width in np.mean(widths, 0)]
        yield "{:,}, {:,}".format(*counts), *shown


def stopping():
    yield "Truth and rule", "Suite", "Chance of PASS", "Mean cases run"
    for name, size, run in (
        ("Rate 0.9, `min: 0.8`", 500, partial(stopped_rate, rate=0.9, clears=within(0.8))),
        ("Rate 0.85, `min: 0.8`", 1000, partial(stopped_rate, rate=0.85, clears=within(0.8))),
        (
            "No difference, 10% change, margin 0.05",
            500,
            partial(stopped_pairs, difference=0, discordance=0.1, clears=within(-0.05)),
        ),
        (
            "Gain 0.1, 20% change, superiority",
            500,
            partial(stopped_pairs, difference=0.1, discordance=0.2, clears=within(0)),
        ),
    ):
        stopped = run(size)
        yield name, size, f"{sum(stopped.values()):.1%}", f"{mean_cases(stopped, size):.0f}"


def rate_plans(early):
    """Yields (size, true chance, seconds to plan), as do the other kinds of plan."""
    for rate, gap in product((0.6, 0.7, 0.8, 0.9, 0.95), (0.03, 0.05, 0.1, 0.2, -0.04)):
        clears = within(rate - gap) if gap > 0 else within(high=rate - gap)
        interval = betting_rate if early else exact_rate
        size, seconds = timed(power.cases_for_rate, rate, clears, interval)
        if early:
            yield size, sum(stopped_rate(size, rate, clears).values()), seconds
        else:
            yield size, rate_chance(size, rate, clears, interval), seconds


PAIRED_PLANS = [
    *((0, share, -margin, None) for share in (0.05, 0.1, 0.3) for margin in (0.05, 0.1)),
    (0, 0.05, -0.02, None),
    (0.02, 0.1, -0.05, None),
    (0.05, 0.05, 0, None),
    (0.05, 0.1, 0, None),
    (0.1, 0.2, 0, None),
    (0.2, 0.3, 0, None),
    (4 / 18, 4 / 18, -0.1, None),
    (0, 0.1, None, 0.05),
    (0, 0.1, -0.05, 0.05),
    (0.02, 0.2, -0.1, 0.1),
]


def paired_plans(interval, early=False):
    for difference, discordance, low, high in PAIRED_PLANS:
        if early and high is not None:
            continue
        clears = within(low, high)
        size, seconds = timed(power.pairs_for_difference, difference, discordance, clears, interval)
        if early:
            yield size, sum(stopped_pairs(size, difference, discordance, clears).values()), seconds
        else:
            yield size, paired_chance(size, difference, discordance, interval, low, high), seconds


def mean_plans(floor=betting_floor):
    random = np.random.default_rng(2)
    ratings = np.repeat([1.0, 2, 3, 4, 5], [3, 5, 12, 35, 45])
    changes = random.normal(0, 0.15, 300)
    for values, low, high, clears in (
        (random.beta(8, 2, 500), 0, 1, within(0.75)),
        (ratings, 1, 5, within(4)),
        (ratings, 1, 5, within(high=4.5)),
        (changes, -1, 1, within(-0.05)),
        (changes, -1, 1, within(-0.04, 0.04)),
        (random.normal(0.1, 0.2, 40), -1, 1, within(0)),
    ):
        interval = partial(
            bounded_mean, missing=0, low=low, high=high, confidence=CONFIDENCE, floor=floor
        )
        size, seconds = timed(power.cases_for_mean, values, clears, interval)
        yield size, resampled_chance(size, values, clears, interval), seconds


def quantile_plans():
    random = np.random.default_rng(3)
    latencies, changes = random.lognormal(6, 0.5, 400), random.normal(0, 50, 400)
    for values, q, clears in (
        (latencies, 0.5, within(high=500)),
        (latencies, 0.95, within(high=1200)),
        (latencies, 0.9, within(600)),
        (changes, 0.5, within(-15, 15)),
        (changes, 0.9, within(high=90)),
    ):
        plan = partial(power.cases_for_quantile, confidence=CONFIDENCE)
        size, seconds = timed(plan, values, q, clears)
        interval = partial(quantile, missing=0, q=q, confidence=CONFIDENCE)
        yield size, resampled_chance(size, values, clears, interval), seconds


def group_plans():
    random = np.random.default_rng(5)
    rates = random.binomial(5, random.beta(3.6, 0.4, 200)) / 5
    changes = (random.binomial(4, 0.06, 200) - random.binomial(4, 0.05, 200)) / 4
    for values, low, clears in (
        (rates, 0, within(0.8)),
        (rates[:25], 0, within(0.7)),
        (rates, 0, within(high=0.97)),
        (changes, -1, within(-0.05)),
        (changes, -1, within(-0.1, 0.1)),
    ):
        interval = partial(dirichlet_mean, missing=0, low=low, high=1, confidence=CONFIDENCE)
        size, seconds = timed(power.cases_for_mean, values, clears, interval)
        yield size, resampled_chance(size, values, clears, interval), seconds


def efficient_plans():
    return plan_table(
        ("Mean, Dirichlet", mean_plans(dirichlet_floor)), ("Mean over groups", group_plans())
    )


def plans():
    return plan_table(
        ("Pass rate", rate_plans(early=False)),
        ("Pass rate, early stopping", rate_plans(early=True)),
        *((f"Paired, {name}", paired_plans(interval)) for name, interval in PAIRED.items()),
        ("Paired, early stopping", paired_plans(PAIRED["default"], early=True)),
        ("Mean", mean_plans()),
        ("Quantile", quantile_plans()),
    )


def plan_table(*kinds):
    yield "Plan", "Scenarios", "Sizes given", "True chance of a decision", "Slowest plan"
    for name, results in kinds:
        given, chances, seconds = zip(*results, strict=True)
        spans = f"{min(given):,} to {max(given):,}", f"{min(chances):.1%} to {max(chances):.1%}"
        yield name, len(given), *spans, f"{max(seconds):.2f} s"


def cost():
    yield "Interval on 100,000 cases", "CPU time"
    random = np.random.default_rng(4)
    scores, others, positive = (
        random.random(100_000),
        random.random(100_000),
        np.arange(100_000) % 2,
    )
    by_class = scores[positive == 1], scores[positive == 0]
    small, large = np.full(20_000, 5), random.integers(1, 100, 2000)
    for name, method, arguments in (
        ("Bounded mean, all scores distinct", bounded_mean, (scores, 0, 0, 1)),
        ("Dirichlet mean, all scores distinct", dirichlet_mean, (scores, 0, 0, 1)),
        ("Dirichlet mean, all scores close", dirichlet_mean, (0.5 + scores / 1e4, 0, 0, 1)),
        (
            "Stratified rate",
            stratified_rate,
            (Stratum(90_000, 8900, 100), Stratum(10_000, 200, 900)),
        ),
        ("ROC AUC, binomial order", ordered_auc, by_class),
        ("AUC difference, binomial order", ordered_auc_difference, (scores, others, positive == 1)),
        ("Quantile", quantile, (scores, 0, 0.95)),
        ("ROC AUC", roc_auc, by_class),
        ("AUC difference", roc_auc_difference, (scores, others, positive == 1)),
        ("Average precision", average_precision, by_class),
        ("Clustered, 20,000 groups of 5", clustered_rate, (random.binomial(small, 0.8), small)),
        ("Clustered, 2,000 unlike groups", clustered_rate, (random.integers(large + 1), large)),
    ):
        yield name, f"{timed(partial(method, confidence=CONFIDENCE), *arguments)[1]:.2f} s"
    yield "Pass rate", f"{timed(exact_rate, 90_000, 10_000)[1]:.2f} s"
    outcomes = (30, 10, 99_960), (6000, 4000, 90_000), (30_000, 20_000, 50_000)
    for name, interval in PAIRED.items():
        slowest = max(timed(interval, *outcome)[1] for outcome in outcomes)
        yield f"Paired, {name} (slowest of three)", f"{slowest:.2f} s"


def main():
    tables = {
        table.__name__: table
        for table in (sizes, means, labels, auc, stopping, plans, efficient_plans, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    for number, row in enumerate(tables[parser.parse_args().table]()):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if not number:
            print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
