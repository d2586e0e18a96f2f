"""An output is reused only with proof, and what cannot change it costs no call."""

import json
import os
import pickle
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import pytest

from harness import loopback, posix_only
from oloproof import ConfigError, evaluate, system
from oloproof.evaluators import ExactMatch

ROWS = [{"id": f"c{n}", "input": n, "expected": n} for n in range(15)]
OK = ExactMatch(criterion="ok")
VERSION = {"version": "1"}


def passing(project, app, **settings):
    project.set_up(app, 15, **settings).cli("run", expect=0)


def reused(project):
    assert "execution 15 hit/0 miss" in (done := project.cli("run", expect=0)).out, done


def called_again(project, reason, expect=1):
    assert f"15 miss: {reason}" in (done := project.cli("run", expect=expect)).out, done


def stale(project, what):
    assert f"STALE: {what}" in (done := project.call("gate", expect=3)).out, done


def current(project):
    assert "STALE" not in (done := project.call("gate", expect=0)).out, done


def leave_clutter(project):
    project.call("report", "--html", "report.html", expect=0)
    project.call("export", "--output", "run.gz", expect=0)
    project.write("gate.json", project.call("gate", "--json", "--junit", "gate.xml").out)
    for name in "NOTES.md", ".app.py.swp", "app.py~", ".idea/workspace.xml":
        project.write(name, "text")


@pytest.mark.parametrize(
    "app",
    [
        """
        from urllib.request import urlopen
        def answer(n): return n + int(urlopen(URL).read())
        """,
        """
        import httpx
        client = httpx.AsyncClient(verify=False)
        async def answer(n): return n + (await client.get(URL)).json()
        """,
    ],
    ids=["sync", "async"],
)
def test_a_system_that_uses_the_network_is_reused_only_with_a_version(project, app):
    offset = [0]
    with loopback(lambda request: request.reply(offset[0])) as server:
        app = app.replace("URL", repr(server.url))
        passing(project, app, system=VERSION)
        reused(project)
        passing(project, app)
        current(project)
        offset[0] = 1
        called_again(project, "the system uses the network; declare `system.version`")


def test_cases_that_reach_the_network_are_never_drawn_again_alone(project):
    with loopback(lambda request: request.reply(1)) as server:
        app = f"""
            from urllib.request import urlopen
            def answer(n): return n if n < 15 else int(urlopen({server.url!r}).read())
        """
        passing(project, app)
        assert "15 hit/5 miss" in project.set_up(app, 20).cli("run").out
        assert "20 miss: the system uses the network" in project.cli("run").out


def test_what_only_an_evaluator_does_costs_the_system_nothing(project):
    with loopback(lambda request: request.reply(True)) as server:
        checks = f"""
            import datetime, safetensors
            from urllib.request import urlopen
            def ok(case): return urlopen({server.url!r}).read() == b"true"
        """
        project.write("checks.py", checks)
        check = {"type": "python", "criterion": "ok", "callable": "checks:ok"}
        passing(project, "def answer(n): return n", evaluators=[check])
        reused(project)


def test_a_system_that_cannot_be_reused_still_resumes_and_refuses_a_real_change(project):
    with loopback(lambda request: request.reply(0)) as server:
        app = f"""
            import os, subprocess, time, safetensors
            from urllib.request import urlopen
            SETTINGS = dict(os.environ)
            subprocess.run("echo started>> starts.txt", shell=True)
            def answer(n): return n + int(urlopen({server.url!r}).read()) + 0 * time.time()
        """
        project.write("starts.txt", "started")
        project.write("weights.bin", "0")
        project.set_up(app, 15, budget={"model_calls": 5}).cli("run")
        project.set_up(app, 15).write("weights.bin", "1")
        assert "weights.bin changed" in project.cli("resume", expect=2).err
        project.write("weights.bin", "0")
        project.env["UNRELATED"] = "1"
        project.cli("resume", expect=0)
        assert len(server.requests) == 15
        current(project)


def save_weights(project, offset):
    import numpy
    from safetensors.numpy import save_file

    save_file({"offset": numpy.array([offset])}, project.path / "model.safetensors")


