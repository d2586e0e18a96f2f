"""Values compare exactly and by kind, only values are searched, and no row is lost to a typo."""

from pathlib import Path

import numpy as np
import pytest

from oloproof import ConfigError, current_case, evaluate, system
from oloproof.config.plan import Plan
from oloproof.config.project import SuiteSettings
from oloproof.evaluators import (
    AgentForbiddenTools,
    AgentNoToolLoop,
    AgentRoute,
    AgentToolArguments,
    AgentToolSequence,
    Contains,
    ExactMatch,
    HitRate,
    JsonSchema,
    NumericMatch,
    PredictiveCorrect,
    PredictivePrecision,
    PredictiveRecall,
    Regex,
    evaluator,
)
from oloproof_events.case import Case

BIG = 2**53
LABEL = {"criterion": "ok", "field": None, "expected_field": None}


def verdicts(check, pairs, answer=lambda output: output):
    rows = [
        {"id": str(n), "input": [n, output], "expected": expected}
        for n, (output, expected) in enumerate(pairs)
    ]
    echo = system(records=["agent_trajectory/v1"])(lambda given: answer(given[1]))
    cases = evaluate(system=echo, dataset=rows, evaluators=[check], cache=False).cases()
    return [next(iter(case.judgments.values())).outcome.passed for case in cases]


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        (
            ExactMatch(criterion="ok"),
            [(12.0, 12), ({"a": [True, 2.0]}, {"a": [True, 2]}), (10**30, 10**30)],
            [(True, 1), (0, False), ({"a": [True]}, {"a": [1]}), (BIG + 1, float(BIG))],
        ),
        (
            NumericMatch(criterion="ok"),
            [("12.0", 12), (f" {BIG + 1}.0 ", BIG + 1), (0.1, "0.1")],
            [(True, 1), (BIG + 1, BIG), (str(10**70 + 1), 10**70)],
        ),
        (
            NumericMatch(criterion="ok", tolerance=0.1),
            [(1.1, 1), (0.1 + 0.2, 0.2)],
            [(BIG + 1, BIG), (1.11, 1)],
        ),
        (
            Contains(criterion="ok"),
            [({"a": [{"b": "a refund"}]}, "refund"), ("It is 12.", 12.0), ("12.00", 12.0)],
            [({"refund": False}, "refund"), (["a", "b"], ","), ("120", 12.0), ("12.5", 12.0)],
        ),
        (Regex(criterion="ok", pattern="^yes"), [({"a": "yes"}, 0)], [({"yes": "no"}, 0)]),
        (
            Regex(criterion="ok", pattern="^a@|b@", pass_if="no_match"),
            [({"to": "c@x"}, 0)],
            [({"to": "a@x"}, 0), ({"b@x": 1}, 0)],
        ),
        (
            JsonSchema(
                criterion="ok",
                schema={"required": ["a"], "properties": {"a": {"items": {"required": ["b"]}}}},
            ),
            [({"a": [{"b": 1}]}, 0)],
            [("Sorry, I cannot help", 0), (None, 0), ({"a": "none"}, 0), ({"a": ["x"]}, 0)],
        ),
        (
            JsonSchema(
                criterion="ok", schema={"type": ["object", "null"], "anyOf": [{"required": ["a"]}]}
            ),
            [(None, 0), ({"a": 1}, 0)],
            [({}, 0)],
        ),
        (
            JsonSchema(criterion="ok", schema={"enum": [1, BIG, 10**30]}),
            [(1.0, 0), (10**30, 0)],
            [(True, 0), (BIG + 1, 0), (10**30 + 1, 0)],
        ),
        (PredictiveCorrect(**LABEL, positive=1), [(1.0, 1), (True, True)], [(True, 1), (0, False)]),
        (PredictiveCorrect(**LABEL), [(True, 1), (0, False)], [("true", True), ([True], [1])]),
        (PredictiveRecall(**LABEL, positive=1), [(1, 1)], [(True, 1), (0, 1)]),
        (PredictivePrecision(**LABEL, positive=1), [(1, 1)], [(True, 1), (1, 0)]),
    ],
    ids=lambda value: getattr(value, "type_name", ""),
)
def test_values_compare_exactly(project, check, passing, failing):
    assert verdicts(check, passing + failing) == [True] * len(passing) + [False] * len(failing)


