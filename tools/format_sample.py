"""Writes the committed sample of the present format, once, when that format is released.

    .venv/bin/python tools/format_sample.py

A sample is never written again: later releases are tested on opening it.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec import json as schemas

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import apsw

from harness import ROOT, Project
from oloproof_events.bundle import Header
from oloproof_events.chain import FORMAT_VERSION
from oloproof_events.journal import JournalEvent
from oloproof_events.run import RunEvent
from oloproof_events.vocabulary import Category
from workspace_harness import Served, Team

SAMPLES = ROOT / "tests" / "formats"


def shapes():
    """Each stored type with its fields, and each stored word."""
    _, components = schemas.schema_components([RunEvent, JournalEvent, Header])
    return {
        name: sorted(part.get("properties") or part.get("enum") or [])
        for name, part in sorted(components.items())
    }


def pack(store, target):
    with tempfile.TemporaryDirectory() as scratch:
        db = apsw.Connection(str(store))
        db.execute("VACUUM INTO ?", (str(Path(scratch, "copy")),))
        db.close()
        target.write_bytes(gzip.compress(Path(scratch, "copy").read_bytes(), mtime=0))


def fill(scratch, sample):
    def example(name, **env):
        project = Project(scratch / name)
        project.env = {"OLOPROOF_HOME": str(scratch / "home"), **env}
        project.cli("init", "--example", name, expect=0)
        return project

    for name in "agent", "predictive", "support_bot":
        example(name).cli("run")
    bot = example("classification")
    for _ in range(2):
        bot.cli("run", expect=0)
    bot.cli("compare", "latest", "latest~2", "--policy", "compare.yaml", expect=3)
    bot.cli("erase", "--case", "refund_04", "--yes", expect=0)

    judged = example("judged_answers")
    judged.cli("run", expect=3)
    judged.cli("labels", "export", "--sample", 90, "--seed", 1, "--out", "labels.csv", expect=0)
    subprocess.run([sys.executable, "fill_in.py", "labels.csv"], cwd=judged.path, check=True)
    judged.cli("labels", "import", "labels.csv", "--by", "example-script", expect=0)
    judged.cli("evaluators", "validate", "correct", "--by", "example-script", expect=0)
    judged.cli("gate", expect=0)

    signer = bot.cli("runner", "keygen", "--output", scratch / "runner.pem", expect=0).out.strip()
    rag = example("rag", OLOPROOF_RUNNER_KEY=str(scratch / "runner.pem"))
    rag.cli("run")
    everything = [word for category in Category for word in ("--include", category)]
    rag.cli("export", "--output", sample / "run.ndjson.gz", *everything, expect=0)

    with Served(scratch / "data") as served:
        team = Team(served, "sample")
        rag.env |= team.env()
        rag.cli("policy", "set", "release.yaml", "--require-runner", expect=0)
        rag.cli("runner", "register", signer, "--name", "sample", expect=0)
        pushed = rag.cli("push", "--json", expect=0).json["gate"]
    pack(next((scratch / "data").rglob("store.sqlite")), sample / "workspace.sqlite.gz")
    pack(scratch / "home" / "store.sqlite", sample / "store.sqlite.gz")
    runs = bot.cli("runs", "--json").json
    return {
        "runs": {run["run_id"]: [run["head"], run["exit_code"]] for run in runs},
        "signer": signer,
        "pushed": {"run": runs[0]["run_id"], "gate": pushed},
        "shapes": shapes(),
    }


if __name__ == "__main__":
    folder = SAMPLES / str(FORMAT_VERSION)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as work:
        (folder / "facts.json").write_text(json.dumps(fill(Path(work), folder), indent=1) + "\n")
