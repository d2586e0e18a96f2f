import pytest

CALLS = "from pathlib import Path\ndef answer(n):\n    Path('called').touch()\n    return n"
CONFIG = """
project: p
dataset: cases.jsonl
system:
  name: bot
  callable: app:answer
evaluators:
  - type: exact_match
    criterion: ok
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("criterion:", "critrion:", "oloproof.yaml:8: "),
        ("exact_match", "exact_mach", "Did you mean 'exact_match'?"),
        ("app:answer", "app:anser", "oloproof.yaml:5: app has no 'anser'. Did you mean 'answer'?"),
        ("app:answer", "ap:answer", "ModuleNotFoundError"),
        ("app:answer", "app:answer\n  code_paths: [nothing/*]", "oloproof.yaml:6: 'nothing/*'"),
        ("exact_match", "json_schema\n    schema: {$ref: 'http://127.0.0.1:9/s'}", "`$ref`"),
        ("project: p", "project: p\nmetrics: [{id: c, type: cost_per_accepted}]", "not supported"),
    ],
)
def test_a_mistake_in_the_project_is_placed_before_any_call(project, old, new, message):
    project.set_up(CALLS)
    project.write("oloproof.yaml", CONFIG.replace(old, new))
    assert message in project.cli("run", expect=2).err
    assert not (project.path / "called").exists()
    assert project.call("runs", "--json").json == []


def test_a_mistake_in_the_policy_is_placed(project):
    project.set_up().cli("run", expect=0)
    for rule, message in [
        ("metric: okk\n    min: 0.5", "3: rule 'r' names the metric 'okk'"),
        ("metric: okk\n    min: 0.5", "The metrics are: ok."),
        (
            "metric: ok\n    min: 80",
            "4: min is 80, but ok is a rate from 0 to 1. Did you mean 0.8?",
        ),
        ("metric: ok\n    min: 0.5\n    min: 0", "lines 4 and 5"),
        ("metric: ok\n    min: no", "release.yaml:4: "),
        ("metric: ok\n    min: 0.5\n    max: 0.9", "exactly one of"),
        ("metric: ok\n    kind: superiority", "has no run rule"),
        ("metric: ok\n    min: 0.5\nwarn_on: [FAIL]", "in both warn_on and block_on"),
    ]:
        project.write("release.yaml", f"rules:\n  - id: r\n    {rule}")
        assert message in project.call("gate", expect=2).err


def test_a_policy_saved_as_yml_still_decides(project):
    project.set_up("def answer(n): return -1")
    (project.path / "release.yaml").rename(project.path / "Release.YML")
    project.cli("run", expect=1)


def test_with_no_rule_nothing_is_decided_and_it_says_so(project):
    done = project.set_up(rules=[]).cli("run", expect=0)
    assert "Nothing was decided" in done.out
    assert "Gate" not in done.out
    project.call("gate", expect=2)
    project.policy({"metric": "ok", "kind": "superiority"}, file="pairs.yaml")
    project.cli("run", "--policy", "pairs.yaml", expect=2)


@pytest.mark.parametrize("line", ["import sys; sys.exit(0)", "import os; os._exit(0)", "1 / 0"])
def test_an_app_that_ends_while_it_is_imported_is_a_mistake(project, line):
    assert "failed at app.py:1" in project.set_up(line).cli("run", expect=2).err


def test_a_field_spelt_another_way_than_in_every_row_is_refused(project):
    rows = [{"id": "a", "input": 1, "expected": {"label": 1}}]
    project.set_up(
        rows=rows, evaluators=[{"type": "exact_match", "criterion": "ok", "field": "Label"}]
    )
    assert "'label', but an evaluator reads expected.Label" in project.cli("run", expect=2).err