def book(calls):
    steps = [
        {"index": n, "kind": "tool_call", "tool_name": "book", "arguments": {"seats": seats}}
        for n, seats in enumerate(calls, 1)
    ]
    current_case().agent_trajectory({"steps": steps})


@pytest.mark.parametrize("exact", [False, True])
def test_tool_arguments_compare_exactly(project, exact):
    wanted = {"arguments": {"book": {"seats": 1}}}
    pairs = [([1.0], wanted), ([True], wanted)]
    assert verdicts(AgentToolArguments(exact=exact), pairs, book) == [True, False]


def test_calls_with_true_and_with_1_are_no_loop(project):
    assert verdicts(AgentNoToolLoop(), [([1, True, 1], 0), ([1, 1.0, 1], 0)], book) == [True, False]


def check_row(expected, *evaluators):
    plan = Plan(SuiteSettings(evaluators=evaluators), Path())
    return plan.check_row(Case(id="a", input=0, expected=expected))


def field(path):
    return ExactMatch(criterion=path, field=path)


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        *[(field("label"), {key: 1}) for key in ("Label", "label ", "lable", "labels", "labl")],
        (field("due_date"), {"dueDate": 1}),
        (field("a.name"), {"a": {"Name": 1}}),
        (field("a.name"), {"A": {"name": 1}}),
        (field("a.name"), {"a.name": 1}),
        (Contains(criterion="ok", expected_field="answer"), {"anwser": "a"}),
        (PredictiveRecall(criterion="ok"), {"LABEL": True}),
        (HitRate(), {"relevent": []}),
        (AgentToolSequence(), {"tool": []}),
        (AgentForbiddenTools(["rm"]), {"forbidden-tools": []}),
        (AgentToolArguments(), {"argument": {}}),
        (AgentRoute(), {"Route": []}),
    ],
)
def test_a_misspelt_key_is_refused(check, expected):
    with pytest.raises(ConfigError, match="Correct the spelling"):
        check_row(expected, check)


def test_a_key_that_is_plainly_another_is_not():
    assert check_row({"label": 1, "Label": 2}, field("label")) is None
    assert check_row({"answer_es": 1, "level": 2}, field("answer_en"), field("label")) is None
    assert check_row({"score2": 1}, field("score1")) is None
    assert check_row({"county": 1}, field("country"), field("county")) is None


def test_one_misspelt_row_stops_the_run_and_is_named(project):
    rows = [
        {"id": n, "input": n, "expected": {"Label" if n == 7 else "label": n}} for n in range(9)
    ]
    entry = {"type": "exact_match", "criterion": "ok", "field": "label"}
    said = project.set_up(rows=rows, evaluators=[entry]).cli("run", expect=2).err
    assert "cases.jsonl:8: `expected` has the key 'Label'" in said


def test_a_score_may_pass_its_range_by_rounding_and_no_further(project):
    def scored(value):
        check = evaluator(criterion="cosine", value_type="score", score_range=(0, 1))
        rows = [{"id": "seventh", "input": 0}]
        return evaluate(system=lambda n: n, dataset=rows, evaluators=[check(lambda case: value)])

    assert scored(np.float32(1.0000001)).metrics[0].estimate == 1
    assert scored(-1e-8).metrics[0].estimate == 0
    with pytest.raises(ConfigError, match=r"returned 1\.01 for the case 'seventh'"):
        scored(1.01)


def test_a_misspelt_positive_class_is_refused(project):
    with pytest.raises(ConfigError, match='labels are like "spam"'):
        verdicts(PredictivePrecision(**LABEL, positive="Spam"), [("spam", "spam"), ("ham", "ham")])
