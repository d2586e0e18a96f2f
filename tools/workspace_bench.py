"""Times a workspace on loopback: a large push, many clients at once, and pages over many runs.

    python tools/workspace_bench.py [--cases 20000] [--clients 20] [--runs 1000]

It exits 1 if a target is missed. Wall-clock figures need a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import quantiles

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import Project
from oloproof.store.project import ProjectStore
from oloproof.workspace.client.connection import Connection
from oloproof.workspace.client.uploading import push_run
from workspace_harness import Served, Team

APP = "def answer(n): return str(n if n % 20 else -1)"
EVALUATORS = [
    {"type": "exact_match", "criterion": "ok"},
    {"type": "contains", "criterion": "mentions"},
    {"type": "regex", "criterion": "digits", "pattern": r"^\d+$"},
]
RULES = [{"metric": "ok", "min": 0.8}, {"metric": "ok", "kind": "non_inferiority", "margin": 0.1}]
PAGE_TARGET_MS = 200


def project_of(folder, team, cases):
    rows = [
        {"id": f"c{n}", "input": n, "expected": str(n), "metadata": {"part": f"p{n % 4}"}}
        for n in range(cases)
    ]
    project = Project(folder).set_up(
        APP, rows, RULES, evaluators=EVALUATORS, slices=["metadata.part"]
    )
    project.edit("oloproof.yaml", "project: test", f"project: {folder.name}")
    project.env = team.env()
    return project


def pinned(project):
    for command in (["run"], ["policy", "set", "release.yaml"], ["policy", "baseline", "latest"]):
        project.cli(*command, expect=0)
    return project


def timed(project, *command):
    """Wall-clock seconds, and the command's own CPU seconds."""
    before, start = os.times(), time.perf_counter()
    project.cli(*command, expect=0)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def server_cpu(served):
    """Seconds so far, where /proc says."""
    stat = Path(f"/proc/{served.process.pid}/stat")
    ticks = stat.read_text().rpartition(")")[2].split()[11:13] if stat.exists() else ()
    return sum(map(int, ticks)) / 100


def large_push(folder, team, cases):
    project, met = pinned(project_of(folder / "large", team, cases)), True
    for egress in ("", "raw_inputs, raw_outputs, judge_rationales, system_config"):
        with (project.path / "oloproof.yaml").open("a") as settings:
            settings.write(f"egress: [{egress}]\n" if egress else "")
        ran, ran_cpu = timed(project, "run", "--no-cache")
        before = server_cpu(team.served)
        pushed, client_cpu = timed(project, "push", "--gate")
        print(
            f"{cases:,} cases, {'with' if egress else 'no'} content: run {ran:.2f} s "
            f"(CPU {ran_cpu:.2f}); pushed, verified and decided in {pushed:.2f} s (CPU: client "
            f"{client_cpu:.2f}, server {server_cpu(team.served) - before:.2f}): "
            f"{pushed / ran:.2f} times the run"
        )
        met &= pushed < 2 * ran
    return met


def make_runs(project, count):
    """In one process, since starting one for each would take most of the time."""
    script = (
        "from oloproof.cli.app import execute\n"
        f"for _ in range({count}): assert execute(['run', '--no-cache']) == 0"
    )
    subprocess.run(
        [sys.executable, "-c", script], cwd=project.path, stdout=subprocess.DEVNULL, check=True
    )
    with ProjectStore.of(project.path) as store:
        return list(store.journal.runs)[-count:]


def many_clients(folder, team, clients):
    project = pinned(project_of(folder / "crowd", team, 500))
    runs, start = make_runs(project, clients), time.perf_counter()
    pushes = [project.start("push", run, "--gate") for run in runs]
    allowed = sum(push.communicate() and push.returncode == 0 for push in pushes)
    took, stored = time.perf_counter() - start, len(set(runs) & set(team.runs()))
    project.cli("admin", "--data", team.served.data, "verify", expect=0)
    print(f"{clients} clients at once: {stored} stored, {allowed} allowed, in {took:.1f} s")
    return stored == allowed == clients


def pages(folder, team, count):
    project = pinned(project_of(folder / "busy", team, 200))
    runs = make_runs(project, count)
    with (
        ProjectStore.of(project.path) as store,
        Connection(team.served.url, team.owner) as connection,
    ):
        baseline = next(iter(store.journal.runs))
        for run in runs:
            push_run(connection, store, run, ())
    times, before = defaultdict(list), server_cpu(team.served)
    with team.http(cookie=team.cookie("bench", "owner")) as http:
        for turn in range(100):
            run = runs[turn * 37 % count]  # mostly runs that the server has not kept folded
            for name, path in {
                "projects": "",
                "project": f"/project?project=busy&page={turn % 10 + 1}",
                "run": f"/runs/{run}",
                "cases": f"/runs/{run}/cases?show=failed",
                "comparison": f"/runs/{run}/against/{baseline}",
                "audit trail": f"/audit?page={turn % 10 + 1}",
                "settings": "/settings",
            }.items():
                start = time.perf_counter()
                http.get(team.pages + path).raise_for_status()
                times[name].append(1000 * (time.perf_counter() - start))
    slow = {name: quantiles(taken, n=20)[-1] for name, taken in times.items()}
    each = 1000 * (server_cpu(team.served) - before) / sum(map(len, times.values()))
    print(f"{count:,} runs of 200 cases, 95th percentile (server CPU {each:.0f} ms a page):")
    for name, taken in slow.items():
        print(f"  {name}: {taken:.0f} ms")
    return max(slow.values()) < PAGE_TARGET_MS


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("cases", 20_000), ("clients", 20), ("runs", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default, help="0 skips this part")
    sizes = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("OLOPROOF_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, Served(Path(scratch) / "data") as served:
        team = Team(served)
        parts = (large_push, sizes.cases), (many_clients, sizes.clients), (pages, sizes.runs)
        missed = [p.__name__ for p, size in parts if size and not p(Path(scratch), team, size)]
    print(f"Missed: {', '.join(missed)}" if missed else "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
