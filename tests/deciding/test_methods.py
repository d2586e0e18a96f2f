"""Which method a metric gets, and what a rule says where there is none."""

import pytest

import oloproof
from oloproof import current_case, evaluate
from oloproof.evaluators import ExactMatch, evaluator

OK = ExactMatch(criterion="ok")
TOKENS = {"id": "tokens", "type": "quantile", "source": "input_tokens", "quantile": 0.5}


def score(**declared):
    return evaluator(criterion="score", value_type="score", **declared)(
        lambda c: c.output % 10 / 10
    )


def rows(count=120, **columns):
    return [
        {"id": f"c{n}", "input": n, "expected": n, **{k: of(n) for k, of in columns.items()}}
        for n in range(count)
    ]


def app(n):
    current_case().usage(input_tokens=n, cost_usd=n / 100)
    return n + (n % 7 == 0)


def decide(rule, dataset=None, evaluators=(OK,), system=app, settings=None, **options):
    policy = {"rules": [{"id": "r", **rule}], **(settings or {})}
    result = evaluate(
        system=system, dataset=dataset or rows(), evaluators=evaluators, policy=policy, **options
    )
    [decision] = result.decisions
    return decision.state, *decision.reasons


GROUPED, REVIEW = rows(group_id=lambda n: n // 4), "MANUAL_REVIEW"
APPROXIMATE = {"allow_approximate_methods": True}
DEPENDENT = REVIEW, "unsupported_dependence_structure"


@pytest.mark.parametrize(
    ("rule", "options", "wanted"),
    [
        ({"metric": "score"}, {"evaluators": [score()]}, (REVIEW, "unsupported_method")),
        (
            {"metric": "score"},
            {"evaluators": [score(score_range=(0, 1))]},
            ("PASS", "lower_bound_meets_minimum"),
        ),
        (
            {"metric": "score"},
            {"evaluators": [score(score_range=(0, 1))], "dataset": GROUPED},
            DEPENDENT,
        ),
        ({"metric": "tokens"}, {"metrics": [TOKENS], "dataset": GROUPED}, DEPENDENT),
        (
            {"metric": "tokens"},
            {"metrics": [TOKENS], "replicates": 2},
            (REVIEW, "unsupported_method"),
        ),
        ({"metric": "ok"}, {"dataset": GROUPED}, (REVIEW, "approximate_method_not_permitted")),
        (
            {"metric": "ok"},
            {"dataset": GROUPED, "settings": APPROXIMATE},
            ("PASS", "lower_bound_meets_minimum"),
        ),
        (
            {"metric": "ok"},
            {"dataset": GROUPED[:48], "settings": APPROXIMATE},
            ("INSUFFICIENT_EVIDENCE", "insufficient_clusters"),
        ),
        (
            {"metric": "ok"},
            {"dataset": GROUPED, "replicates": 2, "settings": APPROXIMATE},
            DEPENDENT,
        ),
        ({"metric": "ok"}, {"dataset": rows(group_id=str)}, ("PASS", "lower_bound_meets_minimum")),
        ({"metric": "ok"}, {"dataset": rows(time_order=str)}, DEPENDENT),
        (
            {"metric": "score", "requires_manual_review": True},
            {"evaluators": [score()], "system": lambda n: 1 / 0},
            (REVIEW, "policy_requires_review", "unsupported_method"),
        ),
        (
            {"metric": "ok", "max_missing_fraction": 0.5},
            {"system": lambda n: 1 / 0},
            ("INSUFFICIENT_EVIDENCE", "no_observations", "missingness_exceeds_policy"),
        ),
        (
            {"metric": "ok"},
            {"system": lambda n: 1 / n and app(n), "dataset": GROUPED, "settings": APPROXIMATE},
            ("INSUFFICIENT_EVIDENCE", "missingness_unbounded"),
        ),
    ],
)
def test_a_rule_borrows_no_method(project, rule, options, wanted):
    assert decide({"min": 0.2, **rule}, **options) == wanted
    project.call("verify", expect=0)


def test_a_threshold_within_simulation_error_of_a_cluster_bound_is_not_decided(project):
    [metric] = evaluate(system=app, dataset=GROUPED, evaluators=[OK]).metrics
    renamed = [{**row, "group_id": f"g{-row['group_id']}"} for row in reversed(GROUPED)]
    assert evaluate(system=app, dataset=renamed, evaluators=[OK]).metrics == (metric,)
    found = decide({"metric": "ok", "min": metric.interval.lower}, GROUPED, settings=APPROXIMATE)
    assert found == ("INSUFFICIENT_EVIDENCE", "interval_monte_carlo_uncertain")


def test_a_case_fails_a_count_rule_when_any_replicate_fails(project):
    def second_fails(n):
        return 1 / (n != 3 or current_case().replicate) and n + (n == 3)

    rule = {"metric": "ok", "max_failures": 0}
    assert decide(rule, rows(20), system=second_fails, replicates=2)[0] == "FAIL"
    assert decide(rule, rows(20), system=lambda n: n + (n < 2), replicates=2)[0] == "FAIL"


def test_a_cost_past_its_ceiling_is_said_beside_the_state(project):
    cost = {
        "id": "cost",
        "type": "quantile",
        "source": "cost_usd",
        "quantile": 0.5,
        "cost_ceiling_usd": 1,
    }
    found = decide({"metric": "cost", "max": 0.9}, metrics=[cost])
    assert found == ("PASS", "upper_bound_meets_maximum", "cost_ceiling_exceeded")
    assert "more than the metric's declared ceiling" in project.call("inspect").out


def test_a_rule_that_checked_nothing_is_flagged_even_where_it_cannot_block(project):
    decide(
        {"metric": "ok", "min": 0.5}, rows(expected=lambda n: None), settings={"block_on": ["FAIL"]}
    )
    shown = project.call("inspect").out
    assert "ALLOW (exit 0)" in shown
    assert "NO CASE WAS OBSERVED" in shown
    assert "It leaves out 120 of 120 cases: 120 no expected." in shown


def test_slices_need_support_and_the_unusual_one_is_marked(project):
    dataset = rows(
        400, metadata=lambda n: {"topic": "rare" if n < 5 else "hard" if n < 60 else "easy"}
    )
    result = evaluate(
        system=lambda n: n + (5 <= n < 60 and n % 2),
        dataset=dataset,
        evaluators=[OK],
        slices=["metadata.topic"],
    )
    found = {
        m.scope.partition("=")[2]: (m.n_total, bool(m.interval), m.marked)
        for m in result.run.slice_metrics
    }
    assert found == {"easy": (340, True, True), "hard": (55, True, True), "rare": (5, False, False)}
    public = result.to_bundle("b.ndjson").read_text()
    assert "hard" in public
    assert "rare" not in public


@oloproof.system(name="scorer", version="1")
def scorer(n):
    return {"score": (n % 2) * 0.3 + n % 11 / 20}


def test_a_ranking_metric_outlives_the_redaction_of_its_scores(project):
    dataset = rows(
        1200, expected=lambda n: {"label": bool(n % 2)}, metadata=lambda n: {"half": n < 600}
    )
    ranking = [{"type": "predictive_ranking", "criterion": "auc"}]
    found = decide(
        {"metric": "auc", "min": 0.7}, dataset, ranking, scorer, slices=["metadata.half"]
    )
    assert found == ("PASS", "lower_bound_meets_minimum")
    live = project.inspect()
    project.call("export", "--output", "b.ndjson", expect=0)
    assert "0.35" not in (project.path / "b.ndjson").read_text().split("ScoresTallied")[0]
    replayed = project.call("replay", "b.ndjson", "--json", expect=0).json
    assert (replayed["metrics"], replayed["verdict"]) == (live["metrics"], live["verdict"])
