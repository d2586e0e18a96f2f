"""The interval methods against slow, obvious code, and the properties that decisions rely on."""

import math
from itertools import product

import numpy as np
import pytest

from oloproof_projections.stats import exact_score
from oloproof_projections.stats.agreement import judge_agreement
from oloproof_projections.stats.clusters import clustered_rate
from oloproof_projections.stats.corrected import corrected_rate
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.marks import slice_marks
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.paired import conditional_exact
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.ranking import average_precision, roc_auc, roc_auc_difference
from oloproof_projections.stats.rates import pass_rate
from oloproof_projections.stats.roots import first_true, last_safe

USUAL = {"confidence": 0.95}


@pytest.fixture(params=range(6))
def random(request):
    return np.random.default_rng(request.param)


def binomial(counts, trials, chance):
    return sum(math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in counts)


def halve(holds, low, high):
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def test_a_root_is_approached_from_its_safe_side(random):
    root = random.random()
    for shape in (lambda x: x, lambda x: x**3, lambda x: math.expm1(40 * x), np.sign):
        found = last_safe(lambda x, shape=shape: float(shape(x - root)), 0, 1, random.random())
        assert 0 <= root - found <= 1e-13
    assert last_safe(lambda x: 1, -1, 1, 0.1) == -1
    assert last_safe(lambda x: -1, -1, 1, 0.1) == 1


def test_the_first_true_count_is_found_from_any_guess():
    for answer, guess in product(range(3, 14), range(16)):
        assert first_true(lambda k, answer=answer: k >= answer, 3, 12, guess) == answer


def test_pass_rate_bounds_leave_the_tail_on_each_side(random):
    passed, failed, missing = random.integers([1, 1, 0], [40, 20, 5]).tolist()
    _, lower, upper = pass_rate(passed, failed, missing, confidence=0.9)
    cases = passed + failed + missing
    assert binomial(range(passed, cases + 1), cases, lower) == pytest.approx(0.05)
    assert binomial(range(passed + missing + 1), cases, upper) == pytest.approx(0.05)


def test_bounded_mean_matches_the_bettors_wealth_written_out(random):
    values, missing = random.uniform(-3, 5, random.integers(1, 30)), int(random.integers(3))

    def floor(scores):
        def wealth(mean):
            stakes = [j / 21 for j in range(1, 21)]
            padded = scores.tolist() + [0] * missing
            return sum(math.prod(1 - f + f * y / mean for y in padded) for f in stakes) / 20

        return halve(lambda mean: wealth(mean) >= 40, 0, 1)

    expected = values.mean(), -3 + 8 * floor((values + 3) / 8), 5 - 8 * floor((5 - values) / 8)
    assert bounded_mean(values, missing, -3, 5, **USUAL) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("score", [-0.1, 1.1, math.nan, math.inf])
def test_a_score_outside_its_range_is_refused(score):
    with pytest.raises(ValueError, match="declared range"):
        bounded_mean(np.array([0.5, score]), 0, 0, 1, **USUAL)


def test_missing_scores_are_bounded_whatever_they_were(random):
    values = random.random(60)
    for method in (
        lambda seen, missing: bounded_mean(seen, missing, 0, 1, **USUAL),
        lambda seen, missing: quantile(seen, missing, 0.5, **USUAL),
    ):
        whole = method(values, 0)
        for kept in (values[5:], np.sort(values)[5:], np.sort(values)[:-5]):
            partial = method(kept, 5)
            assert partial.lower <= whole.lower <= whole.upper <= partial.upper


def test_the_order_of_cases_changes_no_bit_and_results_are_plain_floats(random):
    new, old, positive = random.random(3000), random.random(3000), random.random(3000) < 0.5
    sizes = random.integers(1, 6, 3000)
    passes = random.binomial(sizes, 0.7)

    def results(order):
        scores, labels = new[order], positive[order]
        return [
            bounded_mean(scores, 3, 0, 1, **USUAL),
            quantile(scores, 3, 0.9, **USUAL),
            roc_auc(scores[labels], scores[~labels], **USUAL),
            average_precision(scores[labels], scores[~labels], **USUAL),
            roc_auc_difference(scores, old[order], labels, **USUAL),
            clustered_rate(passes[order], sizes[order], **USUAL).estimate,
        ]

    found = results(np.arange(3000))
    assert found == results(random.permutation(3000))
    assert {type(number) for estimate in found for number in estimate} == {float}


