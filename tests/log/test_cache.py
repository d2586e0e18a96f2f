import os
import shutil
import sys
import time
from collections import Counter

import pytest

from harness import Project
from oloproof import (
    IntervalThresholdRule,
    ReleasePolicy,
    TransientError,
    evaluate,
    evaluate_comparison,
    rag_system,
    system,
)
from oloproof.evaluators import ExactMatch, evaluator

OK = ExactMatch(criterion="ok")
ROWS = [{"id": f"c{n}", "input": n, "expected": n} for n in range(10)]

EVERYTHING = """
    import importlib, os, pathlib, runpy, sqlite3, sys
    from contextlib import closing
    import top
    HERE = pathlib.Path(__file__).parent
    sys.path.insert(0, str(HERE / "src"))
    AT_IMPORT = int((HERE / "at_import.txt").read_text())
    OWN = 0

    def answer(n):
        import inner, library, vendored
        with open(HERE / "calls.log", "a") as log:
            print(n, file=log)
        override = HERE / "override.txt"
        try:
            optional = int(override.read_text())
        except FileNotFoundError:
            optional = 0
        return n + sum([
            OWN, AT_IMPORT, optional, top.X, inner.X, library.X, vendored.X,
            importlib.import_module("comp" + "uted").X,
            int((HERE / "prompts" / "system.txt").read_text()),
            int((HERE / ".." / "outside.txt").read_text()),
            len(os.listdir(HERE / "docs")) - 1,
            int(os.environ.get("BOT_MODEL", 0)),
        ])
"""
MODULES = ["top.py", "inner.py", "computed.py", "src/vendored.py", "../libraries/library.py"]
TEXTS = ["at_import.txt", "prompts/system.txt", "../outside.txt", "docs/a.txt"]


def test_whatever_the_system_uses_is_noticed_and_named(project, tmp_path):
    project.set_up(EVERYTHING, 15, system={"version": "1"})
    for name in MODULES:
        project.write(name, "X = 0")
    for name in TEXTS:
        project.write(name, "0")
    project.env["PYTHONPATH"] = str(tmp_path / "libraries")
    project.cli("run", expect=0)

    def fails_because(reason):
        assert reason in project.cli("run", expect=1).out

    for name in [*MODULES, *TEXTS[:3]]:
        project.edit(name, "0", "1")
        fails_because(f"{name.removeprefix('../')} changed")
        project.edit(name, "1", "0")
    project.edit("app.py", "OWN = 0", "OWN = 1")
    assert "STALE: " in project.call("gate", expect=1).out
    project.edit("app.py", "OWN = 1", "OWN = 0")
    for added, reason in (
        ("docs/b.txt", "the files in docs changed"),
        ("override.txt", "override.txt"),
    ):
        path = project.write(added, "1")
        fails_because(reason)
        path.unlink()
    project.env["BOT_MODEL"] = "1"
    fails_because("the variable BOT_MODEL changed")
    del project.env["BOT_MODEL"]

    # All is as at first, so the first run is reused, wherever the folder now is.
    moved = Project(shutil.copytree(project.path, tmp_path / "moved"))
    moved.env = project.env | {"UNRELATED": "1", "HOME": str(tmp_path)}
    assert "execution 15 hit/0 miss" in moved.cli("run", expect=0).out
    assert "STALE" not in moved.call("gate", expect=0).out
    moved.edit("prompts/system.txt", "0", "1")
    assert "STALE: prompts/system.txt changed" in moved.call("gate", expect=3).out
    project.call("verify", expect=0)