def test_native_code_is_reused_only_if_vouched_for_and_no_data_file_changed(project):
    app = """
        from safetensors.numpy import load_file
        OFFSET = int(load_file("model.safetensors")["offset"][0])
        def answer(n):
            with open("calls.txt", "a") as calls:
                print(n, file=calls)
            return n + OFFSET
    """
    save_weights(project, 0)
    passing(project, app)
    called_again(project, "the system loads native code (safetensors)", expect=0)
    passing(project, app, system=VERSION)
    leave_clutter(project)
    project.write("test_other.py", "")
    project.write("cases.jsonl", ROWS[::-1])
    reused(project)
    current(project)
    save_weights(project, 1)
    stale(project, "model.safetensors")
    called_again(project, "model.safetensors changed")


STAGED = """
    import faiss, numpy
    class Search:
        index = faiss.read_index("index/vectors.faiss")
        def retrieve(self, n, depth):
            nearest = self.index.search(numpy.zeros((1, 1), "float32"), 1)[1][0][0]
            return {"depth": depth, "candidates": [{"doc_id": str(nearest)}]}
        def generate(self, n, context):
            return n + int(context[0].doc_id)
"""


def test_retrieval_needs_an_index_version_and_an_unchanged_index(project):
    import faiss
    import numpy

    def build(*vectors):
        index = faiss.IndexFlatL2(1)
        index.add(numpy.array(vectors, "float32"))
        (project.path / "index").mkdir(exist_ok=True)
        faiss.write_index(index, str(project.path / "index" / "vectors.faiss"))

    rag = {"object": "app:Search", "depth": 1, "top_k": 1}
    build([0], [1])
    passing(project, STAGED, system={"rag": rag, **VERSION})
    again = project.cli("run", expect=0).out
    assert "retrieve 0 hit/15 miss" in again and "generate 15 hit/0 miss" in again
    assert "declare `rag.index_version`" in again
    passing(project, STAGED, system={"rag": rag | {"index_version": "1"}, **VERSION})
    reused(project)
    build([1], [0])
    called_again(project, "index/vectors.faiss changed")


def test_a_chroma_store_is_not_changed_by_being_opened(project):
    """The stand-in writes what Chroma 1.x writes on opening a store and on the first query."""
    app = """
        import os, sqlite3
        database = sqlite3.connect("chroma/chroma.sqlite3", isolation_level=None)
        database.execute("INSERT INTO acquire_write VALUES (1)")
        OFFSET = database.execute("SELECT x FROM embeddings").fetchone()[0]
        def answer(n): return n + OFFSET
    """
    scratch = project.write("chroma/segment/length.bin", "1")
    with closing(sqlite3.connect(project.path / "chroma/chroma.sqlite3")) as database:
        database.executescript(
            "CREATE TABLE acquire_write (x); CREATE TABLE embeddings AS SELECT 0 AS x"
        )
        passing(project, app, system={"code_paths": ["chroma"]})
        scratch.write_text("2")
        reused(project)
        database.executescript("UPDATE embeddings SET x = 1")
    called_again(project, "chroma/chroma.sqlite3 changed")


def test_an_attached_database_is_no_proof(project):
    app = """
        import sqlite3
        database = sqlite3.connect(":memory:")
        database.execute("ATTACH 'kb.db' AS kb")
        OFFSET = database.execute("SELECT x FROM kb.t").fetchone()[0]
        def answer(n): return n + OFFSET
    """
    with closing(sqlite3.connect(project.path / "kb.db")) as database:
        database.executescript("CREATE TABLE t AS SELECT 0 AS x")
        passing(project, app, system=VERSION)
        database.executescript("UPDATE t SET x = 1")
    called_again(project, "kb.db changed")


