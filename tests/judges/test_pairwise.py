"""Pairwise judges, from the first call to a decided comparison."""

import csv

import pytest

from harness import SHARED, Project
from labelling import give, review, validate
from oloproof import current_case, evaluate_comparison, system
from preferring import SUPERIOR, better, duelling, fair, higher, mostly_better
from provider_mocks import Fault, chat_judge, judge_server

LLMBAR = SHARED / "data" / "llmbar-verdicts.csv"


@pytest.fixture
def duel(project):
    with duelling(project) as made:
        yield made


def test_a_rule_reads_net_preference_once_the_judge_is_validated_on_blind_pairs(duel, project):
    duel.both()
    assert not duel.model.requests
    assert "up to 80 model calls. Add --yes" in " ".join(duel.compare(expect=2).err.split())
    [difference] = duel.compare("--yes", expect=3).json["differences"]
    assert (difference["estimate"], difference["n_fixed"], difference["n_broken"]) == (0.5, 30, 10)
    assert duel.reasons() == ["evaluator_not_validated"]
    assert project.inspect()["run_id"] == duel.candidate

    rows = duel.sheet(40)
    assert {row["output_A"] == "500" for row in rows} == {True, False}
    assert not any(row["judge_better"] or "candidate" in str(row) for row in rows)
    give(project, rows)
    validate(project, "--out", "validation.json")
    assert duel.reasons() == ["difference_above_zero"]

    said = " ".join(duel.prefer().out.split())
    assert "net preference +50.0 points" in said
    assert "won 30 pair(s), lost 10 and tied 0" in said
    assert len(duel.model.requests) == 80
    project.call("verify", expect=0)

    duel.config["validations"] = ["validation.json"]
    project.env["OLOPROOF_HOME"] = str(project.path / "ci")
    duel.both(lambda n: 1000 - mostly_better(n))
    assert duel.compare("--yes", expect=1).json["differences"][0]["estimate"] == -0.5


@pytest.mark.parametrize(
    ("judge", "wins", "first"),
    [
        (lambda asked: better("A"), 0, 40),
        (lambda asked: better("tie"), 0, 0),
        (lambda asked: better(higher(asked.data["B"], asked.data["A"])), 4, 0),
        (lambda asked: better("AB"[asked.data["A"] == 500]), 40, 0),
    ],
    ids=["first", "tie", "inverted", "always the candidate"],
)
def test_a_constant_inverted_or_position_biased_judge_is_refused(duel, judge, wins, first):
    duel.judge = judge
    counts = duel.both(lambda n: 900 if n % 10 else 100).prefer("--json").json["preferences"]["ok"]
    assert (counts["wins"], counts["first"]) == (wins, first)
    duel.label(40)
    assert "NOT met" in validate(duel.project, expect=2).out
    assert duel.reasons() == ["evaluator_not_validated"]


@pytest.mark.skipif(not LLMBAR.exists(), reason="the shared data is absent")
@pytest.mark.parametrize(("model", "agreeing", "code"), [("gpt4", 347, 0), ("chatgpt", 170, 2)])
def test_validation_on_the_recorded_verdicts_of_llmbar(duel, model, agreeing, code):
    """The candidate's answer is each pair's first. The labels are those of LLMBar's authors."""
    with LLMBAR.open(encoding="utf-8", newline="") as file:
        pairs = list(csv.DictReader(file))

    def chosen(column, a, b):
        return "AB"[(a == 500) == (pairs[max(a, b) - 1000][column] == "1")]

    duel.judge = lambda asked: better(chosen(model, asked.data["A"], asked.data["B"]))
    duel.both(lambda n: 1000 + n, len(pairs)).prefer()
    duel.label(len(pairs), lambda a, b: chosen("label", a, b))
    measured = validate(duel.project, "--json", expect=code).json["validation"]
    assert measured["agreement"]["estimate"] == pytest.approx(agreeing / 419)


def test_a_judge_that_leans_to_the_candidate_where_people_tie_passes_nothing(duel):
    def people(a, b):
        return "tie" if abs(a - b) < 10 else higher(a, b)

    duel.both(lambda n: (100, 900, 501)[n % 3], 150).prefer()
    duel.label(150, people)
    validate(duel.project)
    assert duel.compare().json["differences"][0]["interval"]["lower"] > 0
    assert duel.reasons() == ["judge_bias_could_change_outcome"]


def test_equal_answers_tie_without_a_call_and_a_failed_side_is_missing(duel):
    duel.baseline = duel.run("old", lambda n: None if n == 0 else 500, 10)
    duel.candidate = duel.run("new", lambda n: (900, None, 900)[n] if n < 3 else 500, 10)
    [difference] = duel.compare("--yes", expect=3).json["differences"]
    assert (difference["n_missing"], difference["n_observed"], difference["n_fixed"]) == (2, 8, 1)
    assert len(duel.model.requests) == 2
    assert [row["scenario_id"] for row in duel.sheet(10)] == ["c2"]


