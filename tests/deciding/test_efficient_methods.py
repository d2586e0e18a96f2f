"""What `interval_methods: efficient@1` gives each kind of metric."""

import numpy as np
import pytest
from scipy.special import betaincinv

from oloproof import evaluate, evaluate_comparison
from oloproof.evaluators import ExactMatch, PredictiveRanking, evaluator
from oloproof_projections.stats.dirichlet import dirichlet_floor
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.means import bounded_mean

OK = ExactMatch(criterion="ok")
EFFICIENT = {"interval_methods": "efficient@1"}
DIRICHLET = "dirichlet_bounded_mean@1"
NO_WORSE = {"id": "r", "metric": "ok", "kind": "non_inferiority", "margin": 0.2}
pytestmark = pytest.mark.usefixtures("project")


@evaluator(criterion="ok", value_type="score", score_range=(1, 5))
def rating(case):
    return 5 - case.output % 3


def rows(cases, group=None):
    return [
        {"id": f"c{n}", "input": n, "expected": n} | ({"group_id": group(n)} if group else {})
        for n in range(cases)
    ]


def wrong_on(*wrong, raises=()):
    return lambda n: 1 / 0 if n in raises else n + (n in wrong)


def run(system, dataset, check=OK, floor=0.5, settings=None, **options):
    policy = {"rules": [{"id": "r", "metric": "ok", "min": floor}], **EFFICIENT, **(settings or {})}
    return evaluate(system=system, dataset=dataset, evaluators=[check], policy=policy, **options)


def compare(candidate, baseline, dataset, check=OK, **settings):
    return evaluate_comparison(
        candidate_system=candidate,
        baseline_system=baseline,
        dataset=dataset,
        evaluators=[check],
        policy={"rules": [NO_WORSE], **EFFICIENT, **settings},
    )


def ends(metric):
    return metric.interval.lower, metric.interval.upper


def dirichlet(values, low, high):
    return bounded_mean(np.array(values), 0, low, high, confidence=0.95, floor=dirichlet_floor)[1:]


def test_scores_and_their_slices_get_the_dirichlet_bound(project):
    dataset = [row | {"metadata": {"odd": row["input"] % 2}} for row in rows(90)]
    result = run(wrong_on(), dataset, rating, 3.7, slices=["metadata.odd"])
    assert {metric["method"] for metric in project.inspect()["metrics"]} == {DIRICHLET}
    assert ends(result.metrics[0]) == pytest.approx(dirichlet([3.0, 4, 5] * 30, 1, 5))
    assert result.decisions[0].state == "PASS"
    project.call("verify", expect=0)


def test_replicates_get_it_and_early_stopping_does_not():
    assert run(wrong_on(1), rows(30), replicates=2).metrics[0].method == DIRICHLET
    stopping = run(wrong_on(), rows(60), rating, 2, {"early_stopping": True})
    assert stopping.metrics[0].method == "bounded_mean_betting_mixture@1"


def test_each_group_counts_once_whatever_its_size(project):
    result = run(wrong_on(*range(40)), rows(78, lambda n: max(n // 2, 19)), floor=0.7)
    [metric] = result.metrics
    assert (metric.n_groups, metric.estimate, metric.method) == (20, 0.95, DIRICHLET)
    assert metric.interval.lower == pytest.approx(betaincinv(19, 2, 0.025))
    assert "mean over 20 groups" in " ".join(project.call("inspect").out.split())
    project.call("verify", expect=0)


def test_a_missing_case_counts_against_each_bound_of_its_group():
    [metric] = run(wrong_on(0, raises=[2, 4, 5]), rows(40, lambda n: n // 2)).metrics
    assert metric.interval.lower == pytest.approx(dirichlet([0.5, 0.5, 0] + [1] * 17, 0, 1)[0])
    assert metric.interval.upper == pytest.approx(dirichlet([0.5] + [1] * 19, 0, 1)[1])


def test_grouped_suites_are_compared_and_planned_by_group(project):
    result = compare(wrong_on(0), wrong_on(4, 5, 8), rows(120, lambda n: n // 4))
    [difference] = result.comparison.differences
    assert ends(difference) == pytest.approx(dirichlet([-0.25, 0.5, 0.25] + [0] * 27, -1, 1))
    assert (difference.n_groups, result.decisions[0].state) == (30, "PASS")
    run(wrong_on(*range(0, 80, 9)), rows(80, lambda n: n // 4), floor=0.8)
    [size] = project.call("plan", "latest", "--json", expect=0).json["rules"]
    assert size["total_cases"] == 4 * size["total_groups"] > 80


def test_a_stated_difference_method_wins():
    def method(check, **settings):
        return (
            compare(wrong_on(1), wrong_on(2), rows(40), check, **settings)
            .comparison.differences[0]
            .method
        )

    default = "bounded_paired_difference@1"
    assert (method(OK), method(rating)) == ("exact_paired_score@1", DIRICHLET)
    assert {method(check, difference_method=default) for check in (OK, rating)} == {default}


def test_the_known_side_of_a_pair_limits_what_it_could_have_been():
    [difference] = compare(
        wrong_on(0), wrong_on(0, 1, raises=[5, 6, 7]), rows(40)
    ).comparison.differences
    assert (difference.method, difference.n_missing) == ("exact_paired_score@2", 3)
    assert ends(difference) == (
        exact_paired_score(1, 0, 39, 0, confidence=0.95).lower,
        exact_paired_score(4, 0, 36, 0, confidence=0.95).upper,
    )
    [hiding] = compare(wrong_on(raises=range(9)), wrong_on(), rows(40)).comparison.differences
    assert hiding.interval.lower == exact_paired_score(0, 9, 31, 0, confidence=0.95).lower


def test_a_family_over_grouped_slices_is_corrected_by_the_same_method(project):
    rules = [
        NO_WORSE | {"id": half, "scope": f"slice/metadata.half={half}", "min_support": 30}
        for half in ("a", "b")
    ]
    result = evaluate_comparison(
        candidate_system=wrong_on(*range(50)),
        baseline_system=wrong_on(),
        dataset=[
            r | {"metadata": {"half": "ab"[r["input"] // 60]}} for r in rows(120, lambda n: n // 2)
        ],
        evaluators=[OK],
        slices=["metadata.half"],
        policy={"rules": rules, "families": [{"id": "halves", "rules": ["a", "b"]}], **EFFICIENT},
    )
    assert [decision.state for decision in result.decisions] == ["FAIL", "PASS"]


def test_auc_and_its_difference_are_decided_on_thirty_rows_a_class(project):
    def scorer(noise):
        return lambda n: {"score": n % 2 + noise * (n % 7) / 7}

    dataset = [{"id": f"c{n}", "input": n, "expected": {"label": n % 2 == 1}} for n in range(60)]
    result = compare(scorer(1), scorer(2), dataset, PredictiveRanking(criterion="ok"))
    assert result.candidate.metrics[0].method == "auc_binomial_order@1"
    assert result.comparison.differences[0].method == "auc_paired_binomial_order@1"
    assert result.decisions[0].state == "PASS"
    project.call("verify", expect=0)
