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
    # Relevance may be a plain list of ids.
    "config-bad-dataset": {13: {"exit": 0}},
    # Given a policy with only run rules, `compare` decides them, where the case expects a refusal.
    "compare-non-inferiority": {7: {"exit": 0}},
    # A 400 and a fourth 500 are no outage, so a rerun does not draw them again.
    "http-system-errors": {
        4: {
            "exit": 3,
            "platform.lower": 0.621073173454686,
            "platform.counts": [20, 20, 17, 3],
            "rule rate": ["INSUFFICIENT_EVIDENCE", "interval_overlaps_threshold"],
            "rule count": ["INSUFFICIENT_EVIDENCE", "missing_could_change_outcome"],
        }
    },
}
"""By case and step: our values, where we differ on purpose from those recorded."""


def copy_of(folder, target):
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        (target / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file.relative_to(folder))
    return target


def with_our_values(folder, target):
    case, steps = (
        json.loads((folder / f"{n}.json").read_text("utf-8")) for n in ("case", "expect")
    )
    for step, values in DEPARTURES.get(folder.name, {}).items():
        steps[step - 1] |= values
    if folder.name == "judge-validation-required":
        # It compares a system with itself as `latest~1`, which only ids may. So the second run
        # is of another version, which answers alike.
        config = (target / "oloproof.yaml").read_text("utf-8")
        (target / "next.yaml").write_text(
            config.replace("  callable:", "  version: next\n  callable:")
        )
        case["steps"].insert(3, {"copy": ["next.yaml", "oloproof.yaml"]})
        steps.insert(3, {})
    if folder.name == "sdk":
        # The SDK reuses outputs only with cache="version".
        facts = (target / "rows.jsonl").read_text("utf-8")
        (target / "rows.jsonl").write_text(facts.replace("[23,23]", "[0,23]"), "utf-8")
    (target / "case.json").write_text(json.dumps(case), "utf-8")
    (target / "expect.json").write_text(json.dumps(steps), "utf-8")
    return target


@folders_with("case.json")
def test_case_gives_its_recorded_results(folder, tmp_path):
    case = with_our_values(folder, copy_of(folder, tmp_path / folder.name))
    command = [sys.executable, CONFORMANCE / "check.py", "--bin", quick_command(), case]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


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
        project = Project(copy_of(folder, tmp_path / config.partition(".")[0]))
        assert project.cli("run", "--config", config).code != 2
        assert_holds(tables_of(project.inspect("latest", "--config", config)), want, config)
