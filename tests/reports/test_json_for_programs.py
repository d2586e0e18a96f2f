"""What a program that reads only standard output learns, as docs/coding-agents.md promises."""

import json
import re

import pytest

from harness import ROOT

BROKEN = """
def answer(n):
    print("chatter")
    return n["private"]
"""


def last(done):
    return [json.loads(line) for line in done.out.splitlines()][-1]


@pytest.mark.parametrize("command", ["run", "sweep", "gate", "compare", "plan"])
def test_a_mistake_is_json_on_standard_output_and_words_on_standard_error(project, command):
    project.set_up(rules=[{"metric": "ok", "mim": 0.7}])
    done = project.cli(command, "--json", expect=2)
    error = done.json
    assert (error["type"], error["kind"], error["exit_code"]) == ("error", "mistake", 2)
    assert re.search(r"release.yaml:\d+.*'min'", error["message"])
    assert error["message"] in done.err
    assert project.cli(command, expect=2).out == ""


def test_an_error_after_events_is_the_last_line_and_has_no_message_in_ci(project):
    app = """
        from oloproof import current_case

        def answer(n):
            current_case().artifact("retrieval/v1", {"private": 1})
    """
    project.set_up(app, system={"records": ["retrieval/v1"]})
    project.env["CI"] = "true"
    done = project.cli("run", "--json", expect=2)
    assert '"RunStarted"' in done.out and "retrieval/v1" in done.err
    assert last(done) == {"type": "error", "kind": "mistake", "exit_code": 2, "message": None}


def test_a_refusal_that_follows_a_result_leaves_one_document(project):
    project.call("init", "--example", "judged_answers", expect=0)
    project.cli("run", expect=3)
    done = project.call("evaluators", "validate", "correct", "--by", "ana", "--json", expect=2)
    assert done.json["cleared"] is False


def test_a_run_that_a_broken_app_stops_gives_the_exception(project):
    project.set_up(BROKEN, rows=200)
    result = last(project.cli("run", "--json", expect=5))
    assert result["stop_cause"] == project.inspect()["stop_cause"] == "failing"
    assert (result["stop_error"]["type"], result["stop_error"]["place"]) == (
        "TypeError",
        "app.py:3",
    )
    assert "failed in the same way" in result["notes"][0]
    project.env["CI"] = "true"
    public = project.cli("run", "--json", expect=5)
    assert last(public)["stop_error"] is None and "private" not in public.out


def test_a_part_names_each_failed_case_once(project):
    project.set_up("def answer(n): return 1 // n if n < 3 else n", replicates=2)
    result = last(project.cli("run", "--case", "c0", "c1", "c2", "c3", "--json", expect=5))
    assert result["failed_cases"] == ["c0", "c2"] and result["stop_cause"] is None


def test_exit_0_comes_with_a_note_of_the_rules_that_were_not_decided(project):
    comparison = {"metric": "ok", "kind": "non_inferiority", "margin": 0.1}
    project.set_up(rules=[{"metric": "ok", "min": 0.7}, comparison])
    assert "1 comparison rule(s)" in " ".join(last(project.cli("run", "--json", expect=0))["notes"])
    assert "1 more rule(s)" in " ".join(project.call("gate", "--json", expect=0).json["notes"])


def test_each_field_that_the_page_names_is_printed(project):
    comparison = {"metric": "ok", "kind": "non_inferiority", "margin": 0.5}
    project.set_up(
        "def answer(n, *, most): return min(n, most)",
        rules=[{"metric": "ok", "min": 0.5}, comparison],
        system={"params": {"most": 27}},
        variants={"most": [26, 28]},
    )
    project.cli("run", expect=0)
    project.call("baseline", "set", expect=0)
    running = ["sweep", "run --case c29", "run --set most=28", "run --estimate"]
    reading = ["gate", "compare", "plan latest", "runs", "inspect --failures", "inspect --case c1"]
    reading.append("inspect --against baseline --show fixed")
    printed = "".join(project.cli(*line.split(), "--json").out for line in running)
    printed += "".join(project.call(*line.split(), "--json").out for line in reading)
    page = (ROOT / "docs/coding-agents.md").read_text("utf-8")
    tables = page[page.index("## The JSON") : page.index("## With no terminal")]
    cells = " ".join(re.findall(r"(?m)^\|[^|]*\|(.*)", tables))
    named = set(re.findall(r"`([a-z_]+)`", cells)) - {"compare"}
    assert len(named) > 60 and not [name for name in named if f'"{name}"' not in printed]