def test_the_code_that_runs_is_the_code_that_was_hashed(project):
    import py_compile

    project.set_up("def answer(n): return n + 0")
    app = project.path / "app.py"
    py_compile.compile(app)
    project.cli("run", expect=0)
    stamp = app.stat()
    project.edit("app.py", "+ 0", "+ 1")
    os.utime(app, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert "30 miss: app.py changed" in project.cli("run", expect=1).out


def test_a_child_process_is_not_trusted_unless_its_files_are_declared(project):
    app = """
        import subprocess, sys
        OFFSET = int(subprocess.check_output([sys.executable, "script.py"]))
        def answer(n): return n + OFFSET
    """
    project.write("script.py", "print(0)")
    project.write("table.txt", "")
    project.set_up(app).cli("run", expect=0)
    assert "30 miss: the system starts a child process" in project.cli("run", expect=0).out
    project.set_up(app, system={"code_paths": ["*.txt"]}).cli("run", expect=0)
    assert "30 hit/0 miss" in project.cli("run", expect=0).out
    project.write("table.txt", "new")
    assert "30 miss: table.txt changed" in project.cli("run", expect=0).out
    project.write("script.py", "print(1)")
    assert "30 miss: script.py changed" in project.cli("run", expect=1).out


def test_editing_an_evaluator_of_its_own_module_costs_no_call(project):
    project.write("checks.py", "def same(case): return case.output == case.expected")
    project.set_up(evaluators=[{"type": "python", "criterion": "ok", "callable": "checks:same"}])
    project.cli("run", expect=0)
    project.edit("checks.py", "==", "!=")
    assert "execution 30 hit/0 miss" in project.cli("run", expect=1).out
    assert "30 miss: the cache was not to be used" in project.cli("run", "--no-cache").out


class Counting:
    """A versioned system that counts its calls, and answers as `reply` says."""

    def __init__(self, reply=lambda n, nth: n, **declared):
        self.calls, self.reply = Counter(), reply
        self.declare(**declared)

    def declare(self, **declared):
        self.system = system(**{"name": "s", "version": "1", **declared})(self.answer)

    def answer(self, n):
        self.calls[str(n)] += 1
        return self.reply(n, self.calls[str(n)])

    def run(self, dataset=ROWS, evaluators=(OK,), cache="version", **options):
        before = self.calls.total()
        self.result = evaluate(
            system=self.system, dataset=dataset, evaluators=evaluators, cache=cache, **options
        )
        return self.calls.total() - before


def test_any_change_to_the_declaration_is_a_miss_but_a_new_reference_is_not(project):
    app = Counting(config={"model": {"name": "a"}})
    assert [app.run(), app.run()] == [10, 0]
    assert app.run([{**row, "expected": -1, "id": f"new{row['id']}"} for row in ROWS[::-1]]) == 0
    assert app.result.metrics[0].estimate == 0
    app.declare(config={"model": {"name": "b"}})
    assert app.run() == 10
    app.declare(version="2")
    assert app.run() == 10


def test_a_function_that_was_already_imported_is_reused_only_with_a_version(project):
    def run(function):
        return evaluate(system=function, dataset=ROWS, evaluators=[OK], cache="version")

    def shifted(by):
        return system(name="s", version="1")(lambda n: n + by)

    run(lambda n: n)
    assert "10 miss: no version declared" in str(run(lambda n: n))
    assert [run(shifted(by)).metrics[0].estimate for by in (0, 1, 0)] == [1, 0, 1]


def test_equal_inputs_and_replicates_each_get_their_own_call(project, capsys):
    app = Counting(lambda n, nth: nth)
    same = [{"id": f"c{n}", "input": "same", "expected": 1} for n in range(30)]
    assert [app.run(same), app.run(same)] == [30, 0]
    assert app.result.metrics[0].observed_failures == 29
    assert "29 case(s) duplicate an earlier input" in capsys.readouterr().err
    assert [app.run(replicates=r) for r in (3, 3, 5)] == [30, 0, 20]
    assert app.result.metrics[0].n_observed == 10


def test_inputs_that_differ_only_in_key_order_are_different_inputs(project):
    app = Counting(lambda given, nth: next(iter(given)))
    app.run([{"id": "1", "input": {"a": 1, "b": 2}, "expected": "a"}])
    assert app.run([{"id": "1", "input": {"b": 2, "a": 1}, "expected": "b"}]) == 1
    assert app.result.metrics[0].estimate == 1


def crashes_first(n, nth):
    return n if nth > 1 or n < 6 else 1 / 0


def test_a_crash_stands_and_only_an_outage_is_tried_again(project):
    def flaky(n, nth):
        if nth == 1 and n < 6:
            raise TransientError("away") if n < 4 else ValueError("boom")
        return n

    app = Counting(flaky)
    assert [app.run(), app.run()] == [10, 4]
    assert "4 miss: a service was away last time" in str(app.result)
    assert "4 case(s) succeeded only on a later try" in str(app.result)
    assert (app.run(), app.result.metrics[0].n_missing) == (0, 2)


def test_where_a_crash_is_a_failure_running_again_does_not_redraw_it(project):
    app, strict = Counting(crashes_first), [ExactMatch(criterion="ok", on_execution_error="fail")]
    assert [app.run(evaluators=strict), app.run(evaluators=strict)] == [10, 0]
    assert app.result.metrics[0].estimate == 0.6
    assert app.run(evaluators=strict, cache=False) == 10


@pytest.mark.parametrize("custom", [False, True])
def test_an_output_that_no_evaluator_could_read_stands(project, custom):
    check = evaluator(criterion="ok")(lambda case: case.output["n"] == case.expected)
    checks = [check if custom else ExactMatch(criterion="ok", field="n")]
    app = Counting(lambda n, nth: {"n": n} if nth > 1 else None)
    assert [app.run(evaluators=checks) for _ in range(3)] == [10, 0, 0]
    assert app.result.metrics[0].n_missing == 10


def test_a_hit_keeps_its_measured_latency_and_answers_to_a_new_time_out(project):
    app = Counting(lambda n, nth: time.sleep(0.1) or n)
    options = {
        "metrics": [{"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}],
        "policy": ReleasePolicy(
            rules=[IntervalThresholdRule(id="r", metric="p50", direction="max", threshold=50)]
        ),
    }
    assert [app.run(**options), app.run(**options)] == [10, 0]
    assert app.result.gate.exit_code == 1
    app.declare(timeout_s=0.05)
    assert (app.run(), app.result.metrics[0].n_missing) == (0, 10)
    app.declare(timeout_s=5)
    assert (app.run(), app.result.metrics[0].n_missing) == (0, 0)


def test_erased_content_is_a_miss_and_the_index_can_be_rebuilt(project):
    app = Counting()
    app.run()
    project.call("rebuild", expect=0)
    assert app.run() == 0
    project.call("erase", "--case", "c3", "--yes", expect=0)
    assert app.run() == 1
    project.call("verify", expect=0)


def good_until(project, app, change, reason):
    """A passing system that `change` makes fail, which the next run must notice."""
    project.set_up(app, 15).cli("run", expect=0)
    change()
    assert reason in project.cli("run", expect=1).out


def test_a_module_that_is_newly_found_is_a_change(project):
    app = """
        try:
            from local_settings import X
        except ImportError:
            X = 0
        def answer(n): return n + X
    """
    good_until(
        project, app, lambda: project.write("local_settings.py", "X = 1"), "local_settings.py"
    )


def test_a_file_that_was_looked_for_and_now_exists_is_a_change(project):
    app = "from pathlib import Path\ndef answer(n): return n + Path('.env').exists()"
    good_until(project, app, lambda: project.write(".env", ""), ".env changed")


def test_a_new_variable_is_a_change_to_code_that_scans_them(project):
    app = "import os\ndef answer(n): return n + sum(k.startswith('BOT_') for k in os.environ)"
    good_until(project, app, lambda: project.env.update(BOT_X="1"), "the variable BOT_X changed")


def test_another_working_folder_is_a_change_to_code_that_opens_a_relative_path(project):
    project.write("offset.txt", "0")
    project.write("sub/offset.txt", "1")
    project.set_up("def answer(n): return n + int(open('offset.txt').read())").cli("run", expect=0)
    assert "the working folder changed" in Project(project.path / "sub").cli("run", expect=1).out


def test_a_database_is_watched_with_its_write_ahead_log(project):
    import sqlite3

    db = sqlite3.connect(project.path / "kb.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = wal; CREATE TABLE t AS SELECT 0 AS x")
    app = """
        import sqlite3
        X = sqlite3.connect("file:kb.db?mode=ro", uri=True).execute("SELECT x FROM t").fetchone()[0]
        def answer(n): return n + X
    """
    good_until(project, app, lambda: db.execute("UPDATE t SET x = 1"), "kb.db-wal changed")


@pytest.mark.fresh_processes
def test_a_pool_of_processes_is_not_trusted(project):
    app = """
        from concurrent.futures import ProcessPoolExecutor
        POOL = ProcessPoolExecutor(1)
        def read(): return int(open("offset.txt").read())
        def answer(n): return n + POOL.submit(read).result()
    """
    project.write("offset.txt", "0")
    good_until(project, app, lambda: project.write("offset.txt", "1"), "offset.txt changed")
    # From Python 3.14 a pool talks to a fork server through a socket, which is seen first.
    why = "uses the network" if sys.version_info >= (3, 14) else "starts a child process"
    assert why in project.cli("run", expect=1).out


@pytest.mark.fresh_processes
def test_what_ordinary_apps_do_on_the_side_costs_no_call(project):
    app = """
        import logging, os, pathlib, platform, tempfile, urllib.request
        import numpy
        logging.basicConfig(filename="app.log")
        def answer(n):
            with tempfile.TemporaryDirectory() as folder:
                pathlib.Path(folder, "a").write_text("a")
                os.listdir(folder)
            urllib.request.build_opener()
            logging.warning(platform.processor())
            return n
    """
    project.set_up(app).cli("run", expect=0)
    project.env.update(SSH_TTY="other", TERM="other")
    assert "execution 30 hit/0 miss" in project.cli("run", expect=0).out


def test_a_module_that_serves_an_evaluator_and_the_system_counts_for_both(project):
    project.write("words.py", "X = 0")
    project.write(
        "text.py", "import words\nY = 0\ndef same(c): return c.output + words.X == c.expected"
    )
    check = {"type": "python", "criterion": "ok", "callable": "text:same", "cacheable": True}
    project.set_up("def answer(n):\n    import text\n    return n + text.Y", evaluators=[check])
    project.cli("run", expect=0)
    project.edit("words.py", "0", "1")
    assert "judgment 0 hit" in project.cli("run", expect=1).out
    project.edit("words.py", "1", "0")
    project.edit("text.py", "Y = 0", "Y = 1")
    assert "execution 0 hit" in project.cli("run", expect=1).out


def test_what_a_function_holds_when_it_is_declared_is_part_of_it(project):
    def make(settings, *, extra=0):
        calls = []

        @system(name="s", version="1")
        def answer(n, *, more=extra):
            calls.append(n)
            return n + settings["shift"] + more

        return answer

    def run(function):
        result = evaluate(system=function, dataset=ROWS, evaluators=[OK], cache="version")
        return result.metrics[0].estimate, result.run.cache_counts.execution_hits

    good = make({"shift": 0})
    assert [run(good), run(good)] == [(1, 0), (1, 10)]
    assert run(make({"shift": 1})) == run(make({"shift": 0}, extra=1)) == (0, 0)


def test_two_systems_that_are_declared_alike_never_share_answers(project):
    good, bad = Counting(), Counting(lambda n, nth: -1)
    good.run()
    result = evaluate_comparison(
        candidate_system=bad.system,
        baseline_system=good.system,
        dataset=ROWS,
        evaluators=[OK],
        cache="version",
        policy={"rules": [{"id": "r", "metric": "ok", "kind": "non_inferiority", "margin": 0.1}]},
    )
    assert result.gate.exit_code == 1


@pytest.mark.parametrize("way", ["erase the errors", "retry them first"])
def test_no_detour_redraws_only_the_crashes(project, way):
    app, strict = Counting(crashes_first), [ExactMatch(criterion="ok", on_execution_error="fail")]
    app.run()
    if way == "erase the errors":
        project.call("erase", "--category", "error_detail", "--yes", expect=0)
    else:
        app.run()
    assert app.run(evaluators=strict) == 0
    assert app.result.metrics[0].estimate == 0.6
    project.call("verify", expect=0)


def test_a_stage_that_crashed_is_not_redrawn_by_a_setting_that_leaves_it_the_same(project):
    class Stages:
        calls = Counter()

        def retrieve(self, n, depth):
            return {"depth": depth, "candidates": []}

        def generate(self, n, context):
            self.calls[n] += 1
            return crashes_first(n, self.calls[n])

    strict = [ExactMatch(criterion="ok", on_execution_error="fail")]
    for top_k in 3, 4:
        rag_system(name="s", version="1", depth=5, top_k=top_k, index_version="1")(Stages)
        result = evaluate(system=Stages(), dataset=ROWS, evaluators=strict, cache="version")
        assert result.metrics[0].estimate == 0.6
