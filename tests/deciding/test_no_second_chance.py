"""No ordinary way of running a suite again draws only its bad results afresh."""

import signal
import subprocess
import sys
import time

import pytest

from harness import posix_only, wait_until

STAGED = {"rag": {"object": "app:Staged"}}
FIRST_TIME = """
    import asyncio, ctypes, os, time

    def first_time(of=0):
        try:
            os.mkdir(f"../marker{of}")
        except FileExistsError:
            return False
        return True
"""


@posix_only
@pytest.mark.parametrize("crash", ["ctypes.string_at(0)", "ctypes.CDLL(None)._exit(0)"])
def test_a_call_that_crashed_the_process_is_not_made_again(project, crash):
    app = f"""
    def answer(n):
        time.sleep(0.003)
        return {crash} if n == 7 and first_time() else n
    """
    project.set_up(FIRST_TIME + app, concurrency={"system": 1})
    assert "1 call(s) that were running count as errors" in project.cli("run", expect=5).err
    project.cli("resume", expect=0)
    assert project.metric()["n_missing"] == 1
    assert "ProcessCrashed" in project.call("inspect", "--case", "c7", "--json").out
    project.call("verify", expect=0)


@posix_only
@pytest.mark.parametrize(("kind", "sleep"), [("", "time.sleep"), ("async ", "await asyncio.sleep")])
def test_a_hung_call_is_a_time_out_when_the_run_is_interrupted(project, kind, sleep):
    app = f"""
    from oloproof.engine.workers import threads
    threads.HUNG_S, threads.HUNG_FACTOR = 0.05, 0

    {kind}def answer(n):
        if n == 20 and first_time():
            {sleep}(600)
        return n
    """
    project.set_up(FIRST_TIME + app, concurrency={"system": 1})
    with project.start("run") as process:
        wait_until((project.path.parent / "marker0").exists)
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    project.cli("resume", expect=0)
    assert project.metric()["n_missing"] == 1


@pytest.mark.parametrize(
    ("target", "limits", "hangs", "missing"),
    [
        ({}, (0.3, 0.31, 0.32), 1, 1),
        ({}, (0.3, 0.6, 20), 2, 1),
        (STAGED, (0.3, 0.31), 1, 1),
        (STAGED, (0.3, 20), 1, 0),
    ],
)
def test_raising_the_time_limit_again_and_again_launders_nothing(
    project, target, limits, hangs, missing
):
    app = f"""
    from oloproof import Retrieval, rag_system

    def answer(n):
        return time.sleep(600) if n == 3 and any(map(first_time, range({hangs}))) else n

    @rag_system(name="bot", depth=1, top_k=1, index_version="1")
    class Staged:
        def retrieve(self, n, depth):
            return Retrieval(query="q", depth=depth, candidates=[])

        def generate(self, n, context):
            return answer(n)
    """
    for limit in limits:
        project.set_up(FIRST_TIME + app, 4, system={"timeout_s": limit, **target}).cli("run")
    assert project.metric()["n_missing"] == missing


def test_a_fresh_run_of_the_failures_alone_replaces_nothing(project):
    app = "    def answer(n): return -1 if n % 2 and first_time(n) else n"
    rows = [{"id": f"c{n}", "input": n, "expected": n} for n in range(30)]
    project.set_up(FIRST_TIME + app, rows).cli("run")
    project.write("cases.jsonl", rows[1::2])
    project.cli("run", "--no-cache", expect=0)
    project.write("cases.jsonl", rows)
    project.cli("run")
    assert project.metric()["estimate"] == 0.5
    project.write("cases.jsonl", [*rows, {"id": "more", "input": 30, "expected": 30}])
    project.cli("run", "--no-cache", expect=0)
    project.write("cases.jsonl", rows)
    assert "30 hit" in project.cli("run", expect=0).out


def test_a_candidate_cannot_leave_out_the_cases_that_it_breaks(project):
    hold = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
    project.set_up(rows=100, rules=[hold]).cli("run", expect=0)
    project.set_up("def answer(n): return n if n < 60 else -1", rows=60, rules=[]).cli("run")
    pair = "compare", "latest", "latest~1", "--shared-cases"
    assert "suite_shrank" in project.call(*pair, expect=3).out
    project.policy(hold | {"max_excluded_fraction": 0.4})
    project.call(*pair, expect=0)


def test_a_system_cannot_end_the_program_that_evaluates_it_as_a_success(project):
    script = """
    import os
    from oloproof import evaluate

    rows = [{"id": 1, "input": 1, "expected": 1}]
    checks = [{"type": "exact_match", "criterion": "ok"}]
    result = evaluate(system=lambda n: os._exit(0), dataset=rows, evaluators=checks)
    os._exit(40 + result.metrics[0].n_missing)
    """
    path = project.write("script.py", script)
    assert subprocess.run([sys.executable, path], cwd=project.path, check=False).returncode == 41
