"""A project's named baseline, the list of runs, and the gates in pytest's summary."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import oloproof
from oloproof.evaluators import ExactMatch

APP = "def answer(n, *, misses=0):\n    return n if n >= misses else -1"
RULES = [
    {"metric": "ok", "min": 0.5},
    {"metric": "ok", "kind": "non_inferiority", "margin": 0.1},
]
ROWS = [{"id": f"c{n}", "input": n, "expected": n} for n in range(100)]


def test_with_a_baseline_every_command_decides_the_comparison_rules(project):
    project.set_up(APP, 100, RULES)
    assert "baseline set" in project.cli("run", "--name", "first", expect=0).out
    assert "no baseline" in project.call("compare", expect=2).err
    project.call("baseline", "set", expect=0)
    assert project.call("baseline", "show", "--json").json["name"] == "first"
    project.call("gate", expect=0)
    project.edit("app.py", "misses=0", "misses=30")
    result = json.loads(
        project.cli("run", "--json", "--junit", "j.xml", expect=1).out.splitlines()[-1]
    )
    assert [d["state"] for d in result["verdict"]["decisions"]] == ["PASS", "FAIL"]
    assert "rule1" in (project.path / "j.xml").read_text()
    assert project.cli("run", expect=1).out.count("Gate:") == 1
    project.call("compare", expect=1)
    project.call("gate", expect=1)
    assert project.call("runs", "--json").json[0]["release_action"] == "BLOCK"
    assert project.call("replay", "latest", "--json").json["verdict"]["exit_code"] == 0
    project.call("verify", expect=0)
    project.call("baseline", "clear", expect=0)
    project.call("gate", expect=0)


def test_the_baseline_is_judged_again_and_a_changed_suite_decides_nothing(project):
    project.set_up(APP, 100, RULES).cli("run", expect=0)
    project.call("baseline", "set", expect=0)
    project.edit("oloproof.yaml", "criterion: ok", "criterion: ok\n  normalize: [case]")
    assert "judged again" in project.cli("run", expect=0).out
    project.write("cases.jsonl", ROWS[:90])
    refused = project.cli("run", expect=2)
    assert "--shared-cases" in refused.err and "ALLOW" not in refused.out
    project.cli("run", "--shared-cases", expect=0)


def test_an_unfinished_run_is_not_allowed_without_its_comparison_rules(project):
    project.set_up(APP, 100, RULES).cli("run", expect=0)
    project.call("baseline", "set", expect=0)
    project.policy(*RULES, block_on_partial_run=False)
    project.edit("oloproof.yaml", "project:", "budget: {model_calls: 95}\nproject:")
    project.cli("run", "--set", "misses=25", expect=5)
    assert "did not run every case" in project.call("baseline", "set", expect=2).err
    project.cli("resume", expect=1)


def test_the_sdk_has_a_baseline_and_lists_runs(project):
    def system(n, *, misses):
        return n if n >= misses else -1

    def run(misses, **options):
        policy = {"rules": [{"id": f"r{n}", **rule} for n, rule in enumerate(RULES)]}
        evaluators = [ExactMatch(criterion="ok")]
        return oloproof.evaluate(
            system=system,
            params={"misses": misses},
            dataset=ROWS,
            evaluators=evaluators,
            policy=policy,
            **options,
        )

    assert oloproof.get_baseline() is None
    oloproof.set_baseline(first := run(0, name="first"))
    assert oloproof.get_baseline().run_id == first.run.id
    worse = run(30)
    assert worse.comparison.differences[0].estimate == pytest.approx(-0.3)
    with pytest.raises(AssertionError, match="blocked"):
        oloproof.assert_gate(worse)
    assert run(30, baseline=False).gate.exit_code == 0
    [blocked] = oloproof.list_runs(gate="BLOCK")
    assert blocked.run_id in project.call("runs", "--gate", "block", "--json", expect=0).out
    assert "SIGNED_OFF" in project.call("runs", "--gate", "SIGNED_OFF", expect=2).err
    with pytest.raises(oloproof.ConfigError, match="one of ALLOW, WARN, BLOCK,"):
        oloproof.list_runs(gate="SIGNED_OFF")
    assert (blocked.params, blocked.headline.estimate) == ({"misses": 30}, 0.7)
    assert len(project.call("runs", "--param", "misses=30", "--json").json) == 2
    table = project.call("runs", "--name", "first").out
    assert (
        all(cell in table for cell in ("misses=0", "ok 100.0%", "baseline")) and "=30" not in table
    )

    code = (
        "import sys; from oloproof.cli.app import execute; execute(['runs']); print(*sys.modules)"
    )
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    project.call("erase", worse.run.id, "--category", "system_config", "--yes", expect=0)
    assert oloproof.list_runs(gate="BLOCK")[0].params == {}


def test_pytest_shows_each_gate_and_adds_its_rules_to_junit(project):
    project.write(
        "test_bot.py",
        """
        import sys

        def test_nothing_heavy_is_loaded():
            assert "msgspec" not in sys.modules

        def test_bot():
            import oloproof
            oloproof.assert_gate(oloproof.evaluate(
                system=lambda n: n,
                dataset=[{"id": f"c{n}", "input": n, "expected": n} for n in range(30)],
                evaluators=[{"type": "exact_match", "criterion": "ok"}],
                policy={"rules": [{"id": "floor", "metric": "ok", "min": 0.7}]},
            ))
        """,
    )
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    arguments = "-m", "pytest", "-p", "oloproof.pytest_plugin", "--junitxml", "j.xml"
    with project.start(*arguments, program=sys.executable) as process:
        summary = process.communicate(timeout=120)[0]
    assert process.returncode == 0, summary
    assert "Oloproof gates" in summary and "floor  PASS: ok 100.0%" in summary
    names = [one.get("name") for one in ElementTree.parse("j.xml").iter("property")]
    assert names == ["oloproof.gate", "oloproof.rule.floor"]
