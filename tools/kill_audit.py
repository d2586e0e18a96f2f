#!/usr/bin/env python
"""Kills runs with SIGKILL at random moments, and checks what `verify` and `resume` make of them.

    tools/kill_audit.py [--kills 200] [--seed 0]

The system takes 20 ms a call. The store must open and verify, the resumed run must have the
metrics of an unbroken one, and no more calls may be repeated than twice the concurrency.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("oloproof"))
CASES, CONCURRENCY = 240, 8
APP = """
import time

def answer(n):
    with open("calls.log", "a") as log:
        print(n, file=log)
    time.sleep(0.02)
    return 1 / (n % 50) and n + (n % 7 == 0)
"""
FILES = {
    "oloproof.yaml": {
        "project": "kills",
        "dataset": "cases.jsonl",
        "system": {"name": "slow", "callable": "app:answer"},
        "evaluators": [{"type": "exact_match", "criterion": "ok"}],
        "concurrency": {"system": CONCURRENCY},
    },
    "release.yaml": {"rules": [{"id": "floor", "metric": "ok", "min": 0.7}]},
}


def set_up(folder):
    (folder / "app.py").write_text(APP)
    rows = (json.dumps({"id": f"c{n}", "input": n, "expected": n}) for n in range(CASES))
    (folder / "cases.jsonl").write_text("\n".join(rows))
    for name, content in FILES.items():
        (folder / name).write_text(json.dumps(content))


def command(folder, *arguments):
    done = subprocess.run([COMMAND, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, (arguments, done.returncode, done.stdout, done.stderr)
    return json.loads(
        done.stdout.splitlines()[-1] if arguments[0] in ("run", "resume") else done.stdout
    )


def trial(calls, delay, truth):
    """Where the kill fell, and how many calls were made twice."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        set_up(folder)
        quiet = {"stdout": subprocess.DEVNULL, "start_new_session": True}
        with subprocess.Popen([COMMAND, "run"], cwd=folder, **quiet) as process:
            # The moment is drawn in calls made, so that it does not depend on the machine's load.
            log = folder / "calls.log"
            while calls and (not log.exists() or log.read_text().count("\n") < calls):
                time.sleep(0.002)
            time.sleep(delay)
            os.killpg(process.pid, signal.SIGKILL)
        while not gone(process.pid):
            time.sleep(0.005)
        runs = command(folder, "verify", "--json")["runs"] if any(folder.glob("*/*.sqlite")) else []
        if not runs:
            moment, result = "before the run", command(folder, "run", "--json")
        elif command(folder, "inspect", "--json")["completeness"] == "PARTIAL":
            moment, result = "during the calls", command(folder, "resume", "--json")
        else:
            moment, result = "after the calls", command(folder, "inspect", "--json")
            command(folder, "gate", "--json")
        assert result["metrics"] == truth, (delay, result)
        command(folder, "verify", "--json")
        return moment, len((folder / "calls.log").read_text().split()) - CASES


def gone(group):
    listed = subprocess.run(["ps", "-o", "stat=", "-g", str(group)], capture_output=True, text=True)
    return all(state.startswith("Z") for state in listed.stdout.split())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    with tempfile.TemporaryDirectory() as scratch:
        set_up(Path(scratch))
        truth = command(scratch, "run", "--json")["metrics"]
    rng = random.Random(options.seed)
    moments = [
        (rng.randint(1, CASES), rng.uniform(0, 0.03))
        if rng.random() < 0.7
        else (rng.choice([0, CASES]), rng.uniform(0, 0.4))  # while it starts, or while it seals
        for _ in range(options.kills)
    ]
    trials = [trial(*moment, truth) for moment in moments]
    for moment in sorted({moment for moment, _ in trials}):
        repeated = [count for when, count in trials if when == moment]
        print(f"{moment}: {len(repeated)} kills, at most {max(repeated)} calls repeated")
    return max(count for _, count in trials) > 2 * CONCURRENCY


if __name__ == "__main__":
    sys.exit(main())
