"""`prune` removes runs and leaves the others whole, the cache serving and the file small."""

import gzip
import json
import os
import pty
import resource
import shutil
from datetime import timedelta

import apsw
import pytest
from format_sample import SAMPLES

import labelling
import oloproof
from harness import Project, posix_only, wait_until
from oloproof.api.pruning import Pruning
from oloproof.evaluators import ExactMatch
from oloproof.store.project import ProjectStore
from oloproof.workspace.storage.workspace import Workspace
from preferring import duelling
from provider_mocks import judge_server, rubric_judge
from viewer_harness import viewing

EVERYTHING = ["raw_inputs", "raw_outputs", "system_config", "judge_rationales", "error_detail"]
FLOOR = {"id": "floor", "metric": "ok", "min": 0.5}


def rows(numbers):
    return [{"id": f"c{n}", "input": f"question-{n}", "expected": n} for n in numbers]


def run(version="1", cases=range(12), **options):
    def answer(question):
        return {"n": int(question[9:]), "said": f"secret-{version}-{question[9:]}."}

    return oloproof.evaluate(
        system=oloproof.system(name="bot", version=version)(answer),
        dataset=rows(cases),
        evaluators=[ExactMatch(criterion="ok", field="n", expected_field=None)],
        policy={"rules": [FLOOR]},
        **{"cache": "version", **options},
    )


def prune(project, *options):
    """It also checks that the store verifies, and that its index is what `rebuild` makes."""
    pruned = project.call("prune", *options or ("--keep", 1), "--yes", "--json", expect=0).json
    project.call("verify", expect=0)
    return pruned


def sql(project, statement, *values):
    db = apsw.Connection(str(project.path / ".oloproof" / "store.sqlite"))
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
    try:
        return db.execute(statement, values).fetchall()
    finally:
        db.close()


def size(project):
    return sum(file.stat().st_size for file in (project.path / ".oloproof").iterdir())


@pytest.mark.parametrize("way", ["cached", "changed", "uncached"])
def test_the_file_shrinks_to_under_two_runs_and_the_next_run_is_all_hits(project, way):
    """A run records every package that this process has loaded, and its remains need that too."""
    first = run()
    one = size(project)
    for number in range(25):
        version = str(number) if way == "changed" else "1"
        last = run(version, cache=way != "uncached" and "version")
    assert size(project) > 3 * one
    pruned = prune(project)
    assert (len(pruned["runs"]), pruned["kept"]) == (25, {last.run.id: "newest"})
    remains = [] if way == "changed" else [f"{first.run.id}.remains"]
    streams = sql(project, "SELECT name FROM streams WHERE name LIKE 'run%' ORDER BY name")
    assert [name for (name,) in streams] == [*remains, last.run.id]
    assert pruned["bytes_after"] <= size(project) < (2 if remains else 1.3) * one
    index = sql(project, "SELECT * FROM cache")
    project.call("rebuild", expect=0)
    assert sql(project, "SELECT * FROM cache") == index
    for _ in "12":
        assert run(version).run.cache_counts.execution_hits == 12
        prune(project)


def test_it_only_shows_what_would_go_unless_it_is_told_yes(project):
    old, _ = run("1"), run("2")
    assert "No run is to be pruned" in project.call("prune", expect=0).out
    assert project.call("prune", "--older-than", "1h", "--json", expect=0).json["runs"] == []
    shown = project.cli("prune", "--older-than", "0s", expect=0).out
    assert old.run.id in shown and "Add --yes" in shown
    assert not project.call("prune", "--keep", 0, "--json", expect=0).json["done"]
    assert oloproof.prune(keep=1, dry_run=True).runs == [old.run.id]
    assert "is no age" in project.call("prune", "--older-than", "soon", expect=2).err
    with pytest.raises(oloproof.ConfigError, match="number of runs"):
        oloproof.prune(keep=-1)
    assert len(oloproof.list_runs()) == 2
    assert oloproof.prune(older_than=timedelta(0)).runs == [old.run.id]
    assert len(oloproof.list_runs()) == 1


