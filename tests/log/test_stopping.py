import json
import signal
import time
from collections import Counter

import apsw
import pytest

from harness import posix_only, wait_until

pytestmark = [posix_only, pytest.mark.fresh_processes]

GATED = """
    import posix, time
    def answer(n):
        with open("calls.log", "a") as log:
            print(n, file=log)
        while n >= 10 and posix.access("hold", 0):  # unwatched, so removing it is no change
            time.sleep(0.01)
        return 1 / (n - 3) and n
"""


def calls(project):
    log = project.path / "calls.log"
    return Counter(log.read_text().split() if log.exists() else ())


def held(project, *command):
    """A run that has finished cases 0 to 9, and hangs in the next two."""
    project.write("hold", "")
    before = calls(project)["11"]
    process = project.start(*command or ["run"])
    wait_until(lambda: calls(project)["11"] > before)
    wait_until(lambda: project.call("log").out.count("CaseExecuted") == 10)
    return process


def stop(project, process, how):
    process.send_signal(how)
    out, _ = process.communicate(timeout=20)
    (project.path / "hold").unlink()
    return process.returncode, out


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_seals_the_run_and_exits_though_calls_hang(project, how):
    project.set_up(GATED, concurrency={"system": 2}, rules=[] if how == signal.SIGINT else None)
    code, out = stop(project, held(project), how)
    assert code == 5
    assert "[CANCELLED/PARTIAL]" in out
    assert "9 / 9 observed · 21 missing" in out
    project.call("verify", expect=0)
    project.write(
        "cases.jsonl", [{"id": f"d{n}", "input": n, "expected": n} for n in range(-1, 30)]
    )
    assert "execution 10 hit/21 miss" in project.cli("run", expect=0).out


def test_a_stopped_run_that_has_already_failed_exits_1_and_keeps_late_answers(project):
    project.set_up(
        GATED.replace("and n", "and -n"),
        rules=[{"metric": "ok", "max_failures": 0}],
        concurrency={"system": 2},
    )
    process = held(project)
    process.send_signal(signal.SIGINT)
    time.sleep(0.1)
    (project.path / "hold").unlink()
    process.communicate(timeout=20)
    assert process.returncode == 1
    assert project.inspect()["cache"]["execution_misses"] == calls(project).total()


def test_a_killed_run_is_sealed_by_the_next_command_and_resumes_what_is_owed(project):
    project.set_up(GATED, concurrency={"system": 2})
    process = held(project, "run", "--no-cache")
    assert project.call("runs", "--json").json[0]["status"] == "RUNNING"
    assert "still running" in project.cli("resume", expect=2).err
    with project.start("log", "--follow", "--json") as follower:
        stop(project, process, signal.SIGKILL)
        last = json.loads(follower.communicate(timeout=20)[0].splitlines()[-1])
    assert (last["type"], last["status"], last["cause"]) == ("RunSealed", "RUN_ERROR", "killed")
    assert project.inspect()["completeness"] == "PARTIAL"
    project.call("gate", expect=5)

    project.edit("app.py", "0.01", "0.02")
    assert "cannot be resumed: app.py changed" in project.cli("resume", expect=2).err
    project.edit("app.py", "0.02", "0.01")
    project.edit("cases.jsonl", '"expected": 7}', '"expected": 8}')
    assert "the dataset changed (in 1 case(s), such as c7)" in project.cli("resume", expect=2).err
    project.edit("cases.jsonl", '"input": 7, "expected": 8}', '"input": 7, "expected": 7}')

    stop(project, held(project, "resume"), signal.SIGKILL)
    done = project.cli("resume", expect=0)
    assert "29 / 29 observed · 1 missing" in done.out
    assert calls(project) == {str(n): 3 if n in (10, 11) else 1 for n in range(30)}
    assert "nothing is owed" in project.cli("resume", expect=2).err
    project.call("verify", expect=0)


def test_a_resumed_run_that_dies_at_once_hides_nothing_of_the_one_before(project):
    app = "import os, sys\ndef answer(n):\n    print(n, file=open('calls.log', 'a'))\n    return n"
    project.set_up(app, 10, concurrency={"system": 1}, budget={"model_calls": 8}, rules=[])
    project.cli("run", "--no-cache", expect=5)
    rows = (project.path / "cases.jsonl").read_text().splitlines(keepends=True)
    project.write("cases.jsonl", "".join(reversed(rows)))
    project.edit("oloproof.yaml", "model_calls: 8", "model_calls: 1")
    project.cli("resume", expect=5)
    assert project.metric()["n_observed"] == 1
    project.cli("resume", expect=0)
    assert calls(project) == {str(n): 1 for n in range(10)}


def test_eight_first_runs_at_once_all_finish_and_verify(project):
    project.set_up(rows=200)
    processes = [project.start("run") for _ in range(8)]
    for process in processes:
        project.call("runs", expect=0)
        _, err = process.communicate(timeout=120)
        assert (process.returncode, err) == (0, "")
    assert "Verified 8 run(s)" in project.call("verify", expect=0).out


def test_a_full_disk_names_the_store_and_the_run_resumes(project):
    import resource

    project.set_up(
        "def answer(n): return [n, 'x' * 20_000]",
        400,
        evaluators=[{"type": "exact_match", "criterion": "ok", "field": "0"}],
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))

    project.edit("oloproof.yaml", "project: test", "project: test\nconcurrency: {system: 1}")
    message = project.cli("run", expect=5, preexec_fn=limit).err
    assert "store.sqlite" in message
    assert "disk is probably full" in message
    project.cli("resume", expect=0)
    assert project.inspect()["cache"]["execution_hits"] > 0


def test_a_store_cut_in_half_names_the_file_and_the_remedy(project):
    project.set_up(rows=2000).cli("run", expect=0)
    path = project.path / ".oloproof/store.sqlite"
    with apsw.Connection(str(path)) as db:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    db.close()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for done in (
        project.cli("run", expect=2),
        project.call("gate", expect=2),
        project.call("verify", expect=1),
    ):
        assert f"{path} is damaged" in done.text
        assert "Restore it from a backup" in done.text
