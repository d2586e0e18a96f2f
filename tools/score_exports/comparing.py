"""Sets what `scores import` makes of each file beside the tool's own figures."""

import json
import subprocess
import sys
import tempfile
from math import isclose
from pathlib import Path
from typing import Any, NamedTuple

from oloproof.importers.inspect_ai import zipfile

POLICY = "require_validated_evaluators: false\nrules: [{id: floor, metric: pass, min: 0.45}]\n"


class Check(NamedTuple):
    what: str
    ours: Any
    expected: Any

    @property
    def agrees(self):
        if isinstance(self.ours, float) and isinstance(self.expected, int | float):
            return isclose(self.ours, self.expected, abs_tol=1e-9)
        return self.ours == self.expected


def imported(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "floor.yaml").write_text(POLICY)
        command = [sys.executable, "-m", "oloproof", "scores", "import", "--json", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def measured(path):
    done = imported(path)
    if not done.stdout:
        sys.exit(done.stderr)
    return {metric["metric"]: metric for metric in json.loads(done.stdout)["metrics"]}


def criterion(name):
    return name.lower().replace(" ", "_")


def inspect_figures(path):
    if path.suffix == ".eval":
        with zipfile.ZipFile(path) as archive:
            log = json.loads(archive.read("header.json"))
    else:
        log = json.loads(path.read_bytes())
    if log["status"] != "success":
        yield Check(f"{path.name}, exit code", imported(path).returncode, 5)
        return
    first, *_ = log["eval"]["config"].get("epochs_reducer") or [None]
    figures = {}
    for score in log["results"]["scores"]:
        key = None if score["name"] == score["scorer"] else score["name"]
        reducer = None if score.get("reducer") == first else score["reducer"]
        name = ".".join(filter(None, [score["scorer"], key, reducer]))
        figures[name] = next(iter(score["metrics"].values()))["value"]
    ours = measured(path)
    yield Check(f"{path.name}, criteria", sorted(ours), sorted(figures))
    for name in figures.keys() & ours.keys():
        yield Check(f"{path.name}, {name}", ours[name]["estimate"], figures[name])


def deepeval_figures(path):
    run, ours = json.loads(path.read_bytes())["testRunData"], measured(path)
    rate = run["testPassed"] / (run["testPassed"] + run["testFailed"])
    questions = len({test["input"] for test in run["testCases"]})
    yield Check(f"{path.name}, pass", ours["pass"]["estimate"], rate)
    yield Check(f"{path.name}, cases", ours["pass"]["n_eligible"], questions)
    for metric in run["metricsScores"]:
        name = criterion(metric["metric"].replace(" [GEval]", "_geval")) + ".score"
        mean = sum(metric["scores"]) / len(metric["scores"])
        yield Check(f"{path.name}, {name}", ours[name]["estimate"], mean)


def promptfoo_figures(path):
    """The JSON holds the figures of both forms. Its errors are our missing cases."""
    document = json.loads(path.read_bytes())
    totals = document["results"]["prompts"][0]["metrics"]
    graded = totals["testPassCount"] + totals["testFailCount"]
    figures = {"pass": totals["testPassCount"] / graded, "score": totals["score"] / graded}
    for name, total in totals["namedScores"].items():
        figures[f"{criterion(name)}.score"] = total / totals["namedScoreWeights"][name]
    tests = {json.dumps(result["testCase"]["vars"]) for result in document["results"]["results"]}
    # A case with one repeat cut off is missing here, while promptfoo counts its other repeat.
    comparable = not (totals["testErrorCount"] and document["runtimeOptions"]["repeat"] > 1)
    for file in path, path.with_suffix(".jsonl"):
        ours = measured(file)
        yield Check(f"{file.name}, cases", ours["pass"]["n_eligible"], len(tests))
        scored = sorted(name for name in ours if name.endswith("score"))
        yield Check(f"{file.name}, scores", scored, sorted(figures.keys() - {"pass"}))
        for name in figures.keys() & ours.keys() if comparable else ():
            yield Check(f"{file.name}, {name}", ours[name]["estimate"], figures[name])


EXIT_CODES = {
    "inspect/plain.json inspect/plain.eval": 0,
    "inspect/match-begin.json inspect/match-end.json": 2,
    "inspect/grader-strict.json inspect/grader-lenient.json": 2,
    "inspect/epochs-max.json inspect/epochs-at_least_3.json": 2,
    "deepeval/polite.json deepeval/polite-again.json": 0,
    "deepeval/polite.json deepeval/any.json": 2,
    "deepeval/flaky.json --policy floor.yaml --cases 5": 3,
    "deepeval/crashing.json --policy floor.yaml": 3,
    "deepeval/crashing.json --policy floor.yaml --cases 20": 3,
    "deepeval/crashing.json --policy floor.yaml --cases 10": 0,
    "promptfoo/plain.json promptfoo/plain.jsonl": 0,
    "promptfoo/plain.json promptfoo/transformed.json": 2,
    "promptfoo/plain.json --policy floor.yaml": 0,
    "promptfoo/repeated.json --policy floor.yaml": 0,
    "promptfoo/plain.jsonl --policy floor.yaml": 3,
    "promptfoo/plain.jsonl --policy floor.yaml --cases 40": 0,
    "promptfoo/killed.jsonl --policy floor.yaml": 3,
    "promptfoo/killed.jsonl --policy floor.yaml --cases 40": 3,
    "promptfoo/plain.jsonl promptfoo/killed.jsonl --policy floor.yaml": 3,
}


def checks(out):
    for tool, figures in (
        ("inspect", inspect_figures),
        ("deepeval", deepeval_figures),
        ("promptfoo", promptfoo_figures),
    ):
        for path in sorted((out / tool).iterdir()):
            if path.suffix in (".json", ".eval") and path.name != "config.json":
                yield from figures(path)
    for command, code in EXIT_CODES.items():
        arguments = [out / word if "/" in word else word for word in command.split()]
        yield Check(f"the exit code of {command}", imported(*arguments).returncode, code)