@posix_only
def test_on_a_terminal_it_asks(project):
    run("1"), run("2")
    for typed, code, left in (b"n\n", 2, 2), (b"y\n", 0, 1):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        project.cli("prune", "--keep", 1, stdin=theirs, input=None, expect=code)
        os.close(ours), os.close(theirs)
        assert len(oloproof.list_runs()) == left


def test_pruned_content_is_gone_and_a_kept_run_is_whole_without_its_source(project):
    run("1", range(20))
    first, kept = run("2"), run("2")
    bundle = kept.to_bundle("before.ndjson", include=EVERYTHING).read_bytes()
    with ProjectStore.of(project.path):  # so that closing the store does not empty its log
        assert prune(project)["remains"] == [first.run.id]
        stored = project.store_bytes()
    assert b"secret-1" not in stored and b"question-19" not in stored and b"secret-2" in stored
    assert kept.to_bundle("after.ndjson", include=EVERYTHING).read_bytes() == bundle
    assert project.call("verify", "--json").json["runs"][0]["hits_checked"] == 12
    assert "secret-2-3" in project.call("inspect", "--case", "c3", "--json", expect=0).out
    project.call("replay", "latest", expect=0)
    run("3")
    assert prune(project)["remains"] == []
    assert b"secret-2" not in project.store_bytes()


def test_a_pruned_run_is_named_as_such_and_keeps_its_place(project):
    project.policy(FLOOR)
    baseline, gone, _ = (run(version).run for version in "123")
    oloproof.set_baseline(baseline.id)
    with viewing(project) as client:
        assert client.get(f"/runs/{gone.id}").status_code == 200
        prune(project)
        for page in f"/runs/{gone.id}", f"/runs/{baseline.id}/against/{gone.id}":
            assert "was pruned" in client.get(page).text
        assert client.get("/").status_code == 200
    for name in gone.id, gone.id[-8:], "latest~1":
        for command in "inspect", "gate", "log", "replay", "verify":
            said = project.call(command, name, expect=2).err
            assert f"{gone.id} was pruned" in said and gone.head in said
    assert "was pruned" in project.call("compare", "latest", "latest~1", expect=2).err
    assert "was pruned" in project.call("report", gone.id, "--html", "r.html", expect=2).err
    assert project.inspect("latest~2")["run_id"] == baseline.id
    assert "1 more run(s) were pruned" in project.call("runs").out


def test_a_pruned_run_can_be_imported_again_and_then_serves_no_cache(project):
    old, source, _ = run("1"), run("2"), run("2")
    bundles = (
        old.to_bundle("../old.ndjson", include=EVERYTHING),
        source.to_bundle("../source.ndjson"),
    )
    for _ in "12":
        prune(project)
        for bundle in bundles:
            assert "Imported" in project.call("import", bundle, expect=0).out
        project.call("rebuild", expect=0)
        project.call("verify", expect=0)
        assert "secret-1-3" in project.call("inspect", old.run.id, "--case", "c3", "--json").out
        assert run("2").run.cache_counts.execution_hits == 12
    assert run("1").run.cache_counts.execution_hits == 0


def test_erasure_reaches_remains_and_no_bundle_brings_it_back(project):
    made = run("1"), run("2"), run("2"), run("2", range(10))
    bundles = [one.to_bundle(f"../{one.run.id}.ndjson", include=EVERYTHING) for one in made]
    project.call("erase", "--case", "c1", "--yes", expect=0)
    prune(project)
    project.call("erase", "--case", "c2", "--case", "c11", "--yes", expect=0)
    project.call("erase", "latest", "--case", "c3", "--yes", expect=0)
    project.call("erase", made[0].run.id, "--case", "c4", "--yes", expect=0)
    erased = "1-1", "2-1", "1-2", "2-2", "1-11", "2-11", "2-3", "1-4"
    for bundle in None, *bundles, *bundles:
        if bundle:
            project.call("import", bundle, expect=0)
        assert not [one for one in erased if f"secret-{one}.".encode() in project.store_bytes()]
    assert b"secret-1-3." in project.store_bytes() and b"secret-2-4." in project.store_bytes()
    project.call("verify", expect=0)
    prune(project)