def test_settings_that_a_library_scans_for_count_and_credentials_and_the_shell_do_not(project):
    app = """
        from pydantic_settings import BaseSettings, SettingsConfigDict
        class Settings(BaseSettings):
            model_config = SettingsConfigDict(env_prefix="bot_", env_file=".env")
            offset: int = 0
            api_key: str
            db_password: str
        settings = Settings()
        def answer(n): return n + settings.offset
    """
    project.write(".env", "BOT_DB_PASSWORD=first-password")
    project.env["BOT_API_KEY"] = "sk-first"
    passing(project, app)
    leave_clutter(project)
    project.write("unrelated.csv", "a,b")
    project.write(".env", "BOT_DB_PASSWORD=second-password")
    project.env |= {"BOT_API_KEY": "sk-second", "GITHUB_RUN_ID": "2", "SHLVL": "9"}
    reused(project)

    project.env = {"DEPLOY_STEP": "later"}
    current(project)
    project.env = {"BOT_API_KEY": "sk-second", "BOT_OFFSET": "1"}
    stale(project, "the variable BOT_OFFSET")
    called_again(project, "the variable BOT_OFFSET changed")
    project.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.2})
    project.call("compare", "latest", "latest~1", expect=1)


def test_a_setting_that_is_only_named_like_a_credential_counts(project):
    project.env["VARIANT_KEY"] = "prompt-0"
    passing(project, "import os\ndef answer(n): return n + int(os.environ['VARIANT_KEY'][-1])")
    project.env["VARIANT_KEY"] = "prompt-1"
    called_again(project, "the variable VARIANT_KEY changed")


WINDOWS = """
    import os, site, sys
    real_stat = os.stat
    def exists(path):
        try:
            return bool(real_stat(path))
        except OSError:
            return False
    os.path.exists = exists
    folders = [os.getcwd(), *site.getsitepackages()]
    site.getsitepackages = lambda: folders
"""


@pytest.mark.fresh_processes
def test_presence_counts_where_exists_is_native_and_the_project_is_its_own_venv(project, tmp_path):
    """As on Windows from Python 3.12."""
    project.write("../start/sitecustomize.py", WINDOWS)
    project.env["PYTHONPATH"] = str(tmp_path / "start")
    adapter = project.write("adapter.bin", "")
    passing(project, "import os\ndef answer(n): return n + (not os.path.exists('adapter.bin'))")
    adapter.unlink()
    called_again(project, "adapter.bin changed")


def test_a_file_that_is_built_on_first_use_counts_as_it_was_left(project):
    app = """
        from pathlib import Path
        try:
            with open("index.txt", "x") as index:
                index.write("0")
        except FileExistsError:
            pass
        def answer(n): return n + int(Path("index.txt").read_text())
    """
    passing(project, app)
    current(project)
    project.write("index.txt", "1")
    stale(project, "index.txt")
    called_again(project, "index.txt changed")


def test_a_system_that_rewrites_what_it_read_is_called_again_but_is_not_stale(project):
    app = """
        from pathlib import Path
        RUNS = int(Path("runs.txt").read_text())
        Path("runs.txt").write_text(str(RUNS + 1))
        def answer(n): return n + RUNS
    """
    project.write("runs.txt", "0")
    passing(project, app)
    current(project)
    called_again(project, "runs.txt changed")


@posix_only
def test_the_date_counts_for_code_that_reads_the_clock(project):
    project.env["TZ"] = "EAST-14"
    passing(project, "from datetime import date\ndef answer(n): return n + 0 * date.today().day")
    project.env["TZ"] = "WEST+12"
    called_again(project, "the date changed", expect=0)
    del project.env["TZ"]
    current(project)


@pytest.mark.fresh_processes
def test_every_distribution_behind_an_import_name_counts_and_so_does_a_library_s_child(
    project, tmp_path, monkeypatch
):
    import sysconfig

    base = tmp_path / "user"
    scheme = sysconfig.get_preferred_scheme("user")
    site = sysconfig.get_path("purelib", scheme, {"userbase": str(base)})
    project.env = {"PYTHONUSERBASE": str(base), "PYTHONPATH": site}

    def install(distribution, file, source):
        project.write(f"{site}/{file}", source)
        project.write(
            f"{site}/{distribution}-1.dist-info/RECORD", f"{file},sha256={hash(source)},1"
        )

    install("kit", "kit/__init__.py", "")
    install("kit_extra", "kit/extra.py", "OFFSET = 0")
    passing(project, "from kit.extra import OFFSET\ndef answer(n): return n + OFFSET")
    project.write(f"{site}/kit/extra.py", "OFFSET = 1")  # by hand, so its record is as it was
    called_again(project, "the package kit changed")
    child = "import subprocess\nOFFSET = int(subprocess.check_output('echo 0', shell=True))"
    install("kit_extra", "kit/extra.py", child)
    project.cli("run", expect=0)
    called_again(project, "the system starts a child process", expect=0)


