"""Every method against values computed by another implementation, kept beside the checkout."""

import json
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from oloproof_projections import display
from oloproof_projections.stats import clusters, ranking, sample_size
from oloproof_projections.stats.agreement import judge_agreement
from oloproof_projections.stats.corrected import corrected_rate
from oloproof_projections.stats.dirichlet import dirichlet_floor
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.marks import slice_marks
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.paired import conditional_exact
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.rates import pass_rate

GOLDEN = Path(__file__).parents[3] / "shared" / "spec" / "golden.json"
if not GOLDEN.exists():
    pytest.skip("the reference values are not beside the checkout", allow_module_level=True)
METHODS = json.loads(GOLDEN.read_text(encoding="utf-8"))["methods"]


def cases(name):
    listed = METHODS[name]["cases"]
    rows = [(case["input"], case["expected"]) for case in listed]
    return pytest.mark.parametrize(("given", "expected"), rows, ids=range(len(rows)))


def near(expected, tolerance=1e-9):
    sides = expected["estimate"], expected["lower"], expected["upper"]
    return pytest.approx(sides, abs=tolerance)


def spread(counted):
    return np.array([value for value, count in counted for _ in range(count)], dtype=float)


def default_paired(fixed, broken, same, missing=0, *, confidence):
    values = spread([(1, fixed), (-1, broken), (0, same)])
    return bounded_mean(values, missing, -1, 1, confidence=confidence)


def above(margin):
    return lambda found: (
        found.lower is not None and (found.lower >= -margin if margin else found.lower > 0)
    )


@cases("pass_rate")
def test_pass_rate(given, expected):
    counts = given["passes"], given["observed"] - given["passes"], given["missing"]
    assert pass_rate(*counts, confidence=given["confidence"]) == near(expected)


@cases("display")
def test_display_but_with_no_negative_zero(given, expected):
    show = {
        "percent": display.percent,
        "points": display.points,
        "value": partial(display.plain, magnitude=given.get("magnitude")),
    }[given["format"]]
    for rounding in ("lower", "estimate", "upper"):
        text = expected[f"as_{rounding}"]
        assert show(given["value"], rounding=rounding) == ("+0.0" if text == "-0.0" else text)


@cases("bounded_mean")
def test_bounded_mean(given, expected):
    values, confidence = spread(given["value_counts"]), given["confidence"]
    found = bounded_mean(values, given["missing"], *given["range"], confidence=confidence)
    assert found == near(expected)


@cases("replicated_pass_rate")
def test_mean_of_pass_fractions(given, expected):
    values = spread(enumerate(given["cases_by_passes"])) / given["replicates"]
    found = bounded_mean(values, given["missing_cases"], 0, 1, confidence=given["confidence"])
    assert found == near(expected)


@cases("quantile")
def test_quantile(given, expected):
    counted = given.get("value_counts") or [(i + 1, 1) for i in range(given["integers_1_to"])]
    found = quantile(
        spread(counted), given["missing"], given["quantile"], confidence=given["confidence"]
    )
    assert found == near(expected, 0)


def classes(given):
    return spread(given["positive_score_counts"]), spread(given["negative_score_counts"])


@cases("roc_auc")
def test_roc_auc(given, expected):
    assert ranking.roc_auc(*classes(given), confidence=given["confidence"]) == near(expected)


@cases("average_precision")
def test_average_precision(given, expected):
    found = ranking.average_precision(*classes(given), confidence=given["confidence"])
    assert found == near(expected)


@cases("roc_auc_difference")
def test_auc_difference_but_with_equal_classes_treated_alike(given, expected):
    rows = [
        (new, old, positive)
        for positive, key in ((True, "positive_rows"), (False, "negative_rows"))
        for new, old, count in given[key]
        for _ in range(count)
    ]
    new, old, positive = map(np.array, zip(*rows, strict=True))
    difference = partial(ranking.roc_auc_difference, confidence=given["confidence"])
    found = difference(new, old, positive)
    if 2 * positive.sum() != len(rows) or expected["lower"] is None:
        assert found == near(expected)
        return
    assert found == pytest.approx(difference(-new, -old, ~positive), abs=1e-12)
    assert found.value == pytest.approx(expected["estimate"], abs=1e-9)
    # The reference holds the negatives at the whole error; we hold each class at half of it.
    ours, theirs = (ranking.placements(s[positive], s[~positive]) for s in (new, old))
    sampled, held = ours[0] - theirs[0], ours[1] - theirs[1]
    error = 1 - given["confidence"]
    assert (found.value, *ranking._given_held(held, sampled, -1, error)) == near(expected)
    one = ranking._given_held(held, sampled, -1, error / 2)
    other = ranking._given_held(sampled, held, -1, error / 2)
    assert found[1:] == pytest.approx((max(one[0], other[0]), min(one[1], other[1])))


