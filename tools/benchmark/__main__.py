"""Times Oloproof as whole processes, on fresh seeds, and prints Markdown tables. POSIX only.

    python tools/benchmark [features] [commands] [million] [history] [parallel] [text] [recording]

features  each system, evaluator family, method and reader, through the CLI and the SDK
commands  each command on a stored run
million   time and memory at 100,000 and 1,000,000 cases, and with outputs of 100 kB
history   a small run on an empty store, and on one with 1,000 runs and a million cases
parallel  a CPU-bound system on one and two processes, and the ceiling of a cluster's coordinator
text      CPU time of each dataset format and text evaluator, beside JSONL and its library alone
recording what recording adds to a model call, from one case's start to the next one's
viewer    `oloproof view` on 1,000 runs and 100,000 cases, and a 20,000-case report in Chromium

--large N sets the size of the suites, by default 10,000.
systems.py, beside this, holds `command` and `concurrency: auto` to their speeds.
"""

import argparse
import compileall
import json
import os
import statistics
import sys
from contextlib import ExitStack, chdir
from dataclasses import replace
from pathlib import Path

from features import FEATURES, PLAIN, calling_a_model
from free_text import text_rows
from sweeping import with_oloproof, with_promptfoo
from timing import free_port, project, serving, timed

HERE = Path(__file__).resolve().parent
SMALL = 20


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def growth(times):
    return [*(f"{t.seconds:.2f}" for t in times), f"{times[-1].seconds / times[-2].seconds:.1f}×"]


