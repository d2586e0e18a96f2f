import pytest

from oloproof import ConfigError, current_case, evaluate, evaluate_comparison
from oloproof.evaluators import ExactMatch, evaluator

OK = ExactMatch(criterion="ok")
HOLD = {"id": "hold", "metric": "ok", "kind": "non_inferiority", "margin": 0.1}


def rows(count):
    return [{"id": f"c{n}", "input": n, "expected": n} for n in range(count)]


def last_two(project):
    return [run["run_id"] for run in project.call("runs", "--json").json[:2]]


def wrong_on(*cases):
    return lambda n: n + (n in cases)


def paired(
    candidate, baseline, count=18, rules=(HOLD,), evaluators=(OK,), settings=None, **options
):
    return evaluate_comparison(
        candidate_system=candidate,
        baseline_system=baseline,
        dataset=rows(count),
        evaluators=evaluators,
        policy={"rules": list(rules), **(settings or {})},
        **options,
    )


def test_the_exact_method_decides_what_the_default_cannot(project):
    systems = wrong_on(0), wrong_on(0, 1, 2, 3, 4)
    assert paired(*systems).gate.exit_code == 3
    exact = paired(*systems, settings={"difference_method": "exact_paired_score@1"})
    assert "+22.2 points [-0.1, +48.1]" in str(exact)
    assert exact.gate.exit_code == 0
    assert exact.comparison.changes["ok"].fixed == ["c1", "c2", "c3", "c4"]


def test_a_method_for_pass_rates_is_not_used_on_replicates(project):
    exact = paired(
        wrong_on(), wrong_on(), replicates=2, settings={"difference_method": "exact_paired_score@1"}
    )
    assert exact.comparison.differences[0].method == "bounded_paired_difference@1"
    with pytest.raises(ConfigError, match="pass rates without replicates"):
        paired(
            wrong_on(),
            wrong_on(),
            replicates=2,
            settings={"difference_method": "conditional_exact_paired_difference@1"},
        )


def test_means_quantiles_and_auc_are_compared_in_their_own_direction(project):
    def model(noise, tokens):
        def predict(n):
            current_case().usage(input_tokens=tokens + n % 3)
            return {"score": n % 2 + noise * (n * 7 % 13) / 13}

        return predict

    error = evaluator(criterion="error", value_type="score", score_range=(0, 3))(
        lambda case: abs(case.output["score"] - case.expected["label"])
    )
    lower_is_better = {"kind": "non_inferiority", "direction": "max"}
    result = evaluate_comparison(
        candidate_system=model(0.5, 120),
        baseline_system=model(3, 100),
        dataset=[{"id": n, "input": n, "expected": {"label": n % 2}} for n in range(3000)],
        evaluators=[error, {"type": "predictive_ranking", "criterion": "auc"}],
        metrics=[{"id": "tokens", "type": "quantile", "source": "input_tokens", "quantile": 0.5}],
        policy={
            "rules": [
                {"id": "error", "metric": "error", "margin": 0.01, **lower_is_better},
                {"id": "tokens", "metric": "tokens", "margin": 5, **lower_is_better},
                {"id": "auc", "metric": "auc", "kind": "superiority"},
            ]
        },
    )
    assert [decision.state for decision in result.decisions] == ["PASS", "FAIL", "PASS"]
    assert result.comparison.differences[2].estimate == 20


def test_different_suites_or_evaluators_are_not_compared_unasked(project):
    edited = [*rows(40)[:38], {"id": "c38", "input": 38, "expected": 0}, {"id": "new", "input": 1}]
    for dataset in rows(40), edited[::-1]:
        evaluate(
            system=wrong_on(5),
            dataset=dataset,
            evaluators=[OK, ExactMatch(criterion="too", strip=dataset == rows(40))],
        )
    pair = "compare", *last_two(project)
    assert (
        "1 case(s) added, 1 removed and 1 edited (such as c38)" in project.call(*pair, expect=2).err
    )
    assert "not compared: too" in project.call(*pair, "--shared-cases", expect=0).out
    shared = project.call(*pair, "--shared-cases", "--criterion", "ok", "--json", expect=0).json
    assert (shared["paired_cases"], shared["gate"], shared["differences"][0]["estimate"]) == (
        38,
        None,
        0,
    )


def test_a_partial_run_on_either_side_blocks(project):
    evaluate(system=wrong_on(), dataset=rows(200), evaluators=[OK], budget={"model_calls": 199})
    evaluate(system=wrong_on(), dataset=rows(200), evaluators=[OK])
    project.policy(HOLD)
    gate = project.call("compare", *last_two(project), "--json", expect=5).json["gate"]
    assert (gate["decisions"][0]["state"], gate["reasons"]) == ("PASS", ["partial_run"])


