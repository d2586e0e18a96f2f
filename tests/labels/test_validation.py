"""When a judge may decide."""

import csv
import re

import pytest
from scipy.stats import binomtest

from harness import SHARED, needs_shared
from labelling import give, good, label, reasons, run, sheet, validate
from provider_mocks import Said, judge_server, probability_judge, rubric_judge, verdict

PASSES, RECALIBRATE = ["lower_bound_meets_minimum"], ["evaluator_recalibration_required"]


def figures(project, *more, expect=0):
    return validate(project, "--json", *more, expect=expect).json["validation"]


def test_blind_labels_validate_a_judge_for_old_runs_and_new(project):
    run(project, lambda n: good(n) and n != 1)
    assert reasons(project) == ["evaluator_not_validated"]
    assert "no blind label" in validate(project, expect=2).out
    label(project, "--sample", 60)
    found = figures(project)
    assert found["agreement"]["lower"] == pytest.approx(binomtest(59, 60).proportion_ci().low)
    assert found["bias"]["estimate"] == pytest.approx(-1 / 60)
    chance = (48 * 47 + 12 * 13) / 60**2
    assert found["kappa"] == pytest.approx((59 / 60 - chance) / (1 - chance))
    assert reasons(project) == PASSES
    project.policy(
        {"metric": "ok", "min": 0.6}, file="strict.yaml", minimum_evaluator_agreement=0.95
    )
    assert reasons(project, "--policy", "strict.yaml") == ["evaluator_below_policy_bar"]
    project.call("verify", expect=0)


@pytest.mark.parametrize("people", [["ana"], ["ana", "bo", "cy"]])
def test_a_judge_that_passes_everything_does_not_validate(project, people):
    run(project, lambda n: True, 200)
    for name in people:
        label(project, "--sample", 200, people=lambda n: n % 20 != 0, by=name)
    found = figures(project, expect=2)
    assert found["agreement"]["lower"] > 0.85 and found["agreement_on_failed"]["estimate"] == 0
    assert "agrees too seldom" in validate(project, expect=2).out
    assert reasons(project) == ["evaluator_not_validated"]


def test_the_failed_labels_asked_for_are_exactly_enough(project):
    run(project, good)
    rows = sheet(project, "--sample", 60)
    failed = [row for row in rows if row["passed"] == "fail"]
    give(project, [row for row in rows if row not in failed] + failed[:2])
    assert "4 more label(s) on cases that people fail" in validate(project, expect=2).out
    give(project, failed[:5])
    validate(project, expect=2)
    give(project, failed[:6])
    validate(project)


def test_labels_given_with_the_verdict_in_view_measure_nothing(project):
    run(project, good)
    label(project, "--failures", "--cases", ",".join(f"c{n}" for n in range(40)))
    assert figures(project, expect=2) is None


def test_each_person_counts_once_by_their_latest_label(project):
    run(project, good)
    label(project, "--sample", 60, people=lambda n: False, by="Ana  María")
    label(project, "--sample", 60, by=" ana maría")
    assert figures(project)["agreement"]["estimate"] == 1


def test_a_case_counts_once_however_many_runs_and_replicates_are_labelled(project):
    for answer in (str, hex):
        run(project, good, 8, answer=answer, replicates=3, cache=False)
        label(project, "--sample", 99)
    assert figures(project, expect=2)["cases"] == 8


def test_a_labelled_case_without_a_verdict_counts_against_the_judge(project):
    run(project, lambda n: good(n) if n < 40 else 1 / 0)
    label(project, "--sample", 60)
    found = figures(project, expect=2)
    assert found["agreement"]["lower"] == pytest.approx(binomtest(40, 60).proportion_ci().low)


def test_a_new_version_reuses_labels_only_where_the_answer_is_the_same(project):
    run(project, good)
    label(project, "--sample", 60)
    run(project, good, version="2", answer=lambda n: str(n) if n < 50 else "new", cache=False)
    assert "has 2 versions" in validate(project, expect=2).err
    assert figures(project, "--run", "latest")["cases"] == 50
    assert reasons(project, "latest~1") == ["evaluator_not_validated"]


def test_retiring_is_final_and_reaches_old_runs(project):
    run(project, good)
    label(project, "--sample", 60)
    validate(project)
    [listed] = project.call("evaluators", "list", "--json").json
    retire = "evaluators", "retire", listed["version"][:8], "--by", "ana"
    project.call(*retire, "--reason", "quotes Mr Jones", expect=0)
    assert reasons(project) == ["evaluator_retired"]
    assert "final" in project.call(*retire, expect=2).err
    validate(project, expect=2)
    assert b"Mr Jones" in project.store_bytes()
    project.call("erase", "--category", "label_notes", "--yes", expect=0)
    assert b"Mr Jones" not in project.store_bytes()
    project.call("verify", expect=0)


