"""Prices, budgets and estimates."""

import pytest

from oloproof import current_case, evaluate, system
from oloproof.errors import ConfigError
from oloproof.store.costs import costs
from oloproof.store.project import ProjectStore
from provider_mocks import Fault, Said, judge_server, probability_judge, rubric_judge, verdict

PRICES = [{"model": "judge", "input_per_mtok": 1000, "output_per_mtok": 10_000}]
"""The mock's usual reply costs $0.20."""
ONE_AT_A_TIME = {"system": 1, "judge": 1}


def silent(n):
    return n


@system(version="1")
def reporting(n):
    current_case().usage(input_tokens=5, output_tokens=1, cost_usd=0.5)
    return n


def run(judge, target=silent, cases=10, **options):
    rows = [{"id": f"c{n}", "input": n} for n in range(cases)]
    options = {"project": "test", "concurrency": ONE_AT_A_TIME, "pricing": PRICES} | options
    options.setdefault("cache", "version")
    return evaluate(system=target, dataset=rows, evaluators=[judge], **options)


def latest(project):
    with ProjectStore.of(project.path) as store:
        return store.fold("latest")


def test_each_stage_of_a_cascade_has_its_own_price_and_a_rerun_is_free(project):
    def answer(asked):
        if asked.body["model"] == "large":
            return Said(verdict(True), model="large-2030")
        return 0.5 if asked.data["input"] < 2 else 0.9

    large = {"model": "large", "input_per_mtok": 10_000, "output_per_mtok": 0}
    with judge_server(answer) as server:
        stages = {"first": probability_judge(server), "then": rubric_judge(server, model="large")}
        judge = {"type": "cascade", "criterion": "ok", "escalate_between": [0.4, 0.6], **stages}
        text = str(run(judge, reporting, pricing=[*PRICES, large]))
        state = latest(project)
        assert [(c.model, c.calls, c.usd) for c in costs(state).lines] == [
            (None, 10, 5.0),
            ("judge", 10, 2.0),
            ("large", 2, 2.0),
        ]
        assert state.verdicts[0].served_models == {"judge", "large-2030"}
        assert "ok (then: large)" in text and "$9.00" in text
        run(judge, reporting)
    assert costs(latest(project)).lines == []
    assert len(server.requests) == 12


def test_a_verdict_without_usage_stands_and_its_cost_is_unknown_not_zero(project):
    with judge_server(
        lambda asked: asked.data["input"] > 1 or Said(verdict(True), usage=None)
    ) as s:
        result = run(rubric_judge(s), cases=2)
        [line] = costs(latest(project)).lines
        assert (result.metrics[0].n_observed, line.input_tokens, line.usd) == (2, None, None)
        assert "at least $0.2000" in str(run(rubric_judge(s), cases=3, cache=False))
        assert "give `pricing` an entry for other" in str(run(rubric_judge(s, model="other")))


@pytest.mark.parametrize("budget", [{"model_calls": 8}, {"tokens": 330}, {"usd": 0.6}])
def test_a_spent_budget_stops_the_run_and_the_next_pays_only_for_the_rest(project, budget):
    with judge_server() as server:
        run(rubric_judge(server), budget=budget)
        state = latest(project)
        assert (state.status, state.partial, state.sealed.cause) == ("CANCELLED", True, "budget")
        assert 3 <= len(server.requests) <= 4
        run(rubric_judge(server))
    assert len(server.requests) == 10


def test_neither_a_silent_system_nor_a_failed_judge_call_stops_a_budget(project):
    with judge_server(lambda asked: asked.data["input"] > 0 or Fault(400)) as server:
        result = run(rubric_judge(server), budget={"usd": 100, "tokens": 10_000})
    assert (result.metrics[0].n_observed, latest(project).partial) == (9, False)


def test_an_answer_of_unknown_size_stops_a_budget_that_it_cannot_be_counted_in(project, capsys):
    with judge_server(lambda asked: Said(verdict(True), usage=None)) as server:
        run(rubric_judge(server), budget={"tokens": 10_000})
        assert len(server.requests) <= 2
        assert "without saying how many tokens" in capsys.readouterr().err
        assert run(rubric_judge(server), budget={"model_calls": 99}).metrics[0].n_observed == 10


def test_a_budget_in_dollars_needs_a_price_for_every_judge(project):
    with judge_server() as server, pytest.raises(ConfigError, match="needs a price for 'other'"):
        run(rubric_judge(server, model="other"), budget={"usd": 5})
    assert not server.requests


def test_an_estimate_scales_an_earlier_run_to_todays_suite_and_calls_nothing(project):
    with judge_server() as server:
        judge = rubric_judge(server)
        settings = {"pricing": PRICES, "replicates": 2, "budget": {"usd": 10}}
        project.set_up(app="raise SystemExit", rows=20, evaluators=[judge], **settings)
        first = project.call("run", "--estimate", "--json", expect=0).json
        assert (first["basis"], first["cost"]["usd"]) == (None, None)
        assert first["cost"]["lines"][0]["calls"] == 40
        for _ in range(2):  # the newest run comes wholly from the cache, and still serves
            run(judge, reporting, cases=5)
        found = project.call("run", "--estimate", "--json", expect=0).json
        assert [line["usd"] for line in found["cost"]["lines"]] == [20, 8]
        project.edit("oloproof.yaml", "Pass if it is right.", "Be strict.")
        text = project.call("run", "--estimate", expect=0).out
    assert "$28.00" in text and "past the budget's usd" in text and "less certain: ok" in text
    assert len(server.requests) == 5