@posix_only
def test_a_file_counts_wherever_it_lies_and_however_its_path_is_spelt(project, tmp_path):
    project.env["OLOPROOF_HOME"] = str(tmp_path / "home")
    paths = [tmp_path / "home/offset", project.path / "odd\N{NO-BREAK SPACE}\t", tmp_path / "far/x"]
    if sys.platform == "linux":
        paths += [project.path / "\udcff", project.path / f"/dev/shm/oloproof-test-{os.getpid()}"]
    spellings = [str(path).replace(str(tmp_path / "far"), "link/..") for path in paths]
    try:
        for path in *paths, tmp_path / "far/inner/x":
            project.write(path, "0")
        (project.path / "link").symlink_to(tmp_path / "far/inner")
        passing(
            project, f"def answer(n): return n + sum(int(open(p).read()) for p in {spellings!a})"
        )
        reused(project)
        for path in paths:
            path.write_text("1")
            stale(project, "")
            path.write_text("0")
        current(project)
    finally:
        paths[-1].unlink()


def test_an_edit_that_is_made_and_undone_during_a_run_is_no_proof(project):
    offset = project.write("offset.txt", "0")
    with loopback(lambda request: request.reply(offset.write_text(request.path[1:]))) as editor:
        app = f"""
            from urllib.request import urlopen
            def answer(n):
                if n < 15:
                    return n + int(open("offset.txt").read())
                urlopen("{editor.url}/1")
                edited = int(open("offset.txt").read())
                urlopen("{editor.url}/0")
                return n + edited
        """
        passing(project, app, system=VERSION)
        assert "15 hit/1 miss" in project.set_up(app, 16, system=VERSION).cli("run").out
        assert "1 miss: offset.txt changed" in project.cli("run").out


def test_the_sdk_reuses_outputs_only_on_the_caller_s_word(project):
    calls = Counter()

    @system(name="s", version="1")
    def answer(n):
        calls.update(["all"])
        return n

    def run(**options):
        return evaluate(system=answer, dataset=ROWS, evaluators=[OK], **options)

    run()
    assert 'pass cache="version"' in str(run())
    run(cache="version")
    run(cache="version")
    assert calls["all"] == 45
    with pytest.raises(ConfigError, match="True, False or"):
        run(cache="yes")


def test_one_compared_system_s_files_do_not_count_against_the_other(project):
    for name in "new", "old":
        project.write(f"{name}.txt", "0")
        project.write(f"{name}_words.py", "")
        app = f"""
            import {name}_words
            from oloproof import system
            @system(name="{name}", version="1")
            def answer(n): return n + int(open("{name}.txt").read())
        """
        project.write(f"{name}.py", app)
    script = f"""
        import new, old
        from oloproof import evaluate_comparison
        result = evaluate_comparison(
            candidate_system=new.answer, baseline_system=old.answer, dataset={ROWS},
            evaluators=[{{"type": "exact_match", "criterion": "ok"}}], cache="version",
            policy={{"rules": [{{"id": "r", "metric": "ok", "kind": "superiority"}}]}},
        )
        print([one.run.cache_counts.execution_hits for one in (result.candidate, result.baseline)])
    """
    project.write("compare.py", script)

    def hits():
        with project.start("compare.py", program=sys.executable) as process:
            return process.communicate()[0].strip()

    assert hits() == "[0, 0]"
    project.write("new.txt", "1")
    project.write("new_words.py", "# edited")
    project.edit("new.py", "def answer", "# edited\ndef answer")
    assert hits() == "[0, 15]"


@pytest.mark.fresh_processes
def test_our_own_imports_are_not_the_system_s(project):
    project.set_up("def answer(n): return n + (n % 10 == 0)", 400, budget={"model_calls": 60})
    project.policy({"metric": "ok", "min": 0.9}, early_stopping=True, early_stopping_seed=1)
    project.cli("run")
    project.set_up("def answer(n): return n + (n % 10 == 0)", 400, rules=[])
    assert "cannot be resumed" not in project.cli("resume").err
    assert b'"scipy"' not in project.store_bytes()


