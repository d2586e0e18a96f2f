"""Parts of a suite, tracebacks, and runs that stop at their first failures."""

import json
import signal
import time

import pytest

import oloproof
from harness import posix_only, wait_until
from oloproof.evaluators import ExactMatch

OK = [ExactMatch(criterion="ok")]
ROWS = [
    {"id": f"c{n}", "input": n, "expected": n, "metadata": {"topic": "ab"[n % 2], "tier": n % 3}}
    for n in range(30)
]
CRASHES = """
def parse(n):
    key = "sk-abcdefghijklmnopqrstuvwxyz123456"; return {}[n]

def answer(n):
    return parse(n) if n == 7 else -1 if n == 3 else n
"""


def picked(**options):
    result = oloproof.evaluate(system=lambda n: n % 28, dataset=ROWS, evaluators=OK, **options)
    return result.suite.case_ids


def test_cases_are_picked_by_id_failure_metadata_or_chance(project):
    assert picked(cases=["c9", "c2"]) == ["c2", "c9"]
    assert picked(where={"metadata.topic": "b", "metadata.tier": "0"}) == [
        "c3",
        "c9",
        "c15",
        "c21",
        "c27",
    ]
    assert picked(sample=5) == picked(sample=5) != picked()[:5]
    assert picked(cases=["c1"]) and picked(failed=True) == ["c28", "c29"]
    for options, said in [
        ({"cases": ["c1x"]}, "Did you mean 'c1'"),
        ({"where": {"metadata.topik": "a"}}, "Did you mean 'topic'"),
        ({"where": {"topic": "a"}}, "metadata.topic"),
        ({"sample": 0}, "1 or more"),
    ]:
        with pytest.raises(oloproof.ConfigError, match=said):
            picked(**options)


def test_a_part_shows_its_cases_and_never_stands_for_a_release(project):
    project.set_up(CRASHES, ROWS, [{"metric": "ok", "min": 0.99}]).cli("run")
    whole = project.inspect()["run_id"]
    shown = project.cli("run", "--failed", expect=5).out
    assert "c3: failed" in shown and "c4" not in shown.replace(project.inspect()["run_id"], "")
    assert "KeyError: 7 (at app.py:2)" in shown and "app.py:5 in answer" in shown
    assert b"abcdefghijklmnop" not in project.store_bytes()
    project.env["CI"] = "1"
    assert "app.py" not in project.cli("run", "--case", "c7", "c1", expect=5).text
    part = project.inspect()
    assert (part["part"], part["cases"], part["verdict"]) == (True, 2, None)
    assert project.call("gate", "--json").json["run_id"] == whole
    assert project.call("baseline", "set", "--json").json["run_id"] == whole
    for command in ["gate"], ["baseline", "set"], ["compare", whole]:
        assert "only a part" in project.call(*command, part["run_id"], expect=2).err
    project.call("verify", expect=0)


def test_the_failures_are_the_projects_own_and_not_those_of_a_test(project):
    project.set_up(CRASHES, ROWS).cli("run")
    oloproof.evaluate(system=lambda n: n % 28, dataset=ROWS, evaluators=OK, project="test")
    shown = project.cli("run", "--failed", expect=5).out
    assert "c3: failed" in shown and "c28:" not in shown


def test_a_whole_run_keeps_no_luck_that_a_part_drew(project):
    app = """
    import random
    def answer(n):
        return n if random.random() < 0.5 else -1
    """
    project.set_up(app, 40).cli("run")
    first, whole = project.metric()["estimate"], project.inspect()["run_id"]
    project.cli("run", "--failed", "--no-cache", expect=5)
    project.write("some.jsonl", [{"id": f"c{n}", "input": n, "expected": n} for n in range(30)])
    project.cli("run", "--dataset", "some.jsonl", "--no-cache")
    assert "40 hit/0 miss" in project.cli("run").out
    assert project.metric()["estimate"] == first
    events = map(json.loads, project.call("log", "latest", "--json").out.splitlines())
    assert {event["source"][0] for event in events if "source" in event} == {whole}
    project.edit("app.py", "0.5", "0.6")
    project.cli("run", "--sample", 10, expect=5)
    assert "10 result(s) are from the cache" in project.cli("run", "--sample", 10, expect=5).out
    assert "0 hit/40 miss" in project.cli("run").out


@pytest.mark.parametrize("options", [(), ("--processes", 1)])
def test_a_run_whose_first_calls_all_fail_alike_stops_and_can_go_on(project, options):
    project.set_up("def answer(n):\n    return 1 / 0 if n < 40 else n", 400)
    stopped = project.cli("run", *options, expect=5).out
    assert "ZeroDivisionError" in stopped and "app.py:2 in answer" in stopped
    assert 20 <= project.inspect()["cache"]["execution_misses"] <= 28
    project.cli("resume", expect=0)


def test_quick_failures_do_not_stop_a_run_whose_slow_calls_succeed(project):
    def system(n):
        if n == 0:
            time.sleep(0.1)
        elif n < 28:
            raise ValueError("no")
        return n

    result = oloproof.evaluate(
        system=system, dataset=ROWS, evaluators=OK, concurrency={"system": 2}
    )
    assert (result.run.completeness, result.metrics[0].n_observed) == ("COMPLETE", 3)


def test_an_event_loop_shared_between_threads_stops_the_run_with_the_remedy(project):
    app = """
    import asyncio
    loop = asyncio.new_event_loop()
    def answer(n):
        return loop.run_until_complete(asyncio.sleep(0.05, n))
    """
    said = project.set_up(app, 200).cli("run", expect=5).out
    assert "already running" in said and "app.py:4" in said and "async def" in said


@posix_only
def test_watch_runs_the_part_again_when_a_file_changes(project):
    project.set_up("def answer(n): return -1")
    log = project.path / "watch.log"
    with (
        log.open("w") as file,
        project.start("run", "--watch", "--case", "c1", stdout=file, stderr=file) as process,
    ):
        try:
            wait_until(lambda: "Watching" in log.read_text())
            project.write("app.py", "def answer(n): return n")
            wait_until(lambda: log.read_text().count("Watching") == 2)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 5
    assert "c1: failed" in log.read_text() and "c1: ok" in log.read_text()
