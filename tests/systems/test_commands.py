"""A program as the system."""

import signal
import sys

import psutil
import pytest

from harness import posix_only, wait_until

PROGRAM = """
import json, os, subprocess, sys, time
for line in sys.stdin:
    n = json.loads(line)
    {}
    print(json.dumps(n))
"""
CHILD = (
    "child = subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(60)']); "
    "print(os.getpid(), child.pid, file=open('pids.log', 'a'), flush=True)"
)


def set_up(project, step="pass", rows=6, system=None, in_flight=1):
    project.write("bot.py", PROGRAM.format(step))
    command = {"command": [sys.executable, "-S", "bot.py"], **(system or {})}
    rules = [{"metric": "ok", "min": 0.1}]
    return project.set_up(rows=rows, system=command, rules=rules, concurrency={"system": in_flight})


def is_gone(project):
    def lives(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(lives, map(int, (project.path / "pids.log").read_text().split())))


def test_text_reaches_the_program_as_it_is_and_params_as_single_arguments(project):
    texts = ["a\nb", "$(touch x); `y`", "{{ 1 }}", "\u2028é"]
    rows = [{"id": str(n), "input": t, "expected": [t, "a b; c"]} for n, t in enumerate(texts)]
    command = [sys.executable, "-S", "bot.py", "{{ params.mode }}"]
    set_up(
        project, "n = [n, *sys.argv[1:]]", rows, {"command": command, "params": {"mode": "a b; c"}}
    )
    project.call("run", expect=0)
    assert project.metric()["estimate"] == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (
            "sys.exit('out of cheese')",
            "exited with code 1 before it answered. It wrote: out of cheese",
        ),
        ("time.sleep(60)", "no answer within 1.5 s"),
        ("print('debugging')", "which is not JSON"),
    ],
)
def test_a_fault_costs_one_case(project, fault, said):
    set_up(project, f"if n == 2: {fault}", system={"timeout_s": 1.5})
    assert said in " ".join(project.call("run").text.split())
    assert (project.metric()["estimate"], project.metric()["n_missing"]) == (1, 1)


def test_a_program_may_exit_after_each_answer(project):
    set_up(project, "print(n); sys.exit()", rows=3).call("run")
    assert (project.metric()["estimate"], project.metric()["n_missing"]) == (1, 0)


@pytest.mark.parametrize("pause", [0, 0.05])
def test_an_extra_line_never_gives_a_case_anothers_answer(project, pause):
    step = f"n == 1 and print(n); time.sleep({pause})"
    set_up(project, step, rows=4, system={"version": "1"})
    for _ in range(2):
        assert "more lines than it was sent" in " ".join(project.call("run", expect=2).text.split())
        project.call("gate", "latest", expect=5)


def test_outputs_are_reused_only_with_a_version_and_unchanged_files(project):
    def hits():
        project.cli("run")
        return project.inspect()["cache"]["execution_hits"]

    set_up(project, rows=3)
    assert [hits(), hits()] == [0, 0]
    set_up(project, rows=3, system={"version": "1"})
    assert [hits(), hits()] == [0, 3]
    for name in "bot.py", "library.js", "library.py":
        project.cli("gate", expect=0)
        project.write(name, PROGRAM.format("n += 0"))
        if name == "bot.py":
            stale = project.cli("gate")
            assert stale.code and name in stale.text
        assert hits() == 0
    project.env["BOT_MODE"] = "b"
    assert hits() == 0


def test_nothing_outlives_the_run(project):
    set_up(project, CHILD, rows=2).call("run")
    wait_until(lambda: is_gone(project), 10)


@posix_only
def test_ctrl_c_ends_the_program_and_is_not_its_crash(project):
    set_up(project, f"{CHILD}; time.sleep(60)")
    with project.start("run") as run:
        wait_until(lambda: (log := project.path / "pids.log").exists() and log.read_text())
        run.send_signal(signal.SIGINT)
        assert "CommandFailed" not in "".join(run.communicate(timeout=30))
    wait_until(lambda: is_gone(project), 10)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["node bot.js"], "No shell is used"),
        (["bot.py"], "Put its interpreter first"),
        ([sys.executable, "{{ input }}"], "cannot read `input`"),
        ("python bot.py", "a list"),
    ],
)
def test_a_command_that_cannot_run_is_refused(project, command, said):
    set_up(project, system={"command": command})
    assert said in " ".join(project.call("run", expect=2).text.split())
