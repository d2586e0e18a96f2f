import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from model_stand_in import ModelStandIn

from harness import posix_only, wait_until

pytestmark = posix_only

NATIVE = """
    import ctypes, os, pathlib
    from oloproof import TransientError, current_case
    tried = os.path.join(os.environ["SCRATCH"], "tried")

    def answer(n):
        if n == 1:
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        if n == 2:
            os.kill(os.getpid(), 9)
        if n == 3:
            raise KeyError(n)
        if n == 4 and not os.path.isdir(tried):
            os.mkdir(tried)
            raise TransientError("busy", retryable=True)
        print("noise")
        current_case().usage(input_tokens=n)
        return n + int(pathlib.Path(__file__).with_name("offset.txt").read_text())
"""


def test_a_crash_or_a_hang_in_native_code_costs_one_case_and_reads_are_still_seen(
    project, tmp_path
):
    project.set_up(NATIVE, 60, system={"timeout_s": 2}).write("offset.txt", "0")
    project.env["SCRATCH"] = str(tmp_path)
    assert "noise" not in project.cli("run", "--processes", 2, expect=0).out
    failures = project.inspect("latest", "--failures")["failures"]
    found = {f["scenario"]["id"]: f["execution"]["error"]["type"] for f in failures}
    assert found == {"c1": "CallTimeout", "c2": "ProcessDied", "c3": "KeyError"}
    [retried] = project.inspect("latest", "--case", "c4")["replicates"]
    assert (retried["execution"]["attempts"], retried["execution"]["usage"]) == (
        2,
        {"input_tokens": 4},
    )

    project.write("cases.jsonl", [{"id": n, "input": n, "expected": n} for n in range(4, 60)])
    assert "execution 56 hit/0 miss" in project.cli("run", expect=0).out
    project.write("offset.txt", "1")
    assert "56 miss: offset.txt changed" in project.cli("run", "--processes", 2, expect=1).out


def test_a_staged_system_gives_the_same_result_in_other_processes(project):
    project.call("init", "--example", "rag", expect=0)
    code = project.cli("run").code
    local = project.inspect()
    project.cli("run", "--no-cache", "--processes", 2, expect=code)
    for ours, theirs in zip(project.inspect()["metrics"], local["metrics"], strict=True):
        assert ours == theirs or ours["type"] == "quantile"


SLOW = """
    import os, pathlib, time
    def answer(n):
        pathlib.Path(os.environ["SCRATCH"], f"{os.getppid()}.seen").touch()
        time.sleep(0.01)
        return n + (n % 9 == 0)
"""


@contextmanager
def dask(*arguments, cwd):
    command = [
        sys.executable,
        "-m",
        "dask",
        *arguments,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Registered to" in line or "Scheduler at" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def scheduler(stack, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    stack.enter_context(dask("scheduler", "--port", str(port), cwd=folder))
    return f"tcp://127.0.0.1:{port}"


def test_a_cluster_gives_the_local_result_though_a_worker_dies_and_refuses_other_code(
    project, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    project.set_up(SLOW, 400).cli("run", expect=0)
    local = project.inspect()["metrics"]
    copy = shutil.copytree(project.path, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with ExitStack() as stack:
        address = scheduler(stack, tmp_path)
        worker = "worker", address, "--nthreads", "1", "--no-nanny"
        doomed, _ = (stack.enter_context(dask(*worker, cwd=cwd)) for cwd in (tmp_path, copy))
        with project.start("run", "--no-cache", "--cluster", address) as run:
            wait_until((tmp_path / f"{doomed.pid}.seen").exists)
            doomed.send_signal(signal.SIGKILL)
            _, err = run.communicate(timeout=120)
        assert run.returncode == 0, err
        assert project.inspect()["metrics"] == local
        project.call("verify", expect=0)

        project.env["SCRATCH"] = "another setting than the workers have"
        refused = project.cli("run", "--no-cache", "--cluster", address, expect=2)
        assert "The variable SCRATCH differs" in refused.err
        project.env.clear()

        (copy / "app.py").write_text("def answer(n): return n")
        refused = project.cli("run", "--no-cache", "--cluster", address, expect=2)
        assert "differs from this project's, in app.py" in refused.err
        assert project.metric()["n_observed"] == 0


def test_a_run_that_loses_its_last_worker_stops_and_resumes(project, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    project.set_up(SLOW, 400)
    impatient = (
        "from oloproof.cli import entry\nfrom oloproof.engine.remote import cluster\n"
        "cluster._NO_WORKER_S = 3\nentry.main()"
    )
    with ExitStack() as stack:
        address = scheduler(stack, tmp_path)
        worker = stack.enter_context(
            dask("worker", address, "--nthreads", "1", "--no-nanny", cwd=tmp_path)
        )
        run = project.start("-c", impatient, "run", "--cluster", address, program=sys.executable)
        wait_until((tmp_path / f"{worker.pid}.seen").exists)
        worker.kill()
        _, err = run.communicate(timeout=120)
    assert run.returncode == 2
    assert "no worker" in " ".join(err.split())
    project.cli("resume", expect=0)
    assert project.metric()["n_observed"] == 400


def test_a_cluster_records_and_replays_model_calls(project, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    app = """
        import httpx

        def answer(n):
            reply = httpx.post("URL/api/chat", json={"model": "chat", "n": n}, verify=False)
            return n if reply.is_success else None
    """
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ExitStack() as stack:
        model, address = stack.enter_context(ModelStandIn()), scheduler(stack, tmp_path)
        stack.enter_context(dask("worker", address, "--nthreads", "2", "--no-nanny", cwd=tmp_path))
        project.set_up(app.replace("URL", model.url), system={"replay": "always"})
        assert "30 live, 0 replayed" in project.cli("run", "--cluster", address, expect=0).out
        assert "0 live, 30 replayed" in project.cli("run", "--cluster", address, expect=0).out
        assert len(model.requests) == 31
