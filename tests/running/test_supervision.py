"""What the supervisor enforces from outside, when the app's code cannot be stopped from inside."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from harness import COMMAND, posix_only, wait_until

pytestmark = posix_only

FREEZING = """
    import os, re, subprocess, sys, time

    def freeze():
        with open("froze", "a") as file:
            print(os.getpid(), file=file)
        re.match("(a+)+$", "a" * 60 + "b")

    def start_children():
        waiting = ["sleep", "600"]
        deaf = ["sh", "-c", "trap '' TERM; exec sleep 600"]
        started = [subprocess.Popen(waiting, start_new_session=True), subprocess.Popen(deaf)]
        with open("children", "w") as file:
            print(*(child.pid for child in started), file=file)
"""
HANGS_ONCE = {
    "sync": """
    def answer(n):
        time.sleep(0.01)
        return freeze() if n == 7 and not os.path.getsize("froze") else n
    """,
    "async": """
    import asyncio

    async def answer(n):
        await asyncio.sleep(0.01)
        return freeze() if n == 7 and not os.path.getsize("froze") else n
    """,
}
WITHOUT_FORKING = """
import sys
from oloproof.cli import supervisor
supervisor.FORKS = False
sys.exit(supervisor.supervise(sys.argv[1:]))
"""


def pids(project, name):
    path = project.path / name
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def counts(project):
    metric = project.metric()
    return metric["n_observed"], metric["n_missing"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs the CPU time of each thread")
@pytest.mark.parametrize("kind", HANGS_ONCE)
def test_a_call_that_holds_the_gil_times_out_alone_and_gets_no_second_chance(project, kind):
    project.set_up(FREEZING + HANGS_ONCE[kind], system={"timeout_s": 1}, concurrency={"system": 4})
    project.write("froze", "")
    assert "froze the process" in project.cli("run", expect=0).err
    assert counts(project) == (29, 1)
    assert "TIMEOUT" in project.call("inspect", "latest", "--case", "c7", "--json").out
    assert not any(map(is_running, pids(project, "froze")))
    project.call("verify", expect=0)


def test_a_frozen_evaluator_costs_its_verdict_also_where_the_child_is_not_forked(project):
    check = """
    def answer(n): return n
    def check(case): return freeze() if case.output == 7 else True
    """
    custom = {"type": "python", "criterion": "ok", "callable": "app:check", "timeout_s": 1}
    custom["reads"] = ["output"]
    project.set_up(FREEZING + check, evaluators=[custom], concurrency={"system": 1, "judge": 1})
    project.cli("-c", WITHOUT_FORKING, "run", program=sys.executable, expect=0)
    assert len(pids(project, "froze")) == 1
    assert project.metric()["n_missing"] >= 1


def test_a_restart_gets_no_second_budget(project):
    app = """
    def answer(n):
        with open("calls", "a") as file:
            print(n, file=file)
        return freeze() if n == 7 else n
    """
    settings = {"budget": {"model_calls": 12}, "concurrency": {"system": 1}}
    project.set_up(FREEZING + app, system={"timeout_s": 0.5}, **settings)
    assert "is spent" in project.cli("run", expect=5).err
    assert len(pids(project, "calls")) <= 12


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_frozen_run_and_its_children(project, how):
    app = """
    def answer(n):
        if n == 7 and not os.path.getsize("froze"):
            start_children()
            freeze()
        return n
    """
    project.set_up(FREEZING + app).write("froze", "")
    with project.start("run") as process:
        wait_until(lambda: pids(project, "froze"))
        process.send_signal(how)
        process.communicate(timeout=60)  # returns once no process holds the pipes
    assert process.returncode == (5 if how == signal.SIGTERM else -how)
    wait_until(lambda: not any(map(is_running, pids(project, "froze") + pids(project, "children"))))
    assert project.inspect()["status"] == "RUN_ERROR"


@pytest.mark.parametrize("where", [[], ["--processes", "1"]])
def test_forks_exit_as_they_would_from_a_script_and_no_child_outlives_the_run(project, where):
    app = """
    def answer(n):
        if n == 3:
            start_children()
        if not (pid := os.fork()):
            sys.exit(n)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    """
    project.set_up(FREEZING + app, concurrency={"system": 1})
    project.cli("run", *where, expect=0)
    assert project.metric()["estimate"] == 1
    assert not any(map(is_running, pids(project, "children")))


def test_a_process_that_the_shell_started_before_the_command_is_left_alone(project):
    script = 'sleep 600 >/dev/null 2>&1 & echo $! > neighbour; exec "$0" run'
    project.set_up().cli("-c", script, COMMAND, program="sh", expect=0)
    [neighbour] = pids(project, "neighbour")
    assert is_running(neighbour)
    os.kill(neighbour, signal.SIGKILL)


@pytest.mark.parametrize("code", [0, 170])
def test_no_exit_code_of_native_code_passes_for_a_result(project, code):
    project.set_up(f"import ctypes\ndef answer(n): ctypes.CDLL(None)._exit({code})")
    assert "The process crashed" in project.cli("run", expect=5).err


def test_no_exit_or_hang_of_an_evaluator_passes_a_comparison_that_judges_again(project):
    custom = {"type": "python", "criterion": "ok", "callable": "checks:check", "timeout_s": 0.5}
    project.set_up(evaluators=[custom | {"reads": ["output"]}], concurrency={"judge": 1})
    project.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.5})
    project.write("checks.py", "def check(case): return True")
    project.write("app.py", "def answer(n): return -n")
    project.cli("run", expect=0)
    project.write("app.py", "def answer(n): return n")
    for misbehaviour, code in ("__import__('ctypes').CDLL(None)._exit(0)", 5), ("freeze()", 0):
        check = f"    def check(case): return {misbehaviour} if case.output == -7 else True"
        project.write("checks.py", FREEZING + check)
        project.cli("run", expect=0)
        runs = [run["run_id"] for run in project.call("runs", "--json").json]
        project.cli("compare", runs[0], runs[-1], expect=code)
    assert len(pids(project, "froze")) == 1


@pytest.mark.parametrize("command", ["run", "runs"])
def test_ctrl_c_during_the_imports_prints_no_traceback(project, command):
    stall = "import pathlib, time\npathlib.Path('importing').touch()\ntime.sleep(600)"
    project.set_up().write("slow/typer.py", stall)
    project.env["PYTHONPATH"] = "slow"
    with project.start(
        command,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stdin=subprocess.DEVNULL,
    ) as process:
        wait_until((project.path / "importing").exists)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "oloproof: Interrupted.\n")
    assert process.returncode == 5
