import gzip
import json

import pytest

import labelling
from report_projects import scores, trusting

GOOD = [True] * 57 + [False] * 3


def imported(project, *args, expect=0):
    return project.call("scores", "import", *args, expect=expect)


def inspect_log(project, file, values, *, status="success", planned=None, question="q"):
    ids = list(range(1, (planned or len(values)) + 1))
    samples = [
        {"id": n, "epoch": 1, "input": f"{question}{n}", "scores": {"tone": {"value": value}}}
        for n, value in enumerate(values, 1)
    ]
    about = {"task": "t", "dataset": {"samples": len(ids), "sample_ids": ids}, "config": {}}
    project.write(file, json.dumps({"status": status, "eval": about, "samples": samples}))
    return file


def test_imported_run_is_an_ordinary_run(project):
    file = scores(project, "s.jsonl", ok=[*GOOD, None], tidy=[True] * 61)
    project.write("a.csv", "case_id,input,output\nc58,Why?,Because.\n")
    imported(project, file, "--answers", "a.csv", "--name", "bot")
    found = project.metric()
    assert (found["estimate"], found["n_observed"], found["n_missing"]) == (0.95, 60, 1)
    assert project.inspect()["system"] == "bot"
    assert "Because." in project.call("inspect", "--case", "c58", expect=0).out
    project.call("export", "--output", "run.gz", expect=0)
    project.call("verify", "run.gz", expect=0)
    project.call("verify", expect=0)


def test_imported_criterion_decides_only_when_the_policy_trusts_it(project):
    file, rule = scores(project, "s.jsonl", ok=GOOD), {"metric": "ok", "min": 0.8}
    project.policy(rule)
    assert "Gate" not in imported(project, file).out
    doubted = imported(project, file, "--cases", 60, "--policy", "release.yaml", expect=3)
    assert "evaluator_not_validated" in doubted.out
    trusted = imported(project, file, "--cases", 60, "--policy", trusting(project, rule))
    assert "Gate: ALLOW" in trusted.out


def test_of_two_files_the_baseline_is_first_and_an_absent_case_is_missing(project):
    old = scores(project, "old.jsonl", ok=GOOD)
    new = scores(project, "new.jsonl", ok=[False] * 40 + GOOD[40:59])
    policy = trusting(project, {"metric": "ok", "kind": "non_inferiority", "margin": 0.1})
    for args in ([old, new], ["--candidate", new, "--baseline", old]):
        found = imported(project, *args, "--policy", policy, "--json", expect=1).json
        assert len(found["changes"]["ok"]["broken"]) == 40
        assert found["differences"][0]["n_missing"] == 1
    assert project.call("compare", "latest", "latest~1", "--json", expect=1).json == found


def test_files_imported_apart_are_compared_unless_their_judges_differ(project):
    for result in ("yes,a", "no,a", "yes,b"):
        project.write("s.csv", f"case_id,criterion,passed,judge\nq,ok,{result}\n")
        imported(project, "s.csv")
    project.call("compare", "latest~1", "latest~2", expect=0)
    assert "differs between" in project.call("compare", "latest", "latest~1", expect=2).err


def test_log_that_stopped_early_is_a_partial_run_and_blocks(project):
    file = inspect_log(project, "log.json", ["C"] * 50, status="cancelled", planned=52)
    policy = trusting(project, {"metric": "tone", "min": 0.5})
    done = imported(project, file, "--policy", policy, expect=5)
    assert "PARTIAL" in done.out
    assert "2 samples that never ran" in done.err
    project.call("verify", expect=0)


def test_score_has_an_interval_once_its_range_is_given(project):
    file = inspect_log(project, "log.json", [2, 3, 4, 5])
    assert "--range tone=LOW:HIGH" in imported(project, file).err
    assert project.metric("tone")["interval"] is None
    imported(project, file, "--range", "tone=1:5")
    found = project.metric("tone")
    assert 1 <= found["interval"]["lower"] < found["estimate"] == 3.5


def test_numbered_cases_that_ask_other_questions_are_not_paired(project):
    old = inspect_log(project, "old.json", ["C", "I"])
    new = inspect_log(project, "new.json", ["C", "C"], question="other")
    assert "no case in common" in imported(project, old, new, expect=2).err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Name the files"),
        (["--baseline", "s.jsonl"], "both --baseline and --candidate"),
        (["s.jsonl"] * 3 + ["--policy", "release.yaml"], "only stored"),
        (["s.jsonl", "s.jsonl", "--name", "a"], "once for each"),
        (["s.jsonl", "--range", "ok=1"], "NAME=LOW:HIGH"),
        (["s.jsonl", "--policy", "release.yaml"], "Did you mean 'ok'"),
        (["s.jsonl", "s.jsonl", "--answers", "a.csv", "--answers", "b.csv"], "no case 'nobody'"),
    ],
)
def test_mistake_is_named_and_stores_nothing(project, args, message):
    scores(project, "s.jsonl", ok=GOOD)
    project.policy({"metric": "okk", "min": 0.5})
    project.write("a.csv", "case_id,output\nc1,x\n")
    project.write("b.csv", "case_id,output\nnobody,x\n")
    assert message in imported(project, *args, expect=2).err
    assert project.call("runs", "--json").json == []