def test_asking_again_fills_in_only_the_pairs_that_had_no_verdict(duel):
    duel.judge = lambda asked: Fault(400) if asked.data["input"] < 2 else fair(asked)
    assert duel.both(cases=6).compare("--yes").json["differences"][0]["n_missing"] == 2
    duel.judge, before = fair, len(duel.model.requests)
    duel.prefer()
    assert len(duel.model.requests) - before == 4
    assert duel.compare().json["differences"][0]["n_missing"] == 0


def test_both_calls_are_priced_and_a_budget_leaves_the_comparison_partial(duel):
    duel.config = {"pricing": [{"model": "judge", "input_per_mtok": 10, "output_per_mtok": 0}]}
    duel.config |= {"concurrency": {"judge": 1, "system": 1}, "budget": {"usd": 0.01}}
    duel.both(cases=8)
    assert "partial_run" in duel.compare("--yes", expect=5).json["gate"]["reasons"]
    duel.compare("--yes", expect=3)
    assert len(duel.model.requests) < 20


def test_a_changed_suite_needs_shared_cases(duel):
    duel.baseline = duel.run("old", lambda n: 500, 8)
    duel.candidate = duel.run("new", lambda n: 900, 10)
    assert "--shared-cases" in duel.prefer(expect=2).err
    [difference] = duel.compare("--yes", "--shared-cases").json["differences"]
    assert (difference["n_total"], difference["n_fixed"], difference["n_missing"]) == (8, 8, 0)


def test_the_terminal_asks_for_a_or_b_and_labels_outlast_the_judges_version(duel, project):
    rows = duel.both().prefer() and duel.sheet(40)
    typed = "".join(f"{row['better'].lower()}\n" for row in rows)
    shown = review(project, typed, "--sample", 40).out
    assert "a A is better, b B is better, t tie" in shown
    assert "REASONING" not in shown
    duel.both(rubric_text="The higher one.").prefer()
    measured = validate(project, "--json", "--run", duel.prefer("--json").json["run_id"]).json
    assert measured["validation"]["agreement"]["estimate"] == 1


def test_redacted_runs_replay_and_decide_the_same_elsewhere(duel, project, tmp_path):
    judged = duel.both().prefer("--json").json
    elsewhere = Project(tmp_path / "elsewhere")
    elsewhere.policy(SUPERIOR, require_validated_evaluators=False)
    for run in (duel.baseline, duel.candidate, judged["run_id"]):
        bundle = tmp_path / f"{run}.ndjson"
        project.call("export", run, "--output", bundle, expect=0)
        elsewhere.call("verify", bundle, expect=0)
        elsewhere.call("import", bundle, expect=0)
    assert b"REASONING" not in elsewhere.store_bytes()
    assert elsewhere.call("replay", bundle, "--json").json["metrics"] == judged["metrics"]
    decided = elsewhere.call("compare", duel.candidate, duel.baseline, "--json", expect=0).json
    assert decided["differences"] == duel.compare().json["differences"]


def test_erasing_the_baseline_reaches_its_pairs_and_spares_the_candidate(duel, project):
    duel.baseline = duel.run("old", lambda n: "OLD ANSWER", 4)
    duel.candidate = duel.run("new", lambda n: "NEW ANSWER", 4)
    duel.prefer()
    before = duel.compare().json["differences"]
    project.call("erase", duel.baseline, "--yes", expect=0)
    stored = project.store_bytes()
    assert (b"OLD ANSWER" in stored, b"REASONING" in stored) == (False, False)
    assert "NEW ANSWER" in project.call("inspect", duel.candidate, "--case", "c0").out
    project.call("verify", expect=0)
    assert duel.compare().json["differences"] == before
    assert "erased" in duel.prefer(expect=2).err


def test_a_run_rule_cannot_read_a_preference(duel):
    duel.both(cases=2).project.policy({"metric": "ok", "min": 0.1})
    assert "kind: superiority" in " ".join(duel.call("run", expect=2).err.split())


def test_evaluate_comparison_judges_the_pairs_with_each_sides_own_artifacts(project):
    def agent(version, plan):
        @system(name="agent", version=version, records=["plan"])
        def answer(n):
            current_case().artifact("plan", {"steps": plan})
            return "the same"

        return answer

    def judge(asked):
        return better(higher(*(asked.data[f"{side}.artifacts.plan"]["steps"] for side in "AB")))

    with judge_server(judge) as server:
        pairwise = chat_judge(server, "pairwise_judge", rubric_text="More.")
        result = evaluate_comparison(
            candidate_system=agent("2", 2),
            baseline_system=agent("1", 1),
            dataset=[{"input": n} for n in range(20)],
            evaluators=[pairwise | {"reads": ["artifacts.plan"]}],
            policy={"rules": [{"id": "r", **SUPERIOR}], "require_validated_evaluators": False},
            replicates=2,
        )
    assert (result.comparison.gate.exit_code, len(server.requests)) == (0, 80)


def test_a_run_is_judged_against_the_projects_baseline(duel, project):
    duel.baseline = duel.run("old", lambda n: 500, 5)
    project.call("baseline", "set", duel.baseline, expect=0)
    project.edit("oloproof.yaml", "version: old", "version: new")
    duel.answer = lambda n: 900
    assert "the candidate won 5 pair(s)" in " ".join(project.call("run", expect=3).out.split())
