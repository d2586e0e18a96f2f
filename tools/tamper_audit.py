#!/usr/bin/env python
"""Makes seeded changes to a store and to a bundle, of which none may change a decision unnoticed.

    tools/tamper_audit.py [--changes 1000] [--seed 0]

After each change, `gate`, `compare`, `replay` and a cached run must refuse or decide as before,
and `verify` must fail whenever one of them refuses.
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
from msgspec import msgpack

import oloproof
from oloproof.cli import app, shell
from oloproof.evaluators import ExactMatch
from oloproof_events.errors import VerificationError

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
        lines = b"\n".join(changed(lines.split(b"\n"), way, rng))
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


def audit(changes, seed):
    """Counts each outcome; "WRONG" is a changed decision, or a refusal that `verify` missed."""
    rng, outcomes = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("release.yaml").write_text(json.dumps(POLICY))
        for system in good, bad, bad:
            result = run(system)
        everything = ["raw_inputs", "raw_outputs", "system_config"]
        lines = result.to_bundle("bundle.ndjson", include=everything).read_bytes().splitlines()
        shutil.copytree(".oloproof", "pristine")
        truths = {"store": store_decisions()[0], "bundle": bundle_decisions()[0]}
        assert None not in truths["store"] + truths["bundle"]
        for _ in range(changes):
            way = rng.choice(WAYS)
            shutil.rmtree(".oloproof")
            shutil.copytree("pristine", ".oloproof")
            change_store(Path(".oloproof/store.sqlite"), way, rng)
            Path("bundle.ndjson").write_bytes(b"\n".join(changed(lines, way, rng)) + b"\n")
            for kind, decide in ("store", store_decisions), ("bundle", bundle_decisions):
                found, noticed = decide()
                same = all(a in (None, b) for a, b in zip(found, truths[kind], strict=True))
                wrong = not same or (None in found and not noticed)
                outcomes[kind, "WRONG" if wrong else "noticed" if noticed else "harmless"] += 1
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--changes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.pop("OLOPROOF_HOME", None)
    counted = audit(options.changes, options.seed)
    for (kind, outcome), count in sorted(counted.items()):
        print(f"{kind:8}{outcome:10}{count:6}")
    sys.exit(any(outcome == "WRONG" for _, outcome in counted))