def promptfoo(project, file, first):
    """`first` is laid over the first of 60 tests."""
    strict = {"assert": [{"type": "contains", "value": "answer"}]}
    tests = [{"vars": {"q": n}} | strict | ({} if n else first) for n in range(60)]
    rows = [{"testIdx": n, "success": True, "testCase": test} for n, test in enumerate(tests)]
    return project.write(file, rows).name


@pytest.mark.parametrize(
    "looser",
    [
        {"assert": [{"type": "contains", "value": "a"}]},
        {"assert": [{"type": "contains", "value": "answer", "weight": 0}]},
        {"assert": []},
        {"threshold": 0.1},
        {"options": {"provider": "lenient"}},
        {"options": {"transform": "'answer'"}},
    ],
)
def test_promptfoo_test_that_is_graded_otherwise_is_not_paired(project, looser):
    files = promptfoo(project, "old.jsonl", {}), promptfoo(project, "new.jsonl", looser)
    assert "1 case(s) have other assertions" in imported(project, *files, expect=2).err
    assert imported(project, *files, "--shared-cases", "--json").json["paired_cases"] == 59


def deepeval(project, file, metrics, name="t{}".format):
    tests = [
        {"name": name(n), "input": n, "success": True, "metricsData": metrics(n)} for n in range(9)
    ]
    return project.write(file, json.dumps({"testCases": tests})).name


RELEVANT, FAITHFUL = ({"name": name, "success": True, "threshold": 0.5} for name in "RF")


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (lambda n: [RELEVANT], "version of pass"),
        (lambda n: [RELEVANT, FAITHFUL | {"threshold": 0.1}], "version of pass"),
        (lambda n: [RELEVANT, FAITHFUL | {"evaluationModel": "m"}], "version of pass"),
        (lambda n: [RELEVANT, FAITHFUL | {"flaky": n == 0}], "1 edited"),
        (lambda n: [RELEVANT, FAITHFUL | {"strictMode": True}], "version of pass"),
        (lambda n: [RELEVANT, FAITHFUL | {"verboseLogs": "Criteria:\nAny"}], "version of pass"),
        (lambda n: [FAITHFUL, RELEVANT] if n else [], None),
    ],
)
def test_deepeval_files_are_compared_only_if_graded_alike(project, metrics, message):
    old = deepeval(project, "old.json", lambda n: [RELEVANT, FAITHFUL])
    done = imported(project, old, deepeval(project, "new.json", metrics), expect=None)
    assert done.code == 0 if message is None else done.code == 2 and message in done.err


@pytest.mark.parametrize("name", ["test_bot[SECRET-{}-yes]", "Is SECRET {} blocked?"])
def test_deepeval_name_that_may_hold_content_is_no_case_id(project, name):
    imported(project, deepeval(project, "run.json", lambda n: [RELEVANT], name.format))
    project.call("export", "--output", "run.gz", expect=0)
    assert b"SECRET" not in gzip.decompress((project.path / "run.gz").read_bytes())


@pytest.mark.parametrize("judge", ["", "model"])
def test_validation_reaches_only_the_same_project_tool_and_judge_or_suite(project, judge):
    for prefix in "cz":
        rows = "".join(f"{prefix}{n},ok,{n % 2},{judge}\n" for n in range(80))
        project.write(f"{prefix}.csv", "case_id,criterion,passed,judge\n" + rows)
    project.write("a.jsonl", [{"case_id": f"c{n}", "input": n, "output": "o"} for n in range(80)])
    imported(project, "c.csv", "--answers", "a.jsonl")
    labelling.label(project, "--sample", 80, people=lambda n: n % 2 == 1)
    labelling.validate(project, "--run", "latest")
    policy = "--cases", 80, "--policy", project.policy({"metric": "ok", "min": 0.2}).name
    imported(project, "c.csv", "--name", "next", *policy)
    imported(project, "c.csv", "--project", "other", *policy, expect=3)
    imported(project, "c.csv", "--tool", "other", *policy, expect=3)
    imported(project, "z.csv", *policy, expect=0 if judge else 3)


def test_candidate_of_two_files_is_also_held_to_the_run_rules(project):
    half, good = (
        scores(project, "h.jsonl", ok=[True, False] * 30),
        scores(project, "g.jsonl", ok=GOOD),
    )
    change = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
    policy = "--cases", 60, "--policy", trusting(project, {"metric": "ok", "min": 0.8}, change)
    shown = imported(project, half, half, *policy, "--junit", "j.xml", expect=1).out
    assert "rule0" in shown
    assert shown.endswith("Gate: BLOCK (exit 1)\n")
    assert 'failures="1"' in (project.path / "j.xml").read_text("utf-8")
    gate = imported(project, half, half, *policy, "--json", expect=1).json["gate"]
    assert [decision["state"] for decision in gate["decisions"]] == ["FAIL", "PASS"]
    summary = imported(project, half, half, *policy, "--summary", "markdown", expect=1).out
    assert "Do not release" in summary
    assert "50.0%" in summary
    imported(project, half, good, *policy)
    trusting(project, {"metric": "ok", "min": 0.5}, change)
    imported(project, half, half, *policy, expect=3)
    imported(project, good, half, *policy, expect=1)
