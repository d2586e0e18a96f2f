#!/usr/bin/env python
"""Kills commands with SIGKILL at random moments, and checks that nothing is lost.

    tools/kill_audit.py [--kills 50] [--seed 0] [--only run|sweep|model|prune]

A run, a sweep, and a run whose model calls are recorded take 20 ms a call. The store must open and
verify, the resumed work must have the metrics of unbroken work, and no more calls may be repeated
than twice the concurrency. After a killed `prune` the store must verify, the kept run must export
as before, the next run must be all hits, and a second `prune` must leave nothing of the old runs.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from model_stand_in import Answer, ModelStandIn

from harness import Project

CALLS, CONCURRENCY = 240, 8
APP = """
import time

def answer(n, every=7):
    with open("../calls.log", "a") as log:
        print(n, file=log)
    time.sleep(0.02)
    return 1 / (n % 50) and n + (n % every == 0)
"""
ASKING_APP = """
import httpx

client = httpx.Client(trust_env=False, verify=False)

def answer(n):
    body = {{"model": "chat", "messages": [{{"role": "user", "content": str(n)}}]}}
    reply = client.post("{url}/v1/chat/completions", json=body).json()
    return 1 / (n % 50) and int(reply["choices"][0]["message"]["content"])
"""


def kill(project, arguments, is_time, delay):
    """The moment is drawn in work done, so that it does not depend on the machine's load."""
    with project.start(*arguments, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        while not is_time() and process.poll() is None:
            time.sleep(0.001)
        time.sleep(delay)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    while not gone(process.pid):
        time.sleep(0.005)


def gone(group):
    listed = subprocess.run(["ps", "-o", "stat=", "-g", str(group)], capture_output=True, text=True)
    return all(state.startswith("Z") for state in listed.stdout.split())


def verified_runs(project):
    has_store = any(project.path.glob("*/*.sqlite"))
    return project.call("verify", "--json", expect=0).json["runs"] if has_store else []


class Run:
    command = "run"

    def __init__(self, scratch):
        project = self.set_up(Project(scratch / "unbroken" / "project"))
        project.cli(self.command, expect=0)
        self.truth = self.metrics(project)

    def set_up(self, project):
        return project.set_up(APP, CALLS, concurrency={"system": CONCURRENCY})

    def calls(self, project):
        log = project.path.parent / "calls.log"
        return log.read_text().count("\n") if log.exists() else 0

    def metrics(self, project):
        project.call("gate", expect=0)
        return project.inspect()["metrics"]

    def trial(self, project, rng):
        """Where the kill fell, and how many calls were made twice."""
        calls, delay = rng.randint(1, CALLS), rng.uniform(0, 0.03)
        if rng.random() < 0.3:  # while it starts, or while it seals
            calls, delay = rng.choice([0, CALLS]), rng.uniform(0, 0.4)
        kill(self.set_up(project), [self.command], lambda: self.calls(project) >= calls, delay)
        runs = [project.inspect(run["run_id"]) for run in verified_runs(project)]
        moment = "after the calls"
        if not runs:
            moment = "before the run"
            project.cli(self.command, expect=0)
        elif any(run["completeness"] == "PARTIAL" for run in runs):
            moment = "during the calls"
            project.cli("resume", expect=0)
        assert (metrics := self.metrics(project)) == self.truth, (moment, metrics, self.truth)
        verified_runs(project)
        return moment, self.calls(project) - CALLS


class Sweep(Run):
    command = "sweep"

    def set_up(self, project):
        return project.set_up(
            APP,
            CALLS // 3,
            system={"params": {"every": 7}},
            variants={"every": [5, 7, 9]},
            concurrency={"system": CONCURRENCY},
        )

    def metrics(self, project):
        board = project.call("sweep", "--show", "latest", "--json", expect=0).json
        return [project.inspect(variant["run_id"])["metrics"] for variant in board["variants"]]


class ModelCalls(Run):
    def __init__(self, scratch):
        self.server = ModelStandIn().__enter__()
        self.server.answer = self.answer
        super().__init__(scratch)

    def answer(self, prompted):
        time.sleep(0.02)
        n = int(prompted.body["messages"][0]["content"])
        return Answer(str(n + (n % 7 == 0)))

    def set_up(self, project):
        self.server.requests.clear()
        app, system = ASKING_APP.format(url=self.server.url), {"replay": "always"}
        return project.set_up(app, CALLS, system=system, concurrency={"system": CONCURRENCY})

    def calls(self, project):
        return len(self.server.requests)

    def trial(self, project, rng):
        """Whichever run recorded a call, it is replayed once that run has been pruned."""
        outcome = super().trial(project, rng)
        project.call("prune", "--keep", 1, "--yes", expect=0)
        before = self.calls(project)
        project.cli("run", expect=0)
        assert self.calls(project) <= before + 1, "only the served model is checked"
        assert self.metrics(project) == self.truth
        return outcome


class Prune:
    CASES, VERSIONS = 1500, "aabbccdd"

    def __init__(self, scratch):
        project = self.original = Project(scratch / "unbroken" / "project")
        rows = [{"id": f"c{n}", "input": n, "expected": "words"} for n in range(self.CASES)]
        for version in self.VERSIONS:
            app = f"def answer(n): return f'{{n}} words of version {version}' * 8"
            project.set_up(app, rows, [], evaluators=[{"type": "contains", "criterion": "ok"}])
            project.cli("run", expect=0)
        self.bundle = self.exported(project)
        started = time.monotonic()
        self.copy_to(Project(scratch / "timed")).call("prune", "--keep", 1, "--yes", expect=0)
        self.seconds = time.monotonic() - started

    def copy_to(self, project):
        shutil.copytree(self.original.path, project.path, dirs_exist_ok=True)
        return project

    def exported(self, project):
        path = project.path.parent / "run.ndjson"
        content = "--include", "raw_inputs", "--include", "raw_outputs"
        project.call("export", "--output", path, *content, expect=0)
        return path.read_bytes()

    def trial(self, project, rng):
        log = self.copy_to(project).path / ".oloproof" / "store.sqlite-wal"
        is_time, delay = log.exists, rng.uniform(0, self.seconds)
        if rng.random() < 0.6:  # most of the time goes on reading, when a kill can do no harm
            is_time, delay = lambda: log.exists() and log.stat().st_size, rng.uniform(0, 0.02)
        kill(project, ["prune", "--keep", 1, "--yes"], is_time, delay)
        holds_old = b"version a" in project.store_bytes()
        left = len(verified_runs(project))
        assert left in (1, len(self.VERSIONS)) and self.exported(project) == self.bundle
        assert f"{self.CASES} hit/0 miss" in project.cli("run", expect=0).out
        project.call("prune", "--keep", 1, "--yes", expect=0)
        assert b"version a" not in project.store_bytes() and len(verified_runs(project)) == 1
        if left > 1:
            return "before the commit", 0
        return "before the file shrank" if holds_old else "after it shrank", 0


AUDITS = {"run": Run, "sweep": Sweep, "model": ModelCalls, "prune": Prune}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=AUDITS)
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    rng, most = random.Random(options.seed), 0
    for name in [options.only] if options.only else AUDITS:
        repeated = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch:
            audit = AUDITS[name](Path(scratch))
            for _ in range(options.kills):
                with tempfile.TemporaryDirectory() as folder:
                    moment, count = audit.trial(Project(Path(folder, "project")), rng)
                repeated[moment].append(count)
        for moment, counts in sorted(repeated.items()):
            print(f"{name}, {moment}: {len(counts)} kills, at most {max(counts)} calls repeated")
            most = max(most, *counts)
    return most > 2 * CONCURRENCY


if __name__ == "__main__":
    sys.exit(main())
