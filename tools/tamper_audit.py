#!/usr/bin/env python
"""Makes seeded changes to a store and to a bundle, of which none may change a decision unnoticed.

    tools/tamper_audit.py [--changes 1000] [--seed 0]

After each change, `gate`, `compare`, `replay` and a cached run must refuse or decide as before,
and `verify` must fail whenever one of them refuses. A second store has a sweep, recorded model
calls and pruned runs, and is pruned again after each change.
"""

import argparse
import json
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import apsw
import httpx
from model_stand_in import Answer, ModelStandIn
from msgspec import msgpack

import oloproof
from oloproof.cli import app, shell
from oloproof.evaluators import ExactMatch
from oloproof_events.errors import VerificationError
from oloproof_events.storage.store import _unpacked

ROWS = [{"id": f"c{n}", "input": n, "expected": n, "metadata": {"odd": n % 2}} for n in range(30)]
POLICY = {
    "rules": [
        {"id": "floor", "metric": "ok", "min": 0.7},
        {"id": "hold", "metric": "ok", "kind": "non_inferiority", "margin": 0.1},
    ]
}
FLIPS = [(b"false", b"true"), (b"true", b"false"), (b"FAIL", b"PASS"), (b"-", b""), (b"1", b"2")]
WAYS = ("edit", "drop", "swap", "repeat", "truncate")
COLUMNS = {"streams": ("name", "length", "head"), "cache": ("key", "stream", "seq")}


@oloproof.system(name="good", version="1")
def good(n):
    return n


@oloproof.system(name="bad", version="1")
def bad(n):
    return n if n % 3 == 0 else -n


def run(system):
    return oloproof.evaluate(
        system=system,
        dataset=ROWS,
        evaluators=[ExactMatch(criterion="ok")],
        policy=POLICY,
        slices=["metadata.odd"],
        project="audit",
    )


def command(*arguments):
    text = StringIO()
    with redirect_stdout(text), redirect_stderr(text):
        shell.out.cache_clear()
        shell.err.cache_clear()
        code = app.execute(list(arguments))
    assert "Internal error" not in text.getvalue(), text.getvalue()
    return code, text.getvalue()


def edited(data, rng):
    flips = [(old, new) for old, new in FLIPS if old in data]
    if flips and rng.random() < 0.7:
        return data.replace(*rng.choice(flips), 1)
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(7)]) + data[at + 1 :]


def changed(items, way, rng):
    items, at, other = list(items), rng.randrange(len(items)), rng.randrange(len(items))
    if way == "edit":
        items[at] = edited(items[at], rng)
    elif way == "drop":
        del items[at]
    elif way == "swap":
        items[at], items[other] = items[other], items[at]
    elif way == "repeat":
        items.insert(other, items[at])
    else:
        del items[at:]
    return items


def change_store(path, way, rng):
    db = apsw.Connection(str(path))
    for (trigger,) in db.execute(
        "SELECT name FROM sqlite_schema WHERE type = 'trigger'"
    ).fetchall():
        db.execute(f"DROP TRIGGER {trigger}")
    part = rng.choice(["events", "events", "blocks", "content", "cache", "streams"])
    if part == "events":
        block, lines = rng.choice(db.execute("SELECT id, lines FROM events").fetchall())
        lines = b"\n".join(changed(_unpacked(lines), way, rng))
        db.execute("UPDATE events SET lines = ? WHERE id = ?", (lines, block))
    elif part == "blocks":
        block, stream = rng.choice(db.execute("SELECT id, stream FROM events").fetchall())
        which = ">=" if way == "truncate" else "="
        db.execute(f"DELETE FROM events WHERE stream = ? AND id {which} ?", (stream, block))
    elif part == "content":
        block, pieces = rng.choice(db.execute("SELECT * FROM content").fetchall())
        pieces = msgpack.encode(changed(msgpack.decode(pieces), way, rng))
        db.execute("UPDATE content SET pieces = ? WHERE block = ?", (pieces, block))
    else:
        column = rng.choice(COLUMNS[part])
        values = [value for (value,) in db.execute(f"SELECT {column} FROM {part}")]
        if way in ("drop", "truncate"):
            db.execute(f"DELETE FROM {part} WHERE {column} = ?", (rng.choice(values),))
        else:
            sql = f"UPDATE OR REPLACE {part} SET {column} = ? WHERE {column} = ?"
            db.execute(sql, rng.choices(values, k=2))
    db.close()
    return part