@needs_shared
@pytest.mark.parametrize(("judge", "agreeing", "code"), [("gpt4", 347, 0), ("chatgpt", 170, 2)])
def test_llmbar_verdicts_replayed_as_judges(project, judge, agreeing, code):
    with (SHARED / "data" / "llmbar-verdicts.csv").open() as file:
        rows = list(csv.DictReader(file))
    run(project, lambda n: rows[n][judge] == "1", len(rows))
    label(project, "--sample", len(rows), people=lambda n: rows[n]["label"] == "1")
    found = figures(project, expect=code)
    assert (found["cases"], found["agreement"]["estimate"]) == (419, agreeing / 419)


def served_by(models):
    return lambda asked: Said(verdict(good(asked.data["input"])), model=models[-1])


def test_only_labels_on_the_newly_served_model_recalibrate(project):
    models = ["old"]
    with judge_server(served_by(models)) as server:
        run(project, rubric_judge(server), 40)
        label(project, "--sample", 40)
        validate(project)
        models.append("new")
        run(project, rubric_judge(server), 80, answer=hex)
    assert reasons(project) == RECALIBRATE
    assert "RECALIBRATION_REQUIRED" in project.call("evaluators", "list").out
    give(project, sheet(project, "--sample", 80)[:1])
    assert figures(project, expect=2)["cases"] == 1
    assert reasons(project) == RECALIBRATE
    label(project, "--sample", 80)
    assert figures(project)["served_models"] == ["new"]
    assert reasons(project) == reasons(project, "latest~1") == PASSES


def test_a_cascades_easy_cases_do_not_vouch_for_its_new_second_model(project):
    def share(asked):
        n = asked.data["input"]
        return 0.5 if n % 4 == 0 else 0.99 if good(n) else 0.01

    models = ["old"]
    with judge_server(share, "small") as first, judge_server(served_by(models)) as then:
        judge = {"type": "cascade", "criterion": "ok", "escalate_between": [0.3, 0.7]}
        judge |= {"first": probability_judge(first), "then": rubric_judge(then)}
        run(project, judge, 40)
        label(project, "--sample", 40, people=lambda n: good(n) if n % 4 else None)
        assert "No labelled case was judged by old" in validate(project, expect=2).out
        label(project, "--sample", 40)
        validate(project)
        models.append("new")
        run(project, judge, 41, answer=hex)
        rows = sheet(project, "--sample", 41)
        give(project, rows[:1])
        assert figures(project, expect=2)["cases"] == 1
        assert reasons(project) == RECALIBRATE
        give(project, rows)
    found = figures(project)
    assert (found["cases"], found["served_models"]) == (41, ["new", "small"])
    assert reasons(project) == PASSES


def test_a_calibrated_judge_is_validated_only_on_cases_that_it_was_not_fitted_on(project):
    def lenient(asked):
        return 0.99 if good(asked.data["input"]) else 0.7

    with judge_server(lenient) as server:
        run(project, probability_judge(server), 100)
        label(project, "--sample", 39)
        assert "needs 40" in project.call("evaluators", "calibrate", "ok", expect=2).err
        label(project, "--sample", 100)
        validate(project, expect=2)
        printed = project.call("evaluators", "calibrate", "ok", expect=0).out
        block = {name: float(x) for name, x in re.findall(r"(slope|intercept): (\S+)", printed)}
        block["from_version"] = re.search(r'from_version: "(\w+)"', printed)[1]
        run(project, probability_judge(server, calibration=block), 100)
        found = figures(project, "--run", "latest")
        assert (found["cases"], found["agreement"]["estimate"]) == (50, 1)
        run(project, probability_judge(server, calibration=block | {"slope": 9.0}), 10)
    assert "not one that this store fitted" in validate(project, "--run", "latest", expect=2).err


def test_platts_fit_recovers_a_known_distortion():
    import numpy as np
    from scipy.special import expit

    from oloproof.labels.calibration import platt

    random = np.random.default_rng(1)
    odds = random.normal(0, 4, 20_000)
    passing = random.random(len(odds)) < expit(0.4 * odds - 1)
    assert platt(expit(odds), passing.astype(float)) == pytest.approx((0.4, -1), abs=0.04)


def test_a_judge_that_fails_everything_decides_no_maximum(project):
    run(project, lambda n: False, 100, rule={"id": "rare", "metric": "ok", "max": 0.05})
    label(project, "--sample", 100, people=lambda n: n % 6 == 0)
    validate(project)
    assert reasons(project) == ["evaluator_below_policy_bar"]
