"""A PASS that rests on excluded cases, copied cases or a biased judge is withheld."""

import pytest

import labelling
from oloproof import current_case, evaluate, evaluate_comparison
from oloproof.evaluators import Abstain, ExactMatch, evaluator

OK = ExactMatch(criterion="ok")
FLOOR = {"id": "floor", "metric": "ok", "min": 0.8}
NONE_FAIL = {"id": "none", "metric": "ok", "max_failures": 0}
HOLD = {"id": "hold", "metric": "ok", "kind": "non_inferiority", "margin": 0.1}
WITHHELD = "INSUFFICIENT_EVIDENCE"


@evaluator(criterion="ok")
def unless_silent(case):
    return Abstain() if case.output == "" else case.output == case.expected


def rows(count, distinct=None, **more):
    inputs = [n % (distinct or count) for n in range(count)]
    return [{"id": f"c{n}", "input": i, "expected": i, **more} for n, i in enumerate(inputs)]


def outcome(result):
    [decision] = result.gate.decisions
    return [decision.state, *decision.reasons]


def decide(system, rule, dataset=None, evaluators=(unless_silent,), **options):
    policy = {"rules": [rule]}
    dataset = dataset or rows(200)
    return evaluate(system=system, dataset=dataset, evaluators=evaluators, policy=policy, **options)


def silent_on(count):
    return lambda n: "" if n < count else n


@pytest.mark.parametrize("rule", [FLOOR, NONE_FAIL])
def test_a_system_may_exclude_a_tenth_of_its_suite_and_more_only_if_the_rule_says(project, rule):
    assert outcome(decide(silent_on(20), rule))[0] == "PASS"
    assert outcome(decide(silent_on(21), rule)) == [WITHHELD, "exclusions_exceed_policy"]
    assert outcome(decide(silent_on(100), rule | {"max_excluded_fraction": 0.5}))[0] == "PASS"
    assert outcome(decide(silent_on(1), rule | {"max_excluded_fraction": 0}))[0] == WITHHELD


def test_abstaining_does_not_lift_a_fail(project):
    assert outcome(decide(lambda n: "" if n < 100 else -1, FLOOR))[0] == "FAIL"


def test_rows_that_exclude_themselves_are_not_held_against_the_system(project):
    dataset = rows(100) + [{"id": f"x{n}", "input": 100 + n} for n in range(100)]
    assert outcome(decide(lambda n: n, FLOOR, dataset, [OK]))[0] == "PASS"


def test_a_criterion_that_abstains_does_not_pass_inside_a_combined_metric(project):
    both = {"id": "both", "type": "every_criterion", "criteria": ["ok", "ran"]}
    ran = evaluator(criterion="ran")(lambda case: True)
    result = decide(
        silent_on(150), FLOOR | {"metric": "both"}, None, [unless_silent, ran], metrics=[both]
    )
    assert outcome(result) == [WITHHELD, "exclusions_exceed_policy"]


def test_precision_is_defined_by_its_exclusions(project):
    dataset = [{"id": n, "input": n, "expected": {"label": n < 60}} for n in range(200)]
    precision = {"type": "predictive_precision", "criterion": "ok"}
    assert outcome(decide(lambda n: {"label": n < 60}, FLOOR, dataset, [precision]))[0] == "PASS"
    worse = evaluate_comparison(
        candidate_system=lambda n: {"label": True},
        baseline_system=lambda n: {"label": n < 60},
        dataset=dataset,
        evaluators=[precision],
        policy={"rules": [HOLD]},
    )
    assert outcome(worse)[0] == WITHHELD


def test_a_pair_that_one_output_excludes_is_missing(project):
    result = evaluate_comparison(
        candidate_system=silent_on(120),
        baseline_system=silent_on(10),
        dataset=rows(200),
        evaluators=[unless_silent],
        policy={"rules": [HOLD]},
    )
    [difference] = result.comparison.differences
    assert (difference.n_eligible, difference.n_observed, difference.n_missing) == (190, 80, 110)
    assert result.gate.exit_code == 3


