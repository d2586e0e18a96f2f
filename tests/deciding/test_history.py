"""A gate allows for the other chances that a system has had to pass."""

from harness import Project
from oloproof import evaluate, evaluate_comparison
from oloproof.engine import session
from oloproof.evaluators import ExactMatch
from oloproof_events.history import History
from oloproof_projections.stats.rates import pass_rate

UNDECIDED = "INSUFFICIENT_EVIDENCE"
FLOOR = {"id": "floor", "metric": "ok", "min": 0.8}


def nine_in_ten(n):
    return n + (n % 10 == 0)


def run(cases, rules=(FLOOR,), system=nine_in_ten, first=0, **settings):
    dataset = [{"id": f"c{n}", "input": n, "expected": n} for n in range(first, first + cases)]
    evaluators = [ExactMatch(criterion="ok")]
    policy = {"rules": list(rules), **settings}
    return evaluate(system=system, dataset=dataset, evaluators=evaluators, policy=policy)


def test_one_of_six_variants_is_gated_at_a_sixth_of_the_error(project, monkeypatch):
    assert run(100).decisions[0].state == "PASS"
    monkeypatch.setattr(session, "current_history", lambda *_: History(variants=6))
    chosen = run(100)
    assert chosen.decisions[0].state == "INSUFFICIENT_EVIDENCE"
    assert chosen.metrics[0].interval.lower == pass_rate(90, 10, 0, confidence=1 - 0.05 / 6).lower
    project.call("verify", expect=0)
    project.call("gate", "--policy", project.policy(FLOOR), expect=3)


EXACT, BETTING = "clopper_pearson_missing_bounded@1", "bounded_mean_betting_mixture@1"
CLOSE = [FLOOR | {"min": 0.88}]


def method(result):
    return result.metrics[0].method


def test_the_third_undecided_size_gets_the_interval_that_holds_at_any_look(project, tmp_path):
    sizes = 30, 30, 60, 60, 90, 120
    assert [method(run(size, CLOSE)) for size in sizes] == [EXACT] * 4 + [BETTING] * 2
    assert "undecided for this system at 30, 60, 90 cases" in project.call("inspect").out
    project.call("export", "--output", tmp_path / "run.ndjson", expect=0)
    elsewhere = Project(tmp_path / "elsewhere")
    elsewhere.call("verify", tmp_path / "run.ndjson", expect=0)


def test_sizes_that_were_decided_are_not_counted(project):
    assert {method(run(size, [FLOOR | {"min": 0.5}])) for size in (30, 60, 90)} == {EXACT}


def test_new_cases_start_afresh(project):
    run(30, CLOSE), run(60, CLOSE)
    assert method(run(90, CLOSE, first=1000)) == EXACT


def test_a_changed_system_starts_afresh_unless_its_results_are_the_same(project):
    def grown(app, cases):
        project.set_up(app, rows=cases, rules=CLOSE).cli("run")
        return project.metric()["method"]

    app = "def answer(n): return n + (n % 10 == 0)"
    assert [grown(app, 30), grown(app, 60), grown(app + " # note", 90)] == [EXACT, EXACT, BETTING]
    assert grown(app.replace("10", "11"), 120) == EXACT


def test_plan_sizes_for_the_method_that_the_next_size_will_get(project):
    def planned():
        return project.call("plan", "latest", "--json", expect=0).json["rules"][0]

    run(30)
    first = planned()
    run(40)
    second = planned()
    assert second["total_cases"] > 1.4 * first["total_cases"]
    assert "2 undecided sizes" in second["assumes"]
    assert run(second["total_cases"]).decisions[0].state == "PASS"


def test_undecided_comparisons_are_looks_too(project):
    def compared(cases):
        rule = {"id": "r", "metric": "ok", "kind": "non_inferiority", "margin": 0.01}
        return evaluate_comparison(
            candidate_system=nine_in_ten,
            baseline_system=lambda n: n + (n % 10 == 1),
            dataset=[{"id": f"c{n}", "input": n, "expected": n} for n in range(cases)],
            evaluators=[ExactMatch(criterion="ok")],
            policy={"rules": [rule], "difference_method": "exact_paired_score@1"},
        )

    methods = [compared(size).comparison.differences[0].method for size in (20, 40, 60)]
    assert methods == ["exact_paired_score@1"] * 2 + ["bounded_paired_difference@1"]


def test_a_wider_interval_never_releases_what_a_fail_would_block(project):
    rules, lenient = [FLOOR | {"min": 0.955}], {"block_on": ["FAIL"], "warn_on": [UNDECIDED]}
    states = [run(size, rules, **lenient).decisions[0].state for size in (20, 40, 100)]
    assert states == [UNDECIDED, UNDECIDED, "FAIL"]
    assert project.metric()["interval"]["upper"] > 0.955
    project.call("verify", expect=0)
