"""Outputs that a dataset holds already: `system.recorded` and `oloproof eval`."""

import json

import pytest

ROWS = [{"id": f"c{n}", "input": n, "expected": f"a{n}", "output": f"a{n}"} for n in range(20)]


def test_a_row_without_an_output_is_missing_and_an_edited_one_makes_the_run_stale(project):
    rows = [*ROWS[1:], {"id": "c0", "input": 0, "expected": "a0"}]
    project.set_up(rows=rows, system={"recorded": True}).call("run", expect=0)
    assert (project.metric()["estimate"], project.metric()["n_missing"]) == (1, 1)
    project.call("verify", expect=0)
    project.call("gate", expect=0)
    project.edit("cases.jsonl", '"output": "a1', '"output": "b1')
    stale = project.call("gate")
    assert stale.code and "the dataset" in stale.text
    project.call("run")
    assert project.metric()["estimate"] == 8 / 19


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"replicates": 2}, "one draw"),
        (
            {"metrics": [{"id": "t", "type": "quantile", "source": "latency_ms", "quantile": 0.5}]},
            "has no latency_ms",
        ),
    ],
)
def test_what_was_never_measured_is_refused(project, settings, said):
    project.set_up(rows=ROWS, system={"recorded": True}, **settings)
    assert said in project.call("run", expect=2).text


def test_two_files_are_judged_gated_and_compared_with_no_project(project):
    for name, right in ("old", 5), ("new", 30):
        lines = (f"q{n},yes,{'Yes' if n < right else 'no'}\n" for n in range(30))
        project.write(f"{name}.csv", "Question,Ground truth,Answer\n" + "".join(lines))
    lenient = "-e", "{type: exact_match, normalize: [case]}", "--min", 0.8
    done = project.call("eval", "old.csv", *lenient, "--json", expect=1)
    assert "--output Answer" in " ".join(done.err.split())
    old = json.loads(done.out.splitlines()[-1])["run_id"]
    project.call("eval", "new.csv", *lenient, expect=0)
    assert project.metric("exact_match")["estimate"] == 1
    assert "+83.3" in project.call("compare", "latest", old).text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "Name the one to use with --output"),
        (("--output", "nope"), "nope"),
        (("--output", "b", "-e", "exact_mach"), "Did you mean 'exact_match'?"),
        (("--output", "b", "-e", "{type: regex"), "--evaluator"),
    ],
)
def test_eval_says_what_it_lacks(project, options, said):
    project.write("a.csv", "input,expected,b\n1,2,3\n")
    assert said in " ".join(project.call("eval", "a.csv", *options, expect=2).text.split())


def test_a_gate_never_takes_an_eval_for_the_projects_run(project):
    project.set_up(rows=[row | {"output": "x"} for row in ROWS], system={"recorded": True})
    project.call("run", expect=1)
    project.write("good.jsonl", ROWS)
    project.call("eval", "good.jsonl", "-e", "{type: exact_match, criterion: ok}", expect=0)
    assert project.call("gate").code
