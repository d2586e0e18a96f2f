"""Writes the committed sample of the present format, once, when that format is released.

    .venv/bin/python tools/format_sample.py

A sample is never written again: later releases are tested on opening it.
"""

import gzip
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import get_args

from msgspec import json as schemas

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import apsw

from harness import ROOT
from oloproof.traces.received import ReceivedSpan
from oloproof_events.bundle import Header
from oloproof_events.chain import FORMAT_VERSION
from oloproof_events.journal import JournalEvent
from oloproof_events.model_calls import StoredReply, StoredRequest
from oloproof_events.pruning import EventPruned
from oloproof_events.run import RunEvent
from oloproof_events.storage.store import Store
from oloproof_events.traces import SpansReceived

SAMPLES = ROOT / "tests" / "formats"
EVENTS = RunEvent, JournalEvent, SpansReceived, EventPruned
CONTENT = StoredRequest, StoredReply, ReceivedSpan


def shapes():
    """Each stored type with its fields, and each stored word."""
    _, components = schemas.schema_components([*EVENTS, Header, *CONTENT])
    return {
        name: sorted(part.get("properties") or part.get("enum") or [])
        for name, part in sorted(components.items())
    }


def pack(store, target):
    with tempfile.TemporaryDirectory() as scratch:
        db = apsw.Connection(str(store))
        db.execute("VACUUM INTO ?", (str(Path(scratch, "copy")),))
        db.close()
        data = Path(scratch, "copy").read_bytes()
    for folder in ROOT, Path(tempfile.gettempdir()):
        assert f"{folder}/".encode() not in data, f"{target.name} names a path of this machine"
    target.write_bytes(gzip.compress(data, mtime=0))


def stored_events(store):
    """By stream: its head, and how many events of each type it has."""
    with Store(store.parent) as opened:
        return {
            stream: {
                "head": opened.end(stream).head.hex(),
                "events": Counter(
                    json.loads(line)["type"] for b in opened.blocks(stream) for line in b.lines
                ),
            }
            for stream in opened.streams()
        }


def event_types():
    return {kind.__name__ for union in EVENTS for kind in get_args(union) or [union]}


def fill(scratch, sample):
    import format_scenarios as scenarios

    facts, rag = scenarios.examples(scratch, sample / "run.ndjson.gz")
    facts["pushed"], facts["signed_off"] = scenarios.workspace(scratch, rag, facts["signer"])
    facts["daily"] = scenarios.daily_work(scratch)
    stores = {
        "store": scratch / "home" / "store.sqlite",
        "daily": scratch / "daily" / "store.sqlite",
        "workspace": next((scratch / "data").rglob("store.sqlite")),
    }
    for name, store in stores.items():
        pack(store, sample / f"{name}.sqlite.gz")
    streams = {name: stored_events(store) for name, store in stores.items()}
    return facts | {"streams": streams, "shapes": shapes()}


if __name__ == "__main__":
    folder = SAMPLES / str(FORMAT_VERSION)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as work:
        (folder / "facts.json").write_text(json.dumps(fill(Path(work), folder), indent=1) + "\n")
