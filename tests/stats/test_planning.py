"""Sample sizes, checked by working out what would really happen at them."""

from functools import partial

import numpy as np
import pytest
from coverage_audit import PAIRED, betting_rate, exact_rate
from power_audit import paired_chance, rate_chance, resampled_chance, stopped_rate, within

from oloproof_projections.stats import power, sample_size
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.quantiles import quantile

MEAN = partial(bounded_mean, missing=0, low=-1, high=1, confidence=0.95)
METHODS = pytest.mark.parametrize("interval", PAIRED.values(), ids=PAIRED)


def test_the_tutorials_comparison_needs_21_pairs_if_its_difference_holds():
    assert (
        sample_size.pairs_if_difference_holds(4 / 18, 4 / 18, within(-0.1), PAIRED["default"]) == 21
    )


@METHODS
@pytest.mark.parametrize(("difference", "discordance"), [(0, 0), (0.03, 0.2), (0.2, 0.3)])
def test_holding_answer_is_just_past_the_last_size_that_fails(interval, difference, discordance):
    clears = within(-0.1)

    def passes(size):
        fixed, broken = (round(size * (discordance + d) / 2) for d in (difference, -difference))
        return clears(interval(fixed, broken, size - fixed - broken))

    answer = sample_size.pairs_if_difference_holds(difference, discordance, clears, interval)
    assert not passes(answer - 1)
    assert all(passes(size) for size in range(answer, answer + 40))


def test_a_large_holding_answer_asks_for_few_large_intervals():
    asked = []

    def interval(*counts):
        asked.append(sum(counts))
        return PAIRED["exact"](*counts)

    answer = sample_size.pairs_if_difference_holds(0.001, 0.2, within(-0.005), interval)
    assert answer == pytest.approx(1.96**2 * 0.2 / 0.006**2, rel=0.03)
    assert sum(asked) < 3 * answer


@pytest.mark.parametrize("difference", [-0.2, -0.05, -0.0499])
def test_no_size_is_promised_on_the_wrong_side_of_the_limit_or_too_near_it(difference):
    clears, values = within(-0.05), difference + np.array([-0.3, 0.3])
    assert sample_size.pairs_if_difference_holds(difference, 0.3, clears, PAIRED["exact"]) is None
    assert sample_size.cases_if_values_hold(values, clears, MEAN) is None
    assert sample_size.cases_if_rate_holds(0.85 + difference, 0.8, "min", confidence=0.95) is None
    assert power.pairs_for_difference(difference, 0.3, clears, PAIRED["exact"]) is None
    assert power.cases_for_mean(values, clears, MEAN) is None
    assert power.cases_for_rate(0.85 + difference, within(0.8), exact_rate) is None


@pytest.mark.parametrize(
    ("rate", "clears"), [(0.9, within(0.8)), (0.6, within(0.55)), (0.7, within(high=0.8))]
)
def test_a_planned_pass_rate_decides_four_times_in_five(rate, clears):
    size = power.cases_for_rate(rate, clears, exact_rate)
    assert rate_chance(size - 1, rate, clears, exact_rate) < 0.8
    assert 0.8 <= rate_chance(size, rate, clears, exact_rate) <= 0.9
    size = power.cases_for_rate(rate, clears, betting_rate)
    assert 0.8 <= sum(stopped_rate(size, rate, clears).values()) <= 0.9


@METHODS
@pytest.mark.parametrize(
    ("difference", "discordance", "low", "high"),
    [(0, 0.1, -0.05, None), (0.2, 0.3, 0, None), (-0.02, 0.1, None, 0.05), (0, 0.1, -0.1, 0.1)],
)
def test_a_planned_comparison_decides_four_times_in_five(
    interval, difference, discordance, low, high
):
    size = power.pairs_for_difference(difference, discordance, within(low, high), interval)
    assert 0.78 <= paired_chance(size, difference, discordance, interval, low, high) <= 0.9


def test_a_plan_is_for_the_decision_that_the_truth_deserves():
    def decides(found):
        return within(0.8)(found) or within(high=0.8)(found)

    for rate, clears in ((0.9, within(0.8)), (0.7, within(high=0.8))):
        planned = power.cases_for_rate(rate, decides, exact_rate)
        assert planned == power.cases_for_rate(rate, clears, exact_rate)


@pytest.mark.parametrize("clears", [within(-0.05), within(-0.1, 0.1)])
def test_a_planned_mean_decides_four_times_in_five(clears):
    values = np.random.default_rng(0).normal(0.02, 0.2, 200)
    size = power.cases_for_mean(values, clears, MEAN)
    assert size == power.cases_for_mean(values[::-1], clears, MEAN)
    assert 0.75 <= resampled_chance(size, values, clears, MEAN, runs=500) <= 0.9


@pytest.mark.parametrize(
    ("q", "clears"), [(0.9, within(high=96)), (0.5, within(40)), (0.5, within(35, 62))]
)
def test_a_planned_quantile_decides_four_times_in_five(q, clears):
    values, interval = np.arange(100.0), partial(quantile, missing=0, q=q, confidence=0.95)
    size = power.cases_for_quantile(values, q, clears, confidence=0.95)
    assert 0.75 <= resampled_chance(size, values, clears, interval, runs=500) <= 0.9


def test_a_quantile_far_inside_its_limit_still_needs_enough_cases_for_a_bound():
    assert power.cases_for_quantile(np.ones(5), 0.95, within(high=9), confidence=0.95) == 72
    assert power.cases_for_quantile(np.ones(5), 0.95, within(high=1), confidence=0.95) is None
