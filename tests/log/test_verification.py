import random
import subprocess
import sys

import apsw
import pytest
import tamper_audit
import verify_bundle
from msgspec import structs

from forging import rewrite
from harness import ROOT
from oloproof_events import run as e
from oloproof_events.vocabulary import Action

CONTENT = ["raw_inputs", "raw_outputs", "system_config"]


@pytest.fixture
def failing(project):
    project.write("release.yaml", tamper_audit.POLICY)
    return tamper_audit.run(tamper_audit.bad)


def alter(project, sql):
    db = apsw.Connection(str(project.path / ".oloproof/store.sqlite"))
    db.execute("DROP TRIGGER events_never_change; DROP TRIGGER events_never_go;" + sql)
    assert db.changes()
    db.close()


def replacing(old, new):
    return f"UPDATE events SET lines = CAST(replace(CAST(lines AS TEXT), '{old}', '{new}') AS BLOB)"


def test_the_store_refuses_to_change_an_event(project, failing):
    db = apsw.Connection(str(project.path / ".oloproof/store.sqlite"))
    for sql in (
        "UPDATE events SET first = 99",
        "DELETE FROM events",
        "INSERT OR REPLACE INTO events SELECT * FROM events",
    ):
        with pytest.raises(apsw.ConstraintError, match="append-only"):
            db.execute(sql)


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        (replacing('passed":false', 'passed":true'), "chain breaks"),
        (replacing('"state":"FAIL', '"state":"PASS'), "chain breaks"),
        ("DELETE FROM events WHERE instr(lines, CAST('CaseJudged' AS BLOB))", "missing"),
        ("DELETE FROM content WHERE block > 1", "content is missing or altered"),
    ],
)
def test_an_edited_store_is_refused_and_not_reused(project, failing, sql, problem):
    alter(project, sql)
    for command in ["gate"], ["inspect"], ["replay"], ["export", "--output", "out.ndjson"]:
        assert f"{failing.run.id}, event " in project.call(*command, expect=2).err
    assert not list(project.path.glob("*ndjson"))
    assert problem in project.call("verify", expect=1).out
    again = tamper_audit.run(tamper_audit.bad)
    assert (again.gate.exit_code, again.run.cache_counts.execution_hits) == (1, 0)


def test_an_edited_output_is_named_and_never_served_from_the_cache(project):
    project.set_up(
        "def answer(n): return 'wrong'",
        [{"id": "a", "input": 1, "expected": "right"}],
        rules=[{"metric": "ok", "max_failures": 0}],
    ).cli("run", expect=1)
    store = project.path / ".oloproof/store.sqlite"
    store.write_bytes(store.read_bytes().replace(b'"wrong"', b'"right"'))
    assert "raw_outputs content is missing or altered" in project.call("gate", expect=2).err
    assert "1 miss: the stored result was erased or altered" in project.cli("run", expect=1).out


@pytest.mark.parametrize(
    "changed", ["substr(lines, 1, 200)", "substr(lines, 1, 300) || 'xyz' || substr(lines, 304)"]
)
def test_a_large_block_is_compressed_and_refused_if_damaged(project, changed):
    cases = [{"id": f"c{n}", "input": n, "expected": n} for n in range(300)]
    project.set_up("def answer(n): return n", cases).cli("run")
    project.call("verify")
    compressed = "hex(substr(lines, 1, 4)) = '28B52FFD'"
    alter(project, f"UPDATE events SET lines = CAST({changed} AS BLOB) WHERE {compressed}")
    assert ", event " in project.call("inspect", expect=2).err
    project.call("verify", expect=1)
    assert "0 hit/300 miss" in project.cli("run").out


def test_a_deleted_run_shows(project, failing):
    alter(
        project,
        "DELETE FROM events WHERE stream = "
        f"(SELECT id FROM streams WHERE name = '{failing.run.id}')",
    )
    assert "the stream has 0 events" in project.call("verify", expect=1).out


def each(kind, **fields):
    return lambda events: [
        structs.replace(x, **fields) if isinstance(x, kind) else x for x in events
    ]


def first(events, kind):
    return next(at for at, event in enumerate(events) if isinstance(event, kind))


def inflated(events):
    at = first(events, e.MetricComputed)
    events[at] = e.MetricComputed(structs.replace(events[at].result, estimate=0.9))
    return events


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (each(e.CaseJudged, passed=True), "'ok' does not give this verdict"),
        (inflated, "the recorded metric ok does not follow"),
        (each(e.GateDecided, release_action=Action.ALLOW, exit_code=0), "gate does not follow"),
        (lambda x: [*x, x[first(x, e.CaseJudged)]], "follows the seal"),
        (
            lambda x: x[: first(x, e.CaseJudged)] + x[first(x, e.CaseExecuted) :],
            "already has a result",
        ),
        (lambda x: [v for v in x if getattr(v, "case", 0) != 1], "does not bear out the status"),
        (lambda x: x[:-1], "ends without its seal"),
        (each(e.CaseJudged, evaluator=7), "that the run does not have"),
    ],
)
def test_a_rebuilt_chain_must_still_make_sense(project, failing, change, problem):
    path = failing.to_bundle("run.ndjson", include=CONTENT)
    rewrite(path, change)
    assert problem in project.call("verify", path, expect=1).out


def test_only_a_head_held_elsewhere_catches_a_consistent_rewrite(project, failing):
    path = failing.to_bundle("run.ndjson")
    project.call("verify", path, "--head", failing.run.head, expect=0)
    rewrite(path, each(e.CaseExecuted, latency_ms=0.5))
    project.call("verify", path, expect=0)
    assert (
        "another record" in project.call("verify", path, "--head", failing.run.head, expect=1).out
    )
    assert "another record under this id" in project.call("import", path, expect=2).err


def test_no_seeded_change_alters_a_decision_unnoticed():
    outcomes = tamper_audit.audit(40, seed=1)
    assert outcomes["store", "WRONG"] == outcomes["bundle", "WRONG"] == 0
    assert min(outcomes["store", "noticed"], outcomes["bundle", "noticed"]) > 25


def test_the_small_verifier_agrees_with_ours(project, failing):
    script = ROOT / "tools/verify_bundle.py"
    assert len(script.read_text().splitlines()) < 100
    project.call("erase", "--case", "c1", "--yes", expect=0)
    path = failing.to_bundle("run.ndjson", include=CONTENT)
    shown = subprocess.check_output(
        [sys.executable, "-IS", script, path, failing.run.head], text=True
    )
    assert shown == f"OK {failing.run.head}\n'ok': 20 failed\n'ok': 10 passed\n"
    lines, rng = path.read_bytes().splitlines(), random.Random(0)
    codes = []
    for _ in range(60):
        way = rng.choice(["edit", "drop", "truncate"])
        path.write_bytes(b"\n".join([lines[0], *tamper_audit.changed(lines[1:], way, rng)]))
        codes.append(project.call("verify", path).code)
        assert not codes[-1] or verify_bundle.main(str(path))
    assert codes.count(1) > 50  # a hexadecimal digit that only changes case changes nothing
