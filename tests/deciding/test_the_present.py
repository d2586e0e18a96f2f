"""`latest` speaks of this project as it is now, and a comparison is of two systems judged alike."""

import json

import pytest

from harness import Project, loopback
from oloproof import evaluate

HOLD = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
FLOOR = {"metric": "ok", "min": 0.7}
APP = "import os\ndef answer(n): return n + int(os.environ.get('DRIFT', 0))"
CHECKS = """
    from limits import near
    from oloproof.evaluators import evaluator

    @evaluator(criterion="ok", judge={judge})
    def ok(case):
        return near(case.output, case.expected)
"""


def test_compare_holds_the_candidate_to_its_floor(project):
    project.set_up("def answer(n): return -1", rules=[FLOOR, HOLD]).cli("run", expect=1)
    project.write("app.py", "def answer(n): return -22")
    project.cli("run", expect=1)
    gate = project.call("compare", "latest", "latest~1", "--json", expect=1).json["gate"]
    assert [decision["state"] for decision in gate["decisions"]] == ["FAIL", "PASS"]
    project.call("report", "latest", "latest~1", "--html", "report.html", expect=0)
    assert "Do not release" in (project.path / "report.html").read_text()
    project.policy(FLOOR)
    project.call("compare", "latest", "latest~1", "--policy", "release.yaml", expect=1)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("app.py", "return n", "return -n", "app.py"),
        ("cases.jsonl", '"expected": 3}', '"expected": -3}', "the dataset"),
        ("oloproof.yaml", "exact_match", "numeric_match", "the evaluators"),
        ("oloproof.yaml", "name: bot", "name: bot\n  version: '2'", "`system`"),
        ("oloproof.yaml", "project: test", "project: test\nreplicates: 2", "`replicates`"),
        ("oloproof.yaml", "project: test", "project: other", "`project`"),
        ("oloproof.yaml", "project: test", "project: [", "cannot be read"),
    ],
)
def test_gating_latest_blocks_once_the_project_has_changed(project, file, old, new, named):
    project.set_up(APP).cli("run", expect=0)
    run = project.inspect()["run_id"]
    project.edit(file, old, new)
    stale = project.call("gate", "--json", expect=3).json
    assert stale["reasons"] == ["stale_run"]
    assert named in stale["changed_since_run"][0]
    assert "STALE" in project.call("gate", run, expect=0).out
    assert "STALE" in project.call("gate", run, "--summary", "markdown", expect=0).out
    project.edit(file, new, old)
    assert "STALE" not in project.call("gate", expect=0).out


def test_what_changes_no_result_leaves_a_run_fresh(project):
    project.set_up(APP).cli("run", expect=0)
    lines = (project.path / "cases.jsonl").read_text().splitlines()
    project.write("cases.jsonl", "\n".join(reversed(lines)))
    project.edit("oloproof.yaml", "project: test", "project: test\nconcurrency: {system: 2}")
    project.write("NOTES.md", "ideas")
    assert "STALE" not in project.call("gate", expect=0).out
    project.env["DRIFT"] = "1"
    assert "the variable DRIFT" in project.call("gate", expect=3).out


def test_latest_is_of_this_project_in_a_shared_store(project, tmp_path):
    other = Project(tmp_path / "other").set_up(project="other")
    project.env = other.env = {"OLOPROOF_HOME": str(tmp_path / "store")}
    project.set_up("def answer(n): return -1").cli("run", expect=1)
    other.cli("run", expect=0)
    project.call("gate", expect=1)
    assert project.inspect()["project"] == "test"
    assert "and 1 of other projects" in project.call("gate", "latest~1", expect=2).err


def test_a_tests_own_run_does_not_stand_in_for_the_projects(project):
    def of_test(system):
        checks = [{"type": "exact_match", "criterion": "ok"}]
        return evaluate(system=system, dataset="cases.jsonl", evaluators=checks).run.id

    project.set_up("def answer(n): return -1")
    of_test(lambda n: n)
    assert "There is no latest" in project.call("gate", expect=2).err
    project.cli("run", expect=1)
    good = of_test(lambda n: n)
    assert f"{good}, was made by the SDK" in project.call("gate", expect=1).err
    project.call("gate", good, expect=0)
    assert project.inspect()["run_id"] == good
    assert "2 that the SDK" in project.call("gate", "latest~1", expect=2).err
    project.set_up().cli("run", expect=0)
    of_test(lambda n: -1)
    project.call("gate", expect=0)


