import asyncio
import signal
import subprocess
import sys
import threading

import numpy
import pandas
import pytest

import oloproof
from harness import posix_only
from oloproof import ConfigError, aevaluate, assert_gate, evaluate, evaluate_comparison
from oloproof.evaluators import (
    Abstain,
    Contains,
    ExactMatch,
    Explained,
    NumericMatch,
    Regex,
    evaluator,
)

OK = ExactMatch(criterion="ok")
ROWS = [{"id": f"c{n}", "input": n, "expected": n, "metadata": {"a": n, "b": 0}} for n in range(4)]


def same(given):
    return given


def run(*evaluators, system=same, dataset=ROWS, **options):
    return evaluate(system=system, dataset=dataset, evaluators=evaluators, **options)


def verdicts(check, *pairs):
    """For each (output, expected): True, False, or the judgment's status."""
    rows = [
        {"id": at, "input": [output], "expected": wanted}
        for at, (output, wanted) in enumerate(pairs)
    ]
    judgments = [
        case.judgments["c"] for case in run(check, system=lambda x: x[0], dataset=rows).cases()
    ]
    return [j.outcome.passed if j.outcome else j.status for j in judgments]


def test_every_public_name_resolves():
    assert all(getattr(oloproof, name) for name in oloproof.__all__)


def test_any_iterable_goes_in_and_plain_records_come_out(project):
    result = run(OK, dataset=iter(ROWS), system=lambda n: numpy.int64(1 / n and n + (n == 2)))
    frame = pandas.DataFrame(result.records())
    assert frame["ok"].tolist() == [None, True, False, True]
    assert frame["status"].tolist() == ["ERROR", "OK", "OK", "OK"]
    assert pandas.DataFrame(result.metric_records())["n_missing"].tolist() == [1]


def test_models_that_dump_themselves_are_outputs(project):
    pydantic = pytest.importorskip("pydantic")
    answer = pydantic.create_model("Answer", label=(int, ...))
    result = run(ExactMatch(criterion="ok", field="label"), system=lambda n: answer(label=n))
    assert result.metrics[0].estimate == 1


def test_a_leak_in_a_nested_string_is_found_at_the_start_of_a_line(project):
    check = Regex(criterion="c", pattern=r"\b\d{3}-\d{4}", pass_if="no_match")
    assert verdicts(check, ({"notes": ["call\n555-0100"]}, 0), ({"notes": []}, 0)) == [False, True]


def test_contains_excludes_an_empty_reference(project):
    check = Contains(criterion="c", expected_field="text")
    found = verdicts(check, *(("abc", {"text": text}) for text in ("b", "B", "", None)))
    assert found == [True, False, "NOT_APPLICABLE", "NOT_APPLICABLE"]


def test_numbers_match_within_either_tolerance(project):
    check = NumericMatch(criterion="c", tolerance=0.1, relative_tolerance=0.01)
    pairs = (1.1, 1), (1.11, 1), (1009, "1000"), (" 2.0 ", 2), ("two", 2), (True, 1), (1, None)
    assert verdicts(check, *pairs) == [True, False, True, True, False, False, "NOT_APPLICABLE"]


def test_a_custom_evaluator_may_abstain_explain_raise_or_give_no_number(project):
    @evaluator(criterion="c", value_type="score", score_range=(0, 1))
    def odd(case):
        return [Abstain("too short"), Explained(numpy.float32(0.5), "half"), float("nan")][
            case.output
        ]

    result = run(odd)
    [metric] = result.metrics
    assert (metric.estimate, metric.n_observed, metric.n_missing) == (0.5, 1, 2)
    assert metric.exclusions[0].reason == "abstained"
    assert [case.judgments["c"].explanation for case in result.cases()] == [
        "too short",
        "half",
        None,
        None,
    ]


def test_errors_in_an_evaluator_stay_in_the_denominator(project):
    check = evaluator(criterion="ok")(lambda case: case.output == 0 or 1 / 0)
    result = run(check, policy={"rules": [{"id": "r", "metric": "ok", "min": 0.7}]})
    assert (result.metrics[0].n_observed, result.metrics[0].n_missing, result.gate.exit_code) == (
        1,
        3,
        3,
    )


def test_one_evaluator_cannot_change_what_the_next_one_sees(project):
    spoiler = evaluator(criterion="first")(lambda case: case.output.clear() is None)
    reader = evaluator(criterion="second")(lambda case: case.output == [case.expected])
    assert run(spoiler, reader, system=lambda n: [n]).metrics[1].estimate == 1