def store_decisions():
    found = []
    for arguments in ("gate", "latest"), ("gate", "latest~1"), ("compare", "latest", "latest~2"):
        code, text = command(*arguments, "--json")
        found.append(None if code == 2 else json.loads(text))
    noticed = command("verify")[0] == 1
    try:
        again = run(bad)
        found.append((again.gate, again.metrics))
    except (VerificationError, oloproof.StoreError):
        found.append(None)
    return found, noticed


def bundle_decisions():
    code, text = command("replay", "bundle.ndjson", "--json")
    document = None if code == 2 else json.loads(text)
    found = document and (document["verdict"], document["metrics"], document["head"])
    return [found], command("verify", "bundle.ndjson")[0] == 1


class PlainRuns:
    def set_up(self):
        for system in good, bad, bad:
            result = run(system)
        return result

    decisions = staticmethod(store_decisions)


class PrunedRuns:
    """A system that asks a model, chosen in a sweep, on a suite that grew while undecided."""

    def __init__(self, server, client):
        self.server, self.client = server, client
        server.answer = lambda prompted: Answer(prompted.body["messages"][0]["content"])

    def ask(self, n, *, skill):
        body = {"model": "chat", "messages": [{"role": "user", "content": str(n)}]}
        reply = self.client.post(f"{self.server.url}/v1/chat/completions", json=body)
        return int(reply.json()["choices"][0]["message"]["content"]) * (n % 10 < skill)

    def settings(self, cases):
        return {
            "system": oloproof.system(name="asks")(lambda n, skill: self.ask(n, skill=skill)),
            "dataset": ROWS[:cases],
            "evaluators": [ExactMatch(criterion="ok")],
            "policy": POLICY,
            "project": "audit",
            "replay": "always",
        }

    def run(self, cases=16):
        return oloproof.evaluate(params={"skill": 8}, **self.settings(cases))

    def set_up(self):
        oloproof.sweep(variants={"skill": [5, 7, 8]}, **self.settings(8))
        self.run(8), self.run(12)
        oloproof.sweep(variants={"skill": [6, 8]}, **self.settings(12))
        self.older = self.run().run.id
        assert len(oloproof.prune(keep=2).runs) == 4
        return self.run()

    def decisions(self):
        found = []
        for arguments in (
            ("gate",),
            ("compare", "latest", self.older),
            ("sweep", "--show", "latest"),
        ):
            code, text = command(*arguments, "--json")
            found.append(None if code == 2 else json.loads(text))
        noticed = command("verify")[0] == 1
        found.append(None if command("prune", "--keep", "1", "--yes")[0] else "pruned")
        code, text = command("gate", "--json")
        found.append(None if code == 2 else json.loads(text))
        try:
            again = self.run()
            found.append((again.gate, again.metrics))
            found.append(None if again.run.model_call_counts.live else "all replayed")
        except (VerificationError, oloproof.StoreError):
            found += None, None
        return found, noticed


def audit(changes, seed, runs=None):
    """Counts each outcome; "WRONG" is a changed decision, or a refusal that `verify` missed."""
    rng, outcomes, runs = random.Random(seed), Counter(), runs or PlainRuns()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("release.yaml").write_text(json.dumps(POLICY))
        everything = ["raw_inputs", "raw_outputs", "system_config", "artifacts"]
        bundle = runs.set_up().to_bundle("bundle.ndjson", include=everything)
        lines = bundle.read_bytes().splitlines()
        shutil.copytree(".oloproof", "pristine")
        truths = {"store": runs.decisions()[0], "bundle": bundle_decisions()[0]}
        assert None not in truths["store"] + truths["bundle"], truths
        for _ in range(changes):
            way = rng.choice(WAYS)
            shutil.rmtree(".oloproof")
            shutil.copytree("pristine", ".oloproof")
            change_store(Path(".oloproof/store.sqlite"), way, rng)
            Path("bundle.ndjson").write_bytes(b"\n".join(changed(lines, way, rng)) + b"\n")
            for kind, decide in ("store", runs.decisions), ("bundle", bundle_decisions):
                found, noticed = decide()
                same = all(a in (None, b) for a, b in zip(found, truths[kind], strict=True))
                wrong = not same or (None in found and not noticed)
                outcomes[kind, "WRONG" if wrong else "noticed" if noticed else "harmless"] += 1
    return outcomes


def audit_pruned(changes, seed):
    with ModelStandIn() as server, httpx.Client(trust_env=False) as client:
        return audit(changes, seed, PrunedRuns(server, client))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--changes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    wrong = False
    for name, one in ("plain", audit), ("pruned", audit_pruned):
        for (kind, outcome), count in sorted(one(options.changes, options.seed).items()):
            print(f"{name:8}{kind:8}{outcome:10}{count:6}", flush=True)
            wrong |= outcome == "WRONG"
    sys.exit(wrong)
