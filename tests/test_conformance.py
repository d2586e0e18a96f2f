"""Small projects with recorded results, which lie beside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from harness import SHARED, Project, needs_shared, quick_command

CONFORMANCE = SHARED / "conformance"
COUNTS = ("n_total", "n_eligible", "n_observed", "n_missing")
pytestmark = needs_shared


def folders_with(name):
    found = sorted(path.parent for path in CONFORMANCE.glob(f"cases/*/{name}"))
    return pytest.mark.parametrize("folder", found, ids=[folder.name for folder in found])


DEPARTURES = {
    # Given a policy with only run rules, `compare` decides them, where the case expects a refusal.
    "compare-non-inferiority": ["step 7: exit: expected 2, got 0"],
}


@folders_with("case.json")
def test_case_gives_its_recorded_results(folder):
    command = [sys.executable, CONFORMANCE / "check.py", "--bin", quick_command(), folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert "conformance:" in done.stdout, done.stderr
    problems = [line.strip() for line in done.stdout.splitlines() if line.startswith("  step")]
    assert problems == DEPARTURES.get(folder.name, [])


def tables_of(document):
    overall = [metric for metric in document["metrics"] if metric["scope"] == "global"]
    return {
        "exclusions": {
            metric["metric"]: {item["reason"]: item["count"] for item in metric["exclusions"]}
            for metric in overall
            if metric["exclusions"]
        },
        "slices": {
            f"{metric['metric']}[{metric['scope']}]": {
                "estimate": metric["estimate"],
                "counts": [metric[count] for count in COUNTS],
                "has_interval": metric["interval"] is not None,
            }
            for metric in document["metrics"]
            if metric not in overall
        },
        "predictive": document["predictive"],
    }


def assert_holds(got, want, where):
    """Only the keys that `want` names are compared."""
    if isinstance(want, dict):
        for key, value in want.items():
            assert key in got, f"{where} has no {key}"
            assert_holds(got[key], value, f"{where}/{key}")
    elif isinstance(want, list):
        for at, pair in enumerate(zip(got, want, strict=True)):
            assert_holds(*pair, f"{where}/{at}")
    else:
        assert got == (pytest.approx(want, abs=1e-6) if isinstance(want, float) else want), where


@folders_with("tables.json")
def test_case_gives_its_recorded_tables(folder, tmp_path):
    for config, want in json.loads((folder / "tables.json").read_text("utf-8")).items():
        project = Project(tmp_path / config.partition(".")[0])
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            target = project.path / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
        assert project.cli("run", "--config", config).code != 2
        assert_holds(tables_of(project.inspect("latest", "--config", config)), want, config)