@cases("clustered_pass_rate")
def test_clustered_rate_and_with_bounds_at_99_percent(given, expected):
    rows = np.column_stack([given["group_passes"], given["group_observed"]])
    found = clusters.clustered_rate(*rows.T, confidence=given["confidence"], seed=given["seed"])
    assert found.admitted == expected["diagnostics_admitted"]
    if given["confidence"] == 0.99:
        usual = clusters.clustered_rate(*rows.T, confidence=0.95).estimate
        assert 0 < found.estimate.lower < usual.lower < usual.upper < found.estimate.upper < 1
    elif expected["lower_band"] is None:
        assert found[:3] == (near(expected), None, None)
    else:
        # Pooling equal groups changes the draws, so the bounds agree only to within the bands.
        for ours, theirs in zip(found[1:3], ("lower_band", "upper_band"), strict=True):
            assert max(ours[0], expected[theirs][0]) <= min(ours[1], expected[theirs][1]) + 1e-9
        terms = clusters._terms(rows[rows[:, 1] > 0])
        groups, tail = len(terms), (1 - Fraction(str(given["confidence"]))) / 2
        draws = np.random.default_rng(given["seed"]).multinomial(
            groups, [1 / groups] * groups, 9999
        )
        assert clusters._studentized(terms.sum(0), draws @ terms, groups, tail) == (
            near(expected),
            pytest.approx(expected["lower_band"], abs=1e-9),
            pytest.approx(expected["upper_band"], abs=1e-9),
        )


@cases("paired_pass_rate_default")
def test_default_paired_difference(given, expected):
    assert default_paired(**given) == near(expected)


@cases("paired_pass_rate_conditional")
def test_conditional_paired_difference(given, expected):
    assert conditional_exact(**given) == near(expected)


@cases("paired_pass_rate_exact")
def test_exact_paired_score(given, expected):
    assert exact_paired_score(**given) == near(expected, 1e-7)


@cases("paired_scores_default")
def test_paired_scores(given, expected):
    values, span = spread(given["difference_counts"]), np.ptp(given["score_range"])
    found = bounded_mean(values, given["missing"], -span, span, confidence=given["confidence"])
    assert found == near(expected)


@cases("slice_marks")
def test_slice_marks(given, expected):
    p_values, marked = zip(*slice_marks(given["slices"], given["overall_rate"]), strict=True)
    assert p_values == pytest.approx(expected["p_values"], abs=0.00011)
    assert list(marked) == expected["marked"]


@cases("plan_pass_rate")
def test_cases_if_the_rate_holds(given, expected):
    found = sample_size.cases_if_rate_holds(
        given["rate"], given["threshold"], given["rule"], confidence=given["confidence"]
    )
    assert found == expected["total_cases"]


@cases("plan_paired_pass_rate")
def test_pairs_if_the_difference_holds(given, expected):
    found = sample_size.pairs_if_difference_holds(
        given["difference"],
        given["discordance"],
        above(given["margin"]),
        partial(default_paired, confidence=given["confidence"]),
    )
    assert found == expected["total_cases"]


@cases("plan_paired_scores")
def test_cases_if_the_scores_hold(given, expected):
    found = sample_size.cases_if_values_hold(
        np.array(given["differences"], dtype=float),
        above(given["margin"]),
        lambda v: bounded_mean(v, 0, *given["difference_range"], confidence=given["confidence"]),
    )
    assert found == expected["total_cases"]


@cases("plan_paired_quantile")
def test_cases_if_the_quantile_holds(given, expected):
    found = sample_size.cases_if_values_hold(
        np.array(given["differences"], dtype=float),
        lambda found: found.upper is not None and found.upper <= given["margin"],
        lambda values: quantile(values, 0, given["quantile"], confidence=given["confidence"]),
    )
    assert found == expected["total_cases"]


@cases("judge_agreement")
def test_judge_agreement(given, expected):
    labelled = [(verdict, labels) for verdict, labels, count in given["rows"] for _ in range(count)]
    found = judge_agreement(labelled, confidence=given["confidence"])
    assert found.method == expected["method"]
    assert found.agreement == near(expected["agreement"])
    assert found.kappa == pytest.approx(expected["kappa"], abs=1e-9)
    assert found.bias == near(expected["bias"])


@cases("prediction_powered_rate")
def test_corrected_rate(given, expected):
    assert corrected_rate(**given) == near(expected)


@cases("bounded_mean_dirichlet")
def test_dirichlet_mean(given, expected):
    values, level = spread(given["value_counts"]), given["confidence"]
    found = bounded_mean(
        values, given["missing"], *given["range"], confidence=level, floor=dirichlet_floor
    )
    assert found == near(expected, 1e-7)
