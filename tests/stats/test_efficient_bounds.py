"""The efficient bounds against slow, obvious versions of themselves."""

import numpy as np
import pytest

from oloproof_projections.stats import concordance, dirichlet
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.rates import pass_rate
from oloproof_projections.stats.stratified import Stratum, stratified_rate


def dirichlet_mean(values, confidence=0.95):
    return bounded_mean(values, 0, 0, 1, confidence=confidence, floor=dirichlet.dirichlet_floor)


@pytest.mark.parametrize("size", [3, 40, 150])
def test_the_dirichlet_bound_is_a_quantile_of_random_averages(size):
    random = np.random.default_rng(size)
    values = random.beta(2, 0.5, size)
    averages = random.dirichlet(np.ones(size + 1), 20_000)[:, 1:] @ values
    assert np.mean(averages < dirichlet_mean(values).lower) == pytest.approx(0.025, abs=0.004)


@pytest.mark.parametrize("confidence", [0.5, 0.95, 1 - 1e-9])
def test_its_three_ways_of_computing_agree(monkeypatch, confidence):
    values = np.random.default_rng(0).beta(0.5, 0.3, 90)
    by_contour = dirichlet_mean(values, confidence)
    monkeypatch.setattr(dirichlet, "_MOST_LEVELS", 10)
    assert dirichlet_mean(values, confidence) == pytest.approx(by_contour, abs=1e-7)
    monkeypatch.undo()
    monkeypatch.setattr(dirichlet, "_MOST_FOR_RECURSION", 100)
    assert dirichlet_mean(values, confidence) == pytest.approx(by_contour, abs=1e-9)


def test_on_passes_and_failures_it_is_the_pass_rate_interval():
    wanted = pass_rate(13, 5, 0, confidence=0.95)
    assert dirichlet_mean(np.repeat([1.0, 0.0], [13, 5])) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "strata",
    [
        [Stratum(1750, 63, 2), Stratum(250, 3, 5, 1)],
        [Stratum(30, 2, 8), Stratum(20, 7, 0)],
        [Stratum(300, 28, 2), Stratum(60, 1, 5), Stratum(40, 3, 1)],
    ],
)
def test_the_stratified_bound_is_a_quantile_of_random_rates(strata):
    random, draws = np.random.default_rng(0), 200_000
    rates = [random.beta(part.passed, part.drawn - part.passed + 1, draws) for part in strata]
    weights = random.dirichlet([*(part.cases for part in strata), 1], draws).T
    overall = (weights * [*rates, np.min(rates, axis=0)]).sum(axis=0)
    assert 0.023 < np.mean(overall < stratified_rate(*strata, confidence=0.95).lower) < 0.0255


def test_cases_that_did_not_execute_count_in_the_stratified_bounds():
    def bounds(**outside):
        return stratified_rate(Stratum(90, 30), Stratum(10, 1, 2), confidence=0.95, **outside)

    whole, failed, missing = bounds(), bounds(outside_failed=100), bounds(outside_missing=100)
    assert missing.lower == failed.lower < whole.lower / 2
    assert failed.upper < 0.6 < whole.upper < missing.upper
    assert (failed.value, missing.value) == (whole.value / 2, whole.value)


def test_labels_that_all_fail_leave_no_lower_bound():
    assert stratified_rate(Stratum(50, 0, 9), Stratum(0), confidence=0.95)[:2] == (0, 0)


def test_pairs_that_two_scores_both_order_rightly_are_counted_with_their_ties():
    first, second, labels = np.random.default_rng(0).integers(0, 9, (3, 200))
    positive = labels > 5
    for ties, above in (True, np.greater_equal), (False, np.greater):
        a, b = (above.outer(scores[positive], scores[~positive]) for scores in (first, second))
        assert concordance._right_in_both(first, second, positive, ties) == np.mean(a & b)


def test_a_perfect_ranking_is_bounded_like_a_perfect_pass_rate_on_the_smaller_class():
    found = concordance.ordered_auc(np.ones(30), np.zeros(90), confidence=0.95)
    assert found == pytest.approx(pass_rate(30, 0, 0, confidence=0.95), abs=1e-8)