def features(large):
    port, sizes = free_port(), (SMALL, large, 10 * large)
    heading("Seconds", *(f"{n:,} cases" for n in sizes), "Growth", "SDK, by size, against the CLI")
    with serving(port, sys.executable, HERE / "endpoint.py", port) as address:
        for name, feature in FEATURES.items():
            cli, sdk = [], []
            for size in sizes:
                with project(
                    feature, max(size // feature.share, SMALL), f"http://{address}"
                ) as folder:
                    cli.append(timed(folder, "run"))
                    if "http" not in feature.system:
                        through = timed(folder, HERE / "through_sdk.py", program=sys.executable)
                        sdk.append(f"{through.seconds / cli[-1].seconds:.2f}×")
            line(
                name + " (a tenth of the cases)" * (feature.share > 1), *growth(cli), " ".join(sdk)
            )


def candidate(folder):
    config = (folder / "oloproof.yaml").read_text()
    changed = config.replace("app:answer", "app:candidate").replace('"1"', '"2"')
    (folder / "candidate.yaml").write_text(changed)
    return "run", "--config", "candidate.yaml"


def command_timings(size):
    with project(PLAIN, size) as folder:
        timed(folder, "run")
        (folder / "other").mkdir()
        policy = json.loads((folder / "release.yaml").read_text())
        exact = policy | {"difference_method": "exact_paired_score@1"}
        (folder / "exact.yaml").write_text(json.dumps(exact))
        scores = (f"c{n},label,{n % 9 > 0}\n" for n in range(size))
        (folder / "scores.csv").write_text("case_id,criterion,passed\n" + "".join(scores))
        steps = [
            "run",
            " ".join(candidate(folder)),
            "gate latest",
            "compare latest latest~1",
            "compare latest latest~1 --policy exact.yaml",
            "plan latest",
            "runs",
            "inspect latest",
            "inspect latest --failures",
            "inspect latest --case c7",
            "report latest --html r.html",
            "report latest --html r.html --include-content",
            "replay latest",
            "log latest",
            "verify latest",
            "export latest --output b.gz --include raw_inputs --include raw_outputs",
            "import b.gz --config other/oloproof.yaml",
            "labels export latest --criterion label --failures --out l.csv",
            "rebuild",
            "erase --case c7 --yes",
            "scores import scores.csv",
        ]
        return {step: timed(folder, *step.split()) for step in steps}


def commands(large):
    sizes = SMALL, large, 10 * large
    heading("Seconds", *(f"{n:,} cases" for n in sizes), "Growth")
    columns = [command_timings(size) for size in sizes]
    for step in columns[0]:
        times = [column[step] for column in columns]
        line(f"`{step}`", *growth(times))


def million(_):
    def timings(feature, size):
        with project(feature, size) as folder:
            steps = {
                "run": ["run"],
                "cached run": ["run"],
                "gate": ["gate", "latest"],
                "a second system": candidate(folder),
                "compare": ["compare", "latest", "latest~1"],
                "verify": ["verify", "latest"],
                "export": ["export", "--output", "b.ndjson", "--include", "raw_outputs"],
                "report": ["report", "latest", "--html", "r.html", "--include-content"],
            }
            return {name: timed(folder, *step) for name, step in steps.items()}

    columns = [timings(PLAIN, 10**5), timings(PLAIN, 10**6)]
    columns.append(timings(replace(PLAIN, system={"callable": "app:bulky"}), 5000))
    heading(
        "", "100,000 cases", "1,000,000 cases", "5,000 outputs of 100 kB", "Time a case, 1M to 100k"
    )
    for name in columns[0]:
        cells = [f"{c[name].seconds:.1f} s, {c[name].megabytes:.0f} MB" for c in columns]
        line(name, *cells, f"{columns[1][name].seconds / columns[0][name].seconds / 10:.2f}×")


def history(_):
    import oloproof
    from oloproof.evaluators import ExactMatch

    with project(PLAIN, SMALL) as empty, project(PLAIN, SMALL) as full:
        for folder in empty, full:
            timed(folder, "init", "--example", "support_bot", "bot")
        with chdir(full / "bot"):
            for run in range(1000):
                oloproof.evaluate(
                    system=oloproof.system(name="past", version=str(run))(lambda n: n),
                    dataset=({"id": n, "input": n, "expected": n} for n in range(1000)),
                    evaluators=[ExactMatch(criterion="same")],
                )
        heading("Median of 9, seconds", "Empty store", "1,000 runs of 1,000 cases", "Ratio")
        for step in ["run", "--no-cache"], ["run"], ["runs"]:
            pairs = [[timed(f / "bot", *step).seconds for f in (empty, full)] for _ in range(9)]
            a, b = map(statistics.median, zip(*pairs, strict=True))
            line(f"`{' '.join(step)}`", f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f}×")


def parallel(large):
    heading("", "Seconds", "")
    with project(replace(PLAIN, system={"callable": "app:heavy"}), 2000) as folder:
        threads = timed(folder, "run", "--no-cache").seconds
        line("A CPU-bound system, 2,000 cases, in threads", f"{threads:.1f}", "")
        for count in 1, 2:
            took = timed(folder, "run", "--no-cache", "--processes", count).seconds
            line(f"`--processes {count}`", f"{took:.1f}", f"{threads / took:.2f}× faster")
    port, cases = free_port(), 4 * large
    dask = sys.executable, "-m", "dask"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with project(PLAIN, cases) as folder, ExitStack() as stack:
        address = stack.enter_context(serving(port, *dask, "scheduler", "--port", port, *local))
        stack.enter_context(
            serving(0, *dask, "worker", address, "--nthreads", 4, "--no-nanny", *local)
        )
        for option in ("--processes", 2), ("--cluster", address):
            took = timed(folder, "run", "--no-cache", *option).seconds
            line(
                f"An instant system, {cases:,} cases, `{option[0]}`",
                f"{took:.1f}",
                f"{cases / took:,.0f} a second",
            )


def recording(large):
    heading("A call through the openai package, best of 5", "Unrecorded", "Recorded", "Added")
    for wait_ms, cases in (0, large // 4), (10, large // 40):
        port, took = free_port(), {"unrecorded": [], "recorded": []}
        with serving(port, sys.executable, HERE / "endpoint.py", port, wait_ms) as address:
            for name in [*took] * 5:
                with project(calling_a_model(name), cases, f"http://{address}") as folder:
                    timed(folder, "run")
                    took[name].append(float((folder / "ms.txt").read_text()))
        off, on = map(min, took.values())
        added = f"{on - off:.2f} ms, {on / off - 1:.1%}"
        line(f"The model takes {wait_ms} ms", f"{off:.2f} ms", f"{on:.2f} ms", added)


def text(large):
    sizes = large, 10 * large
    heading("CPU seconds", *(f"{n:,}" for n in sizes), "Growth", "÷ JSONL", "÷ its library alone")
    for row in text_rows(sizes):
        line(*row)


def viewer(large):
    from viewing import rows

    heading("Viewer", "Seconds", "The server's CPU seconds", "Target")
    for name, *figures in rows(10 * large, reported=2 * large):
        line(name, *("" if figure is None else f"{figure:.2f}" for figure in figures))


def rival(python):
    heading("Median of 3, seconds", "Oloproof", "pydantic-evals", "Ratio")
    script = HERE / "through_pydantic_evals.py"
    for cases in 5_000, 20_000:
        pairs = []
        for _ in range(3):
            with project(PLAIN, cases) as folder:
                pairs.append(
                    [timed(folder, "run").seconds, timed(folder, script, program=python).seconds]
                )
        a, b = map(statistics.median, zip(*pairs, strict=True))
        line(f"{cases:,} cases", f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}×")


def beside_promptfoo(program, cases, rounds):
    heading(f"Median of {rounds}, seconds", "Oloproof", "promptfoo", "Share of its time")
    port = free_port()
    with serving(port, sys.executable, HERE / "endpoint.py", port) as address:
        url = f"http://{address}"
        pairs = [
            (with_oloproof(url, cases), with_promptfoo(url, cases, program)) for _ in range(rounds)
        ]
    a, b = map(statistics.median, zip(*pairs, strict=True))
    line(f"6 variants, {cases:,} cases", f"{a:.2f}", f"{b:.2f}", f"{a / b:.0%}")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (features, commands, million, history, parallel, text, recording, viewer)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--large", type=int, default=10_000)
    parser.add_argument("--rival", metavar="PYTHON", help="time only beside its pydantic-evals")
    parser.add_argument(
        "--promptfoo",
        metavar="PROGRAM",
        help="time only a sweep, beside it; it needs Node.js 22.22",
    )
    parser.add_argument("--sweep-cases", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="of that sweep")
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    for package in "oloproof", "events", "projections":
        compileall.compile_dir(HERE.parents[1] / package, quiet=1)
    if options.rival:
        rival(options.rival)
    if options.promptfoo:
        beside_promptfoo(options.promptfoo, options.sweep_cases, options.rounds)
    for chosen in [] if options.rival or options.promptfoo else options.parts:
        parts[chosen](options.large)