def test_erasing_the_names_of_files_hides_no_change_from_the_gate(project, tmp_path):
    app = """
        import os, pathlib
        FILES = ["offset.txt", "../outside.txt"]
        def answer(n):
            extra = os.path.exists("override.txt") + int(os.environ.get("BOT_OFFSET", 0))
            return n + extra + sum(int(pathlib.Path(file).read_text()) for file in FILES)
    """
    offset, _ = (project.write(name, "0") for name in ("offset.txt", "../outside.txt"))
    passing(project, app)
    project.call("erase", "--category", "system_config", "--yes", expect=0)
    assert b"offset.txt" not in project.store_bytes()
    current(project)
    project.edit("app.py", "n + extra", "1 + extra")
    stale(project, "app.py")
    project.edit("app.py", "1 + extra", "n + extra")
    override = project.write("override.txt", "")
    stale(project, "override.txt")
    override.unlink()
    project.env["BOT_OFFSET"] = "1"
    stale(project, "the variable BOT_OFFSET")
    project.env.clear()
    offset.unlink()
    stale(project, "(name erased)")


def test_gating_from_another_folder_is_no_change(project):
    project.write("offset.txt", "0")
    passing(project, "def answer(n): return n + int(open('offset.txt').read())")
    current(type(project)(project.path / "sub"))


def test_a_file_of_scores_that_was_imported_twice_is_one_system(project):
    samples = [
        {"id": n, "epoch": 1, "input": "q", "scores": {"ok": {"value": "C"}}} for n in (1, 2)
    ]
    about = {"task": "t", "dataset": {"samples": 2, "sample_ids": [1, 2]}, "config": {}}
    for file in "one.json", "other.json":
        project.write(file, json.dumps({"status": "success", "eval": about, "samples": samples}))
        project.call("scores", "import", file)
    assert "the same system" in project.call("compare", "latest", "latest~1", expect=2).err


def test_watched_functions_behave_as_they_do_unwatched(project):
    def answer(n):
        class Paths:
            stat = os.stat

        assert Paths().stat(".") == os.stat(path=".")
        assert not os.path.exists("no\0name")
        return n + (not pickle.loads(pickle.dumps(os.path.exists))("."))

    assert evaluate(system=answer, dataset=ROWS, evaluators=[OK]).metrics[0].estimate == 1


COMPARING = """
import oloproof
def named(n): return {"version": "1", "callable": "app:answer", "params": {"style": n}}
result = oloproof.evaluate_comparison(
    cache="version",
    candidate_system=named(1),
    baseline_system=named(2),
    dataset=[{"id": n, "input": n, "expected": "right"} for n in range(20)],
    evaluators=[{"type": "exact_match", "criterion": "ok"}],
    policy={"rules": [{"id": "better", "metric": "ok", "kind": "superiority"}]},
)
print(result.baseline.metrics[0].estimate, result.gate.release_action)
"""


@pytest.mark.parametrize("on_import", ["word()", ""])
def test_a_file_that_compared_systems_read_once_counts_for_both(project, on_import):
    reader = "import functools\n@functools.cache\ndef word(): return open('word.txt').read()\n"
    project.write("app.py", f"{reader}{on_import}\ndef answer(n, style): return word()")
    project.write("comparing.py", COMPARING)
    for word, printed in (("wrong", "0.0 BLOCK"), ("right", "1.0 BLOCK")):
        project.write("word.txt", word)
        with project.start("comparing.py", program=sys.executable) as script:
            assert script.communicate()[0].strip() == printed


def test_the_sdk_reuses_nothing_of_a_block_whose_module_the_program_imported(project):
    project.write("app.py", "WORD = open('word.txt').read()\ndef answer(n, style): return WORD")
    project.write("comparing.py", "import app" + COMPARING.replace('cache="version",', ""))
    for word, printed in (("right", "1.0 BLOCK"), ("wrong", "0.0 BLOCK")):
        project.write("word.txt", word)
        with project.start("comparing.py", program=sys.executable) as script:
            assert script.communicate()[0].strip() == printed