@pytest.mark.parametrize(
    "read",
    [
        lambda case: case.expected,
        lambda case: case.scenario.input,
        lambda case: case.scenario.id,
        lambda case: case.scenario.metadata.get("b"),
        lambda case: case.execution.latency_ms,
    ],
)
def test_a_cacheable_evaluator_may_read_only_what_it_declares(project, read):
    @evaluator(criterion="c", reads=("output", "metadata.a"), cacheable=True)
    def swallowing(case):
        try:
            read(case)
        except ConfigError:
            return case.output == case.scenario.metadata["a"]

    with pytest.raises(ConfigError, match="which it does not declare"):
        run(swallowing)
    assert project.inspect()["status"] == "RUN_ERROR"


def test_yaml_takes_from_the_decorators_what_it_does_not_say(project):
    app = """
        import time
        from oloproof import current_case, system
        from oloproof.evaluators import evaluator

        @system(name="inner", version="1", timeout_s=0.3, records=["retrieval/v1"], config={"k": 1})
        def answer(n):
            current_case().retrieval({"depth": 5, "candidates": []})
            time.sleep(60 * (n == 0))

        @evaluator(criterion="empty", reads=["artifacts.retrieval"], judge=True)
        def empty(case):
            return not case.artifacts("retrieval")[0]["candidates"]
    """
    checks = [{"type": "python", "callable": "app:empty", "criterion": "ok"}]
    done = project.set_up(app, evaluators=checks).cli("run", expect=3)
    assert "29 / 29 observed · 1 missing" in done.out
    assert "evaluator_not_validated" in done.out
    assert (project.inspect()["system"], project.inspect()["system_version"]) == ("bot", "1")


def test_async_code_runs_on_the_callers_loop_and_blocking_works_inside_one(project):
    async def main():
        loop = asyncio.get_running_loop()

        async def here(n):
            return n if asyncio.get_running_loop() is loop else -1

        awaited = await aevaluate(system=here, dataset=ROWS, evaluators=[OK])
        return awaited.metrics[0].estimate, run(OK, system=here).metrics[0].estimate

    assert asyncio.run(main()) == (1, 0)


def test_a_cancelled_task_seals_its_run(project):
    async def main():
        reached = asyncio.Event()

        async def hangs(n):
            if n == 3:
                reached.set()
                await asyncio.sleep(600)
            return n

        options = {"dataset": ROWS, "evaluators": [OK], "concurrency": {"system": 1}}
        task = asyncio.create_task(aevaluate(system=hangs, **options))
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert (project.inspect()["status"], project.metric()["n_observed"]) == ("CANCELLED", 3)


@posix_only
def test_ctrl_c_seals_the_run_and_then_interrupts_the_program(project):
    main = threading.main_thread().ident

    def interrupting(n):
        signal.pthread_kill(main, signal.SIGINT)
        threading.Event().wait(0.2)
        return n

    with pytest.raises(KeyboardInterrupt):
        run(OK, system=interrupting, concurrency={"system": 1})
    assert project.inspect()["status"] == "CANCELLED"


def test_a_comparison_does_not_assert_past_a_candidate_under_its_floor(project):
    rules = [
        {"id": "floor", "metric": "ok", "min": 0.9},
        {"id": "hold", "metric": "ok", "kind": "non_inferiority", "margin": 0.5},
    ]
    rows = [{"id": n, "input": n, "expected": -1} for n in range(30)]
    result = evaluate_comparison(
        candidate_system=same,
        baseline_system=same,
        dataset=rows,
        evaluators=[OK],
        policy={"rules": rules},
    )
    assert [d.state for d in result.gate.decisions] == ["FAIL", "PASS"]
    assert result.gate.exit_code == 1
    with pytest.raises(AssertionError, match="upper_bound_below_minimum"):
        assert_gate(result)


def test_assert_gate_fails_with_the_decision_table_under_xdist(project):
    project.write(
        "test_release.py",
        """
        import pytest
        from oloproof import assert_gate, evaluate
        from oloproof.evaluators import ExactMatch

        @pytest.mark.parametrize("shift", [0, 0, 0, 1])
        def test_release(shift):
            assert_gate(evaluate(
                system=lambda n: n + shift,
                dataset=[{"id": n, "input": n, "expected": n} for n in range(300)],
                evaluators=[ExactMatch(criterion="ok")],
                policy={"rules": [{"id": "floor", "metric": "ok", "min": 0.9}]},
            ))
    """,
    )
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2"]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    assert "1 failed, 3 passed" in shown
    assert "│ floor │ ok     │ FAIL  │ upper_bound_below_minimum │" in shown
    assert "Verified 4 run(s)" in project.call("verify", expect=0).out


def test_two_systems_share_one_budget(project):
    calls = []
    result = evaluate_comparison(
        candidate_system=lambda n: calls.append(n) or n,
        baseline_system=lambda n: calls.append(-n) or n,
        dataset=[{"id": n, "input": n, "expected": n} for n in range(60)],
        evaluators=[OK],
        policy={"rules": [{"id": "hold", "metric": "ok", "kind": "superiority"}]},
        budget={"model_calls": 70},
    )
    assert (len(calls), result.gate.exit_code) == (70, 5)