def test_quantile_bounds_are_the_tightest_ranks_within_the_tail(random):
    cases, q = int(random.integers(5, 120)), float(random.choice([0.1, 0.5, 0.9]))
    ranks = range(1, cases + 1)
    lower = [k for k in ranks if binomial(range(k), cases, q) <= 0.025]
    upper = [k for k in ranks if binomial(range(k, cases + 1), cases, q) <= 0.025]
    found = quantile(random.permutation(cases) + 1.0, 0, q, **USUAL)
    assert found[1:] == (max(lower, default=None), min(upper, default=None))


def test_ranking_estimates_match_counting_every_pair(random):
    positives, negatives = random.integers(2, 9, 25) * 1.0, random.integers(0, 7, 40) * 1.0
    wins = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    everyone = np.append(positives, negatives)
    precisions = [(positives >= p).sum() / (everyone >= p).sum() for p in positives]
    assert roc_auc(positives, negatives, **USUAL).value == pytest.approx(np.mean(wins))
    found = average_precision(positives, negatives, **USUAL)
    assert found == (pytest.approx(np.mean(precisions)), None, None)


def test_auc_difference_is_the_same_whichever_of_two_equal_classes_is_positive(random):
    positive = np.arange(800) < 400
    new, old = random.normal(2.0 * positive, 1 + positive), random.normal(1.0 * positive)
    found = roc_auc_difference(new, old, positive, **USUAL)
    assert found.lower is not None
    assert found == pytest.approx(roc_auc_difference(-new, -old, ~positive, **USUAL), abs=1e-12)


def test_groups_with_one_and_the_same_rate_get_no_bounds():
    for passed, size in product(range(1, 22), (22, 49)):
        found = clustered_rate(
            np.tile([passed, 2 * passed], 10), np.tile([size, 2 * size], 10), **USUAL
        )
        assert found.estimate == (passed / size, None, None)


def test_pooled_bootstrap_matches_resampling_each_group(random):
    sizes = random.integers(2, 9, 40)
    passes = random.binomial(sizes, random.beta(4, 2, 40))

    def rate_and_error(s, t):
        rate = s.sum(-1) / t.sum(-1)
        return rate, np.sqrt(40 / 39 * ((s.T - rate * t.T) ** 2).sum(0)) / t.sum(-1)

    rate, error = rate_and_error(passes, sizes)
    drawn = random.integers(40, size=(30_000, 40))
    rates, errors = rate_and_error(passes[drawn], sizes[drawn])
    lower, upper = rate - error * np.quantile((rates - rate) / errors, [0.975, 0.025])
    found = clustered_rate(passes, sizes, **USUAL)
    assert found.estimate == pytest.approx((rate, lower, upper), abs=0.15 * error)
    assert found.lower_band[0] < found.estimate.lower < found.lower_band[1]
    assert clustered_rate(passes, sizes, confidence=0.99).estimate.lower < found.estimate.lower


@pytest.mark.parametrize(
    ("passes", "sizes"),
    [
        ([1, 0] * 20 + [4, 6] * 3, [1] * 40 + [10] * 6),
        ([2, 3] * 10 + [8], [5] * 20 + [16]),
        ([1] * 10 + [5] * 10, [3] * 10 + [5] * 10),
    ],
    ids=["uneven sizes", "one large group", "rate follows size"],
)
def test_groups_that_would_mislead_the_bootstrap_are_not_admitted(passes, sizes):
    assert not clustered_rate(np.array(passes), np.array(sizes), **USUAL).admitted