def test_erasure_finishes_a_prune_that_was_killed_before_it_shrank_the_file(project, monkeypatch):
    run("1", range(200)), run("2")
    with monkeypatch.context() as patch:
        patch.setattr(ProjectStore, "scrub", lambda _: None)
        prune(project)
    assert b"secret-1" in project.store_bytes()
    project.call("erase", "--case", "c5", "--yes", expect=0)
    assert b"secret-1" not in project.store_bytes()


@pytest.mark.parametrize("victim", ["run", "remains"])
def test_what_is_deleted_with_no_note_fails_verify_and_prune_does_not_hide_it(project, victim):
    source, _ = run().run.id, run()
    prune(project)
    name = run().run.id if victim == "run" else f"{source}.remains"
    run(cache=False)
    sql(project, "DELETE FROM events WHERE stream = (SELECT id FROM streams WHERE name = ?)", name)
    sql(project, "DELETE FROM streams WHERE name = ?", name)
    project.call("verify", expect=1)
    assert "fails verification" in project.call("prune", "--keep", 1, "--yes", expect=2).err
    project.call("verify", expect=1)


def test_what_labels_validations_and_baselines_need_stays(project):
    labelled = labelling.run(project, labelling.good).run.id
    labelling.label(project, "--sample", 60)
    labelling.validate(project)
    validated = labelling.run(project, labelling.good).run.id
    baseline, spare, other, last = (
        run(version, project=name).run.id
        for version, name in zip("1234", [None, None, "other", None], strict=True)
    )
    oloproof.set_baseline(baseline)
    pruned = prune(project)
    assert pruned["runs"] == [spare]
    assert pruned["kept"] == {
        labelled: "labelled",
        validated: "validated",
        baseline: "baseline",
        other: "newest",
        last: "newest",
    }
    assert labelling.run(project, labelling.good).gate.exit_code == 0


def test_a_run_whose_own_baseline_is_pruned_can_still_be_looked_at(project):
    project.set_up(rules=[FLOOR, {"metric": "ok", "kind": "non_inferiority", "margin": 0.3}])
    ids = []
    for number in range(3):
        project.write("app.py", f"def answer(n): return n # {number}")
        project.cli("run", expect=0)
        ids.append(project.inspect()["run_id"])
        project.call("baseline", "set", "latest", expect=0)
    assert prune(project)["kept"] == {ids[1]: "needed", ids[2]: "newest"}
    with viewing(project) as client:
        assert [client.get(f"/runs/{one}").status_code for one in ids[1:]] == [200, 200]
    for one in ids[1:]:
        project.call("report", one, "--html", "report.html", expect=0)


def test_a_run_that_is_too_young_to_prune_keeps_the_baseline_that_blocked_it(project, monkeypatch):
    project.set_up(rules=[{"metric": "ok", "kind": "non_inferiority", "margin": 0.3}])
    project.cli("run")
    old = oloproof.set_baseline("latest").run_id
    project.write("app.py", "def answer(n): return -n")
    project.cli("run", expect=1)
    blocked = oloproof.list_runs()[0]
    oloproof.set_baseline(blocked.run_id)
    project.cli("run"), oloproof.set_baseline("latest"), project.cli("run")
    monkeypatch.setattr("oloproof.api.pruning.now", lambda: blocked.started)
    assert prune(project, "--older-than", "0s")["kept"][old] == "needed"
    project.call("report", blocked.run_id, "--html", "report.html", expect=0)
    assert "Gate: BLOCK (exit 1)" in (project.path / "report.html").read_text()


