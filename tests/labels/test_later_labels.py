"""A validation answers for every blind label, and for every drawn case that people skipped."""

from labelling import give, good, label, reasons, run, sheet, validate

PASSES = ["lower_bound_meets_minimum"]


def validated(project):
    run(project, good, 200)
    label(project, "--sample", 80)
    validate(project)
    assert reasons(project) == PASSES


def test_later_labels_that_miss_the_bars_block_at_once_and_old_runs_still_verify(project):
    validated(project)
    assert run(project, good, 200).gate.exit_code == 0
    label(project, "--sample", 200, people=lambda n: good(n) and n % 2 == 0)
    assert reasons(project) == ["evaluator_below_policy_bar"]
    assert run(project, good, 200).gate.exit_code == 3
    project.call("verify", expect=0)


def test_a_bias_that_later_labels_show_is_taken_off(project):
    validated(project)
    label(project, "--sample", 200, people=lambda n: good(n) and n % 12 != 1)
    project.policy({"metric": "ok", "min": 0.7})
    assert reasons(project) == ["judge_bias_could_change_outcome"]


def test_a_few_more_agreeing_labels_keep_a_validation_and_count_once(project):
    validated(project)
    label(project, "--sample", 83)
    label(project, "--sample", 83, by="bo")
    assert reasons(project) == PASSES
    assert project.call("evaluators", "list", "--json").json[0]["validation"]["cases"] == 83


def test_later_labels_add_to_a_validation_from_a_file(project):
    judge = {"type": "python", "criterion": "ok", "callable": "judge:ok", "judge": True}
    project.write("judge.py", "def ok(case): return case.output % 5 != 0")
    project.set_up(rows=200, evaluators=[judge]).cli("run", expect=3)
    label(project, "--sample", 80)
    project.cli("evaluators", "validate", "ok", "--by", "ana", "--out", "v.json", expect=0)
    project.env["OLOPROOF_HOME"] = str(project.path / "ci")
    project.set_up(rows=200, evaluators=[judge], validations=["v.json"]).cli("run", expect=0)
    label(project, "--sample", 3)
    assert reasons(project) == PASSES
    label(project, "--sample", 100, people=lambda n: False)
    assert reasons(project) == ["evaluator_below_policy_bar"]


def test_skipping_the_cases_that_a_judge_gets_wrong_does_not_validate_it(project):
    run(project, lambda n: good(n) == (n % 3 != 0), 150)
    label(project, "--sample", 150, people=lambda n: good(n) if n % 3 else None)
    assert "skipped or left blank" in " ".join(validate(project, expect=2).out.split())


def test_a_sample_that_is_unfinished_or_untouched_has_no_skips(project):
    run(project, good, 200)
    sheet(project, "--sample", 100, "--seed", 1)
    give(project, sheet(project, "--sample", 200)[:90])
    assert validate(project, "--json").json["validation"]["cases"] == 90


def test_a_skipped_case_that_the_judge_passed_counts_towards_its_bias(project):
    run(project, good, 200)
    label(project, "--sample", 200, people=lambda n: None if n % 10 == 1 else good(n))
    validate(project)
    project.policy({"metric": "ok", "min": 0.7})
    assert reasons(project) == ["judge_bias_could_change_outcome"]