def test_exact_paired_bound_matches_summing_every_outcome(random):
    pairs = int(random.integers(3, 14))
    fixed, broken, same = random.multinomial(pairs, [0.35, 0.15, 0.5]).tolist()
    cells = math.ceil(16 * math.sqrt(pairs))
    level = 0.025 * math.cos(math.pi / 2 / cells) ** (2 * pairs)
    z = halve(lambda z: math.erfc(z / math.sqrt(2)) / 2 > level, 0, 9)
    nodes = np.sin(np.arange(1, cells) * math.pi / 2 / cells) ** 2

    def rank(a, b):
        def above(d):
            h = a + b - (2 * pairs - a + b) * d
            q = (h + math.sqrt(max(h * h + 8 * pairs * b * d * (1 - d), 0))) / (4 * pairs)
            deviation = math.sqrt(max(pairs * (2 * q + d * (1 - d)), 0))
            return a - b - pairs * d - (a + b) / (pairs + 1) > z * deviation

        return halve(above, -1, 1)

    least = rank(fixed, broken) - 1e-10
    region = [(a, b) for a in range(pairs + 1) for b in range(pairs + 1 - a) if rank(a, b) > least]

    def implausible(d):
        gain, loss = (max(side, 0) + (1 - abs(d)) * nodes / 2 for side in (d, -d))
        chances = sum(
            math.comb(pairs, a)
            * math.comb(pairs - a, b)
            * gain**a
            * loss**b
            * (1 - gain - loss) ** (pairs - a - b)
            for a, b in region
        )
        return chances.max() <= level

    found = exact_paired_score(fixed, broken, same, 0, **USUAL)
    assert found.lower == pytest.approx(halve(implausible, -1, 1), abs=1e-7)


def test_a_better_outcome_never_lowers_the_exact_paired_bound(random):
    fixed, broken, same = (random.multinomial(400, [0.1, 0.05, 0.85]) + 1).tolist()

    def lower(*counts):
        return exact_paired_score(*counts, **USUAL).lower

    assert lower(fixed + 1, broken, same - 1, 0) >= lower(fixed, broken, same, 0)
    assert lower(fixed, broken - 1, same + 1, 0) >= lower(fixed, broken, same, 0)
    assert lower(fixed, broken, same - 1, 1) <= lower(fixed, broken, same, 0)


@pytest.mark.parametrize("method", [exact_paired_score, conditional_exact])
def test_swapping_the_two_systems_mirrors_the_interval(method, random):
    fixed, broken, same, missing = random.integers(1, 30, 4).tolist()
    value, lower, upper = method(fixed, broken, same, missing, **USUAL)
    assert method(broken, fixed, same, missing, **USUAL) == (-value, -upper, -lower)


def test_the_exact_paired_method_declines_what_it_cannot_vouch_for(monkeypatch):
    assert exact_paired_score(1, 1, 999_998, 1, **USUAL) is None
    assert exact_paired_score(4, 0, 14, 0, confidence=0.4) is None
    assert exact_paired_score(4, 0, 14, 0, confidence=0.9999999) is None
    monkeypatch.setattr(exact_score, "_gains_needed", lambda *_: np.array([0, 2, 1]))
    assert exact_paired_score(1, 0, 1, 0, confidence=0.912) is None


def test_only_a_slice_that_stands_out_despite_its_missing_cases_is_marked():
    marks = slice_marks([(20, 50, 0), (40, 50, 0), (20, 30, 20), (35, 50, 0)], 0.8)
    assert [marked for _, marked in marks] == [True, False, False, False]
    assert marks[3][0] == pytest.approx(2 * binomial(range(36), 50, 0.8))
    assert slice_marks([], 0.8) == []


def test_agreement_is_split_by_what_people_said():
    cases = [(True, [True])] * 30 + [(False, [True])] * 2 + [(None, [True])] * 3
    cases += [(False, [False])] * 14 + [(True, [False])] * 4 + [(True, [])]
    found = judge_agreement(cases, **USUAL)
    assert found.agreement == pass_rate(44, 6, 3, **USUAL)
    assert found.on_passed == pass_rate(30, 2, 3, **USUAL)
    assert found.on_failed == pass_rate(14, 4, 0, **USUAL)
    by_chance = (34 * 32 + 16 * 18) / 50**2
    assert found.kappa == pytest.approx((0.88 - by_chance) / (1 - by_chance))
    assert found.bias.value == pytest.approx(0.04)
    assert (found.observed, found.missing, found.human_fail_judge_pass) == (50, 3, 4)
    assert judge_agreement([], **USUAL).agreement == (None, None, None)


def test_labels_pull_a_lenient_judges_rate_down():
    found = corrected_rate(
        judge_passes=900,
        judge_fails=100,
        judge_missing=0,
        human_pass_judge_fail=0,
        human_fail_judge_pass=60,
        labels_agreeing=140,
        drawn_missing=0,
        outside_failed=0,
        outside_missing=0,
        **USUAL,
    )
    assert found.value == pytest.approx(0.6)
    assert found.lower < 0.6 < found.upper < 0.8
