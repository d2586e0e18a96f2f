import pytest

from oloproof import ConfigError, current_case, evaluate, system
from oloproof.evaluators import (
    AgentConstraintsSatisfied,
    AgentForbiddenTools,
    AgentMaxHandoffs,
    AgentMaxSteps,
    AgentNoToolLoop,
    AgentNoUndeclaredTool,
    AgentRoute,
    AgentToolArguments,
    AgentToolCalled,
    AgentToolPermissions,
    AgentToolSequence,
)

CUT = "..."


@system(records=["agent_trajectory/v1"])
def acting(script):
    """Each call is `tool`, `agent:tool` or `[tool, arguments]`. `CUT` truncates."""
    steps = []
    for call in (call for call in script if call != CUT):
        name, arguments = (call, None) if isinstance(call, str) else call
        agent, _, tool = name.rpartition(":")
        step = {"kind": "tool_call", "tool_name": tool, "arguments": arguments}
        steps.append({"index": len(steps) + 1, "agent": agent or None, **step})
    current_case().agent_trajectory({"steps": steps, "truncated": CUT in script})


def judged(check, expected, scripts):
    rows = [{"id": at, "input": script, "expected": expected} for at, script in enumerate(scripts)]
    return evaluate(system=acting, dataset=rows, evaluators=[check])


FIVE, SIX = ["pay", {"sum": 5}], ["pay", {"sum": 6}]
NOTED = ["pay", {"sum": 5, "note": ["x"]}]
TABLE = [
    # the check, the row's expected, then scripts that pass, fail, and are missing
    (AgentMaxSteps(2), None, [[], ["a", "b"]], [["a", "b", "c", CUT]], [["a", "b", CUT]]),
    (AgentToolCalled("a", min_calls=2), None, [["a", "b", "a", CUT]], [["a"]], [["a", CUT]]),
    (AgentNoToolLoop(), None, [list("abab"), [FIVE, FIVE, SIX]], [list("aaa")], [["a", CUT]]),
    (
        AgentToolSequence(),
        {"tools": ["a", "b"]},
        [["a", "b"]],
        [["a"], ["b", CUT], ["a", "b", "b"]],
        [["a", "b", CUT]],
    ),
    (
        AgentToolSequence(ordered=False),
        {"tools": ["a", "b"]},
        [["b", "a"]],
        [["b"], ["a", "a", CUT]],
        [["b", CUT]],
    ),
    (AgentNoUndeclaredTool(), {"tools": []}, [[]], [["a", CUT]], [[CUT]]),
    (
        AgentForbiddenTools(["drop"]),
        {"forbidden_tools": ["pay"]},
        [[], ["a"]],
        [["a", "drop", CUT], ["pay"]],
        [["a", CUT]],
    ),
    (
        AgentToolArguments(),
        {"arguments": {"pay": {"sum": 5}}},
        [[FIVE], ["a", NOTED], [["pay", '{"sum": 5}']]],
        [[], [SIX, CUT], [FIVE, SIX], ["pay"], [["pay", '{"sum": 5']]],
        [[FIVE, CUT], [CUT]],
    ),
    (
        AgentToolArguments(exact=True),
        {"arguments": {"pay": [{"sum": 5}, {"sum": 6}]}},
        [[SIX, FIVE]],
        [[FIVE], [NOTED, SIX]],
        [],
    ),
    (AgentToolArguments(), {"arguments": {"pay": {"note": ["x"]}}}, [[NOTED]], [[FIVE]], []),
    (
        AgentRoute(),
        {"route": ["x", "y"]},
        [["x:a", "x:b", "y:a"]],
        [[], ["x:a"], ["y:a", CUT]],
        [["x:a", CUT], ["a"]],
    ),
    (AgentToolPermissions({"x": ["a"]}), None, [["x:a"], []], [["x:b"], ["y:a", CUT]], [["a"]]),
    (AgentMaxHandoffs(0), None, [[], ["x:a", "x:b"]], [["x:a", "y:a", CUT]], [["x:a", CUT]]),
]


@pytest.mark.parametrize("entry", TABLE, ids=lambda entry: type(entry[0]).__name__)
def test_truncated_or_whole_trajectories_pass_fail_or_go_missing(project, entry):
    check, expected, passing, failing, missing = entry
    result = judged(check, expected, passing + failing + missing)
    verdicts = [record[result.metrics[0].metric] for record in result.records()]
    assert verdicts == [True] * len(passing) + [False] * len(failing) + [None] * len(missing)
    assert result.metrics[0].n_missing == len(missing)
    project.call("verify", expect=0)


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (AgentForbiddenTools(), "no_declared_tools"),
        (AgentToolArguments(), "no_expected"),
        (AgentConstraintsSatisfied(["budget"]), "missing_agent_constraints"),
    ],
)
def test_a_check_with_nothing_to_check_never_passes(project, check, reason):
    [metric] = judged(check, {}, [["a"]]).metrics
    assert [(item.reason, item.count) for item in metric.exclusions] == [(reason, 1)]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (AgentToolSequence(), {"tools": None}),
        (AgentToolSequence(), {"tools": "a"}),
        (AgentRoute(), {"route": ["x", "x"]}),
        (AgentToolArguments(), {"arguments": {"pay": 5}}),
        (AgentForbiddenTools(), {"forbidden_tools": "pay"}),
    ],
)
def test_a_malformed_expectation_is_refused(project, check, expected):
    with pytest.raises(ConfigError, match=f"expected.{next(iter(expected))}"):
        judged(check, expected, [["a"]])


@pytest.mark.parametrize(
    "check",
    [AgentForbiddenTools("drop"), AgentToolPermissions({"x": "ab"}), AgentToolPermissions({})],
)
def test_a_name_where_a_list_belongs_is_not_read_letter_by_letter(project, check):
    with pytest.raises(ConfigError):
        judged(check, None, [["x:drop"]])


def test_explanations_do_not_carry_tool_names_out(project):
    result = judged(AgentNoUndeclaredTool(), {"tools": []}, [["secret_tool"]])
    text = result.to_bundle("run.jsonl", include=["judge_rationales"]).read_text("utf-8")
    assert "step 1 calls" in text and "secret_tool" not in text