def test_an_excluded_replicate_hides_no_failure_and_no_crash(project):
    def system(bad):
        return lambda n: n if n else bad() if current_case().replicate else ""

    assert outcome(decide(system(lambda: -1), NONE_FAIL, replicates=2))[0] == "FAIL"
    crashed = decide(system(lambda: 1 / 0), NONE_FAIL, replicates=2)
    assert outcome(crashed) == [WITHHELD, "missing_could_change_outcome"]


def test_a_suite_that_is_mostly_copies_decides_no_interval_rule(project):
    def same(n):
        return n

    assert outcome(decide(same, FLOOR, rows(60, 29), [OK])) == [WITHHELD, "repeated_cases"]
    assert outcome(decide(same, FLOOR, rows(60, 30), [OK]))[0] == "PASS"
    assert outcome(decide(same, NONE_FAIL, rows(60, 3), [OK]))[0] == "PASS"
    assert outcome(decide(same, FLOOR, rows(60, 3), [OK], repeats="sampled"))[0] == "PASS"


def test_copies_are_named_in_every_output_and_one_line_declares_them_a_sample(project):
    project.set_up(rows=rows(60, 3))
    done = project.cli("run", "--summary", "markdown", "--junit", "gate.xml", expect=3)
    project.call("report", "--html", "report.html", expect=0)
    for text in done.out, *((project.path / f).read_text() for f in ("gate.xml", "report.html")):
        assert "repeats: sampled" in text
    project.call("verify", expect=0)
    project.edit("oloproof.yaml", "cases.jsonl", "{path: cases.jsonl, repeats: sampled}")
    project.cli("run", expect=0)


def overlooking(n):
    """It passes a third of what people fail: 86.7% where they pass 80%."""
    return labelling.good(n) or n % 15 == 0


@pytest.mark.parametrize(
    ("judge", "rule", "state"),
    [
        (overlooking, {"min": 0.8}, WITHHELD),
        (overlooking, {"min": 0.75}, "PASS"),
        (overlooking, {"max": 0.9}, "PASS"),
        (overlooking, {"max_failures": 90}, WITHHELD),
        (overlooking, {"max_failures": 120}, "PASS"),
        (lambda n: labelling.good(n) and n % 15 != 1, {"max": 0.78}, WITHHELD),
        (lambda n: labelling.good(n) and n % 15 != 1, {"min": 0.69}, "PASS"),
    ],
)
def test_a_judges_measured_bias_is_taken_off_where_it_flatters(project, judge, rule, state):
    labelling.run(project, judge, 600, rule={"id": "rate", "metric": "ok", **rule})
    labelling.label(project, "--sample", 600)
    labelling.validate(project)
    [decision] = project.call("gate", "--json").json["decisions"]
    assert decision["state"] == state
    assert (decision["reasons"] == ["judge_bias_could_change_outcome"]) == (state == WITHHELD)


def test_a_judge_that_overlooks_failures_does_not_shrink_a_regression(project):
    @evaluator(criterion="ok", judge=True)
    def judge(case):
        return case.output != "bad"

    def answers(wrong):
        return lambda n: "good" if not wrong(n) else "subtle" if n % 3 == 0 else "bad"

    def usual(n):
        return not labelling.good(n)

    # People would fail 10 points more of the candidate's answers, and the judge sees 6.7.
    result = evaluate_comparison(
        candidate_system=answers(lambda n: usual(n) or n % 10 == 1),
        baseline_system=answers(usual),
        dataset=rows(3000),
        evaluators=[judge],
        policy={"rules": [HOLD | {"margin": 0.095}], "require_validated_evaluators": False},
    )
    assert outcome(result)[0] == "PASS"
    project.policy(HOLD | {"margin": 0.095})
    labelling.label(project, result.baseline.run.id, "--sample", 600, "--seed", 1)
    labelling.validate(project)
    runs = result.candidate.run.id, result.baseline.run.id
    [decision] = project.call("compare", *runs, "--json", expect=3).json["gate"]["decisions"]
    assert decision["reasons"] == ["judge_bias_could_change_outcome"]
