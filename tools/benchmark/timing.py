"""Whole processes, timed and weighed, in generated projects."""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

COMMAND = str(Path(sys.executable).with_name("oloproof"))
DECIDED = (0, 1, 3, 4)


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def timed(folder, *arguments, program=COMMAND):
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            [program, *map(str, arguments)], cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(max(output.tell() - 2000, 0))
        tail = output.read().decode(errors="replace")
        if child.returncode not in DECIDED or "Traceback" in tail or "FAILED" in tail:
            sys.exit(f"{arguments} exited {child.returncode}:\n{tail}")
    return Timing(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


@contextmanager
def project(feature, cases, url=""):
    """A scratch project for a feature of `features.py`, on a fresh seed."""
    rng = random.Random()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "app.py").write_text(feature.app.replace("URL", url))
        feature.write(folder / feature.dataset, (feature.row(n, rng) for n in range(cases)))
        system = {"name": "bench", "version": "1", **feature.system}
        config = {
            "project": "bench",
            "dataset": feature.dataset,
            "system": system,
            **feature.config,
        }
        (folder / "oloproof.yaml").write_text(json.dumps(config).replace("URL", url))
        (folder / "release.yaml").write_text(json.dumps(feature.policy))
        yield folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(port, *command):
    """A process of our own that listens on loopback."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if not port or probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()