def test_pruned_looks_and_sweeps_still_widen_an_interval(project):
    app = "def answer(n, skill=4): return n if n % 5 < skill else -1"
    project.set_up(app, 20).cli("run", expect=3)
    project.set_up(app, 20, system={"params": {"skill": 4}}, variants={"skill": [2, 3]})
    project.cli("sweep")
    project.set_up(app, 20, system={"name": "other"}).cli("run")
    whole = Project(shutil.copytree(project.path, project.path.with_name("whole")))
    assert len(prune(project)["runs"]) == 3
    for one in whole, project:
        said = " ".join(one.set_up(app, 90).cli("run").out.split())
        assert "one of 2 variants" in said and "undecided for this system at 20 cases" in said
    assert project.metric() == whole.metric()


def test_verdicts_on_outputs_that_still_stand_outlast_a_second_prune(project):
    """`--no-cache` on a smaller suite replaces neither a larger one's outputs nor its verdicts."""

    def judge_calls(cases, rubric, *options):
        evaluators = [rubric_judge(judge, criterion="ok", api_key_env=None, rubric_text=rubric)]
        before = len(judge.requests)
        project.set_up(app, cases, [], evaluators=evaluators).cli("run", *options, expect=0)
        return len(judge.requests) - before

    app = "import random\ndef answer(n): return random.random()"
    with judge_server(lambda _: True) as judge:
        for cases, rubric in (6, "Kind?"), (4, "Brief?"), (6, "Brief?"):
            judge_calls(cases, rubric)
        for _ in "123":
            assert judge_calls(4, "Brief?", "--no-cache") == 4
            prune(project)
        assert judge_calls(6, "Brief?") == 0


def test_the_first_preference_of_a_kept_run_stays(project):
    with duelling(project) as duel:
        duel.run("older", lambda n: 1, 8)
        duel.both(cases=8).prefer()
        before = duel.compare().json["gate"]
        assert len(prune(project)["runs"]) == 1
        assert duel.compare().json["gate"] == before


def test_a_stopped_run_is_resumed_and_what_it_drew_outlasts_it(project):
    app = "def answer(n):\n    open('../calls', 'a').write('.')\n    return n"
    project.set_up(app, budget={"model_calls": 10}, concurrency={"system": 1})
    project.cli("run", expect=5)
    project.cli("resume", expect=5)
    assert prune(project)["runs"] == []
    project.cli("resume", expect=0)
    assert len(prune(project)["remains"]) == 2
    assert "30 hit/0 miss" in project.cli("run", expect=0).out
    assert (project.path.parent / "calls").read_text() == "." * 30


def test_stages_and_media_outlast_their_source(project):
    app = """
    from oloproof import Passage, Retrieval, rag_system

    @rag_system(name="bot", depth=1, top_k=1, index_version="1")
    class Staged:
        def retrieve(self, given, depth):
            return Retrieval(query="q", depth=depth, candidates=[])

        def generate(self, given, context):
            return open("prompt.txt").read()
    """
    project.write("cat.png", "pixels" * 50)
    cases = [{"id": n, "input": {"n": n, "photo": {"$file": "cat.png"}}} for n in range(3)]
    project.set_up(
        app, [row | {"expected": "a"} for row in cases], [], {"rag": {"object": "app:Staged"}}
    )
    for prompt in "abcc":
        project.write("prompt.txt", prompt)
        project.cli("run", expect=0)
    assert len(prune(project)["remains"]) == 2
    project.write("prompt.txt", "d")
    project.cli("run", expect=0)
    with ProjectStore.of(project.path) as store:
        counts = store.fold("latest").cache
    assert (counts.retrieve_hits, counts.generate_misses) == (3, 3)
    assert len(prune(project)["remains"]) == 1
    assert project.store_bytes().count(b"cGl4ZWxz" * 50) == 1
    project.call("erase", "--case", "0", "--yes", expect=0)
    assert b"cGl4ZWxz" not in project.store_bytes()
    project.call("verify", expect=0)


