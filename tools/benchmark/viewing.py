"""The viewer on a large store, and a large report in Chromium. Each row has its target."""

import json
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx
import psutil
from features import PLAIN
from timing import COMMAND, project, timed

OPENING = {
    "the list of runs": "",
    "a run's summary": "runs/latest",
    "its search index": "runs/latest/cases?only=index",
    "a comparison's summary": "runs/latest/against/latest~1",
    "the comparison's search index": "runs/latest/against/latest~1/cases?only=index",
}
ONCE_OPEN = [
    "",
    "?gate=BLOCK&page=2",
    "runs/latest",
    "runs/latest/cases",
    "runs/latest/cases?only=rows&start=5000",
    "runs/latest/cases?only=page&show=passed",
    "runs/latest/cases?only=page&sort=latency",
    "runs/latest/cases?only=page&search=parcel+late",
    "runs/latest/cases?only=page&search=nowhere",
    "runs/latest/cases?only=case&case=c777",
    "runs/latest/against/latest~1",
    "runs/latest/against/latest~1/cases?show=broken",
    "runs/latest/against/latest~1/cases?only=page&search=parcel+late&sort=latency",
]


def fill(folder, runs):
    """Many small runs, and then a baseline and a candidate on the project's own cases."""
    import oloproof
    from oloproof.evaluators import ExactMatch

    with chdir(folder):
        for run in range(runs - 2):
            oloproof.evaluate(
                system=oloproof.system(name="past", version=str(run))(lambda n: n),
                dataset=[{"id": n, "input": n, "expected": n} for n in range(10)],
                evaluators=[ExactMatch(criterion="same")],
            )
    timed(folder, "run")
    config = json.loads((folder / "oloproof.yaml").read_text())
    config["system"]["callable"] = "app:candidate"
    (folder / "oloproof.yaml").write_text(json.dumps(config))
    timed(folder, "run")


@contextmanager
def clocks(process):
    """Gives the seconds that passed, and those that the process spent on a CPU."""
    spent, start, used = [], time.perf_counter(), sum(process.cpu_times()[:2])
    yield spent
    spent += [time.perf_counter() - start, sum(process.cpu_times()[:2]) - used]


def viewer_rows(folder):
    start = time.perf_counter()
    command = [COMMAND, "view", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            url, process = viewer.stdout.readline().strip(), psutil.Process(viewer.pid)
            yield "Start", time.perf_counter() - start, sum(process.cpu_times()[:2]), 1
            steps = [(f"Open {name}", path, None) for name, path in OPENING.items()]
            with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
                for name, path, target in steps + [(f"`/{p}`", p, 0.3) for p in ONCE_OPEN]:
                    with clocks(process) as spent:
                        client.get(path).raise_for_status()
                    yield name, *spent, target
        finally:
            viewer.kill()


def report_rows(folder):
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from browser import chromium

    timed(folder, "run")
    written = timed(folder, "report", "--html", "r.html", "--include-content")
    megabytes = (folder / "r.html").stat().st_size / 1e6
    yield f"Write the report ({megabytes:.0f} MB)", written.seconds, None, None
    with chromium() as browser:
        page, start = browser.new_page(), time.perf_counter()
        page.goto((folder / "r.html").as_uri())
        page.wait_for_selector(".case")
        yield "Open the report", time.perf_counter() - start, None, 2
        start = time.perf_counter()
        page.fill("#explorer-search", "nowhere")
        page.wait_for_selector("text=No case matches")
        yield "Search it for the first time", time.perf_counter() - start, None, None


def rows(cases=100_000, runs=1000, reported=20_000):
    """What was done, its seconds, the server's CPU seconds, and the target."""
    with project(PLAIN, cases) as folder:
        fill(folder, runs)
        yield from viewer_rows(folder)
    with project(PLAIN, reported) as folder:
        yield from report_rows(folder)