def test_a_second_run_does_not_compare_a_regression_with_itself(project):
    project.set_up(APP, rules=[HOLD]).cli("run", expect=0)
    good = project.inspect()["run_id"]
    project.env["DRIFT"] = "1"
    project.cli("run", expect=0)
    project.env.clear()
    project.call("compare", "latest", "latest~1", expect=1)
    project.env["DRIFT"] = "1"
    project.cli("run", "--no-cache", expect=0)
    assert good in project.call("compare", "latest", "latest~1", expect=2).err
    twins = (project.inspect(name)["run_id"] for name in ("latest", "latest~1"))
    project.call("compare", *twins, expect=0)
    project.write("app.py", "def answer(n")
    stale = project.call("compare", "latest", "latest~2", "--json", expect=1).json
    assert stale["gate"]["reasons"] == ["stale_run"]


@pytest.mark.parametrize(
    "name", ["releases.yaml", "Release.YAML", "relase.yml", "release.yaml.txt"]
)
def test_a_misnamed_policy_is_not_ignored(project, name):
    project.set_up("def answer(n): return -1", rules=[])
    project.policy(FLOOR, file=name)
    assert project.cli("run").code in (1, 2)


def loosened(project, judge=False, **policy):
    """A baseline that is right half the time, then a candidate that never is and a looser check."""
    project.write("limits.py", "def near(a, b): return a == b")
    project.write("checks.py", CHECKS.format(judge=judge))
    evaluators = [{"type": "python", "callable": "checks:ok"}]
    project.set_up("def answer(n): return n + n % 2", rows=60, evaluators=evaluators)
    project.policy({"metric": "ok", "kind": "superiority"}, **policy)
    project.cli("run", expect=0)
    project.write("limits.py", "def near(a, b): return abs(a - b) < 2")
    project.write("app.py", "def answer(n): return n + 1")
    project.cli("run", expect=0)


def test_a_baseline_is_judged_again_by_the_candidates_evaluators(project):
    loosened(project)
    candidate = project.inspect()["run_id"]
    compared = project.cli("compare", "latest", "latest~1", "--json", expect=3).json
    assert compared["differences"][0]["estimate"] == 0
    assert project.inspect()["run_id"] == candidate
    assert project.metric(run=compared["baseline"])["estimate"] == 1
    again = project.cli("compare", "latest", "latest~1", "--json", expect=3).json
    assert again["baseline"] == compared["baseline"]
    project.call("verify", expect=0)


def test_judging_again_asks_before_it_calls_a_judge(project):
    loosened(project, judge=True, require_validated_evaluators=False)
    assert "up to 60 model calls" in project.cli("compare", "latest", "latest~1", expect=2).err
    assert "judged again" in project.cli("compare", "latest", "latest~1", "--yes", expect=3).out


def test_without_the_baselines_outputs_a_rule_on_a_changed_evaluator_stops(project):
    loosened(project)
    project.call("erase", "latest~1", "--category", "raw_outputs", "--yes", expect=0)
    assert "differs between the runs" in project.cli("compare", "latest", "latest~1", expect=2).err


def test_replay_gives_the_head_at_the_event_asked_for(project):
    project.set_up().cli("run", expect=0)
    project.call("export", "--output", "run.ndjson", expect=0)
    checks = [json.loads(line).get("check") for line in (project.path / "run.ndjson").open()]
    assert project.call("replay", "--at", 40, "--json").json["head"].startswith(checks[40])


def test_a_data_file_that_another_program_changes_during_a_run_makes_it_stale(project):
    app = """
    import ctypes, urllib.request
    ctypes.CDLL(None)

    def answer(n):
        urllib.request.urlopen("{url}").close()
        return n
    """
    rebuilds = []

    def respond(request):
        if rebuilds:
            project.write("index/all.bin", rebuilds.pop())
        request.reply({})

    with loopback(respond) as server:
        project.set_up(app.format(url=server.url), 15, dataset="index/cases.jsonl")
        project.write("index/all.bin", "first")
        cases = (project.path / "cases.jsonl").rename(project.path / "index" / "cases.jsonl")
        project.cli("run", expect=0)
        rebuilds.append("second")
        project.cli("run", expect=0)
        assert "index/all.bin" in project.call("gate", expect=3).out
        project.cli("run", expect=0)
    project.write("chart.png", "x")
    cases.touch()
    project.call("gate", expect=0)
    project.write("index/more.bin", "x")
    assert "index/more.bin" in project.call("gate", expect=3).out