EARLY = {"early_stopping": True, "early_stopping_seed": 7}


def stopped(rules, count=500, dataset=None, settings=EARLY, **options):
    policy = {
        "rules": [{"id": f"r{at}", "metric": "ok", **r} for at, r in enumerate(rules)],
        **settings,
    }
    return evaluate(
        system=lambda n: n + (n % 10 == 0),
        dataset=dataset or rows(count),
        evaluators=[OK],
        policy=policy,
        **options,
    )


def test_a_run_stops_once_every_rule_is_settled_whatever_the_order_of_its_lines(project):
    result = stopped([{"min": 0.7}])
    [metric] = result.metrics
    assert (result.run.status, result.run.completeness, result.gate.exit_code) == (
        "DECIDED_EARLY",
        "COMPLETE",
        0,
    )
    assert metric.n_observed <= 100
    assert (metric.method, metric.n_missing) == ("bounded_mean_betting_mixture@1", 0)
    assert [(e.reason, e.count) for e in metric.exclusions] == [
        ("stopped_early", 500 - metric.n_observed)
    ]
    assert len(result.failures()) == metric.observed_failures
    assert stopped([{"min": 0.7}], dataset=rows(500)[::-1]).metrics == result.metrics
    assert '"stopping":{"seed":7,"batch_size":25}' in project.call("log", "--json").out
    project.call("verify", expect=0)

    project.policy({"metric": "ok", "max_failures": 60})
    [decision] = project.call("gate", "--json", expect=3).json["decisions"]
    assert decision["reasons"] == ["missing_could_change_outcome"]


def test_a_count_rule_or_replicates_keep_a_run_going(project, capsys):
    assert stopped([{"min": 0.7}, {"max_failures": 50}]).run.status == "DECIDED"
    assert stopped([{"min": 0.7}], replicates=2).run.status == "DECIDED"
    assert "not valid with replicates" in capsys.readouterr().err


def test_a_comparison_stops_both_arms_in_step(project):
    settings = {**EARLY, "difference_method": "exact_paired_score@1"}
    result = paired(wrong_on(), wrong_on(*range(0, 900, 9)), 900, settings=settings)
    [difference] = result.comparison.differences
    assert (result.gate.exit_code, difference.method) == (0, "bounded_paired_difference@1")
    assert difference.n_observed == result.baseline.metrics[0].n_observed < 200
    project.call("verify", expect=0)


def test_runs_that_stopped_in_different_orders_are_bounded_not_paired(project):
    for seed in 1, 2:
        stopped([{"min": 0.7}], settings={**EARLY, "early_stopping_seed": seed})
    project.policy(HOLD)
    [difference] = project.call("compare", *last_two(project), "--json", expect=3).json[
        "differences"
    ]
    assert difference["n_missing"] > 400


def test_plan_sizes_a_run_a_comparison_and_a_suite_not_yet_run(project):
    rule = {**HOLD, "margin": 0.05}
    result = paired(
        wrong_on(*range(5)),
        wrong_on(*range(5, 10)),
        100,
        [rule, {"id": "floor", "metric": "ok", "min": 0.9}],
        settings={"difference_method": "exact_paired_score@1"},
    )
    [compared] = project.call("plan", result.comparison.id, "--json", expect=0).json["rules"]
    # It is the second look at this system, which gets less of the error than a first one.
    assert 370 <= compared["total_cases"] == compared["more_cases"] + 100 <= 400
    [single] = project.call("plan", "--run", "--json", expect=0).json["rules"]
    assert (single["outcome"], single["assumes"]) == ("PASS", "a true rate of 95.0%")

    project.policy(rule, {"metric": "ok", "min": 0.9}, difference_method="exact_paired_score@1")
    ahead = project.call("plan", "--discordance", "0.1", "--rate", "0.95", "--json", expect=0).json
    first_looks = [size["total_cases"] for size in ahead["rules"]]
    assert 320 <= first_looks[0] <= 350
    assert first_looks[1] < single["total_cases"] < 1.3 * first_looks[1]
    assert len(project.call("plan", expect=0).out.splitlines()) == 8


def test_a_rule_on_latency_must_say_which_way_is_better(project):
    p50 = {"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
    with pytest.raises(ConfigError, match="direction: max"):
        paired(wrong_on(), wrong_on(), rules=[{**HOLD, "metric": "p50"}], metrics=[p50])