def test_a_live_run_goes_on_taking_hits_while_the_store_is_pruned(project):
    checks = """
    import os
    from oloproof.evaluators import evaluator

    @evaluator(criterion="ok")
    def ok(case):
        return not os.read(0, 1)  # until the test closes standard input
    """
    project.write("checks.py", checks)
    evaluators = [{"type": "python", "callable": "checks:ok"}]
    project.set_up(rows=600, evaluators=evaluators)
    project.cli("run"), project.cli("run"), prune(project)
    project.write("app.py", "def answer(n): return -n")
    project.cli("run"), project.cli("run"), project.cli("run")
    with project.start("run") as process:
        wait_until(lambda: oloproof.list_runs()[0].status == "RUNNING")
        pruned = prune(project)
        assert "600 hit/0 miss" in process.communicate(timeout=60)[0]
    assert (len(pruned["runs"]), list(pruned["kept"].values())) == (3, ["reusable", "live"])
    project.call("verify", expect=0)
    assert len(prune(project)["remains"]) == 1


def test_what_happens_while_it_asks_is_taken_into_account(project):
    named, spare, _ = (run(version).run.id for version in "123")
    with ProjectStore.of(project.path) as store:
        pruning = Pruning(store, 1, None)
        oloproof.set_baseline(named)
        assert run("2").run.cache_counts.execution_hits == 12
        pruned = pruning.carry_out()
    assert pruned.runs == pruned.remains == [spare]
    project.call("verify", expect=0)


@posix_only
def test_a_full_disk_loses_nothing(project):
    run("1", range(400)), run("2", range(400)), run("2", range(400))
    outcomes = []
    for limit in 40_000, 250_000:
        done = project.cli(
            *("prune", "--keep", 1, "--yes"),
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2),
            expect=2,
        )
        assert "disk is probably full" in done.err
        outcomes.append(len(project.call("verify", "--json", expect=0).json["runs"]))
    assert outcomes == [3, 1]
    prune(project)
    assert b"secret-1" not in project.store_bytes()
    assert run("2", range(400)).run.cache_counts.execution_hits == 400


def test_a_format_1_store_can_be_pruned_and_a_workspaces_cannot(project, tmp_path):
    (folder := project.path / ".oloproof").mkdir()
    packed = (SAMPLES / "1" / "store.sqlite.gz").read_bytes()
    (folder / "store.sqlite").write_bytes(gzip.decompress(packed))
    runs = json.loads((SAMPLES / "1" / "facts.json").read_text())["runs"]
    pruned = prune(project)
    assert pruned["runs"] and sql(project, "PRAGMA user_version") == [(2,)]
    for one in pruned["kept"]:
        assert project.call("replay", one, "--json", expect=0).json["head"] == runs[one][0]

    Workspace(tmp_path / "team").close()
    project.env["OLOPROOF_HOME"] = str(tmp_path / "team")
    assert "a workspace's store" in project.call("prune", "--yes", expect=2).err


def test_a_judges_verdicts_on_labelled_answers_stay_while_it_is_in_use(project):
    """It is right about the small suite, and passes most failures of the large one."""

    def judged(version, cases):
        options = {"name": f"{cases}-{{}}".format, "answer": {60: str, 180: hex}[cases]}
        return labelling.run(
            project, lambda n: labelling.good(n) or n > 60, cases, version=version, **options
        ).run.id

    for cases in 60, 180:
        judged("1", cases)
        labelling.label(project, "--sample", cases)
    spare, witness, _ = judged("2", 180), judged("2", 180), judged("2", 60)
    refusal = labelling.validate(project, "--run", "latest", expect=2).out
    pruned = prune(project)
    assert labelling.validate(project, "--run", "latest", expect=2).out == refusal
    assert (pruned["runs"], pruned["kept"][witness]) == ([spare], "labelled")
