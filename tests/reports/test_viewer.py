"""`oloproof view`: whom it answers, and what its pages list."""

import re
import signal
from urllib.parse import urlsplit

import httpx
import pytest

from harness import Project, posix_only, quick_command, wait_until
from preferring import duelling
from viewer_harness import embedded, listed, viewing

SCORED = """
from pathlib import Path
def answer(n):
    if Path("worse").exists() and n % 10 == 3:
        raise KeyError("gone")
    quality = 1 - n / 100 * (1 + Path("worse").exists())
    return {"n": n, "says": f'"line"\\nnumber{n}.', "quality": quality}
def quality(case):
    return case.output["quality"]
"""
QUALITY = {
    "type": "python",
    "criterion": "quality",
    "callable": "app:quality",
    "value_type": "score",
    "score_range": [0, 1],
}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A score falls on every case but c0, most on the last, and three calls now crash."""
    project = Project(tmp_path_factory.mktemp("scored"))
    rows = [{"id": f"c{n}", "input": n, "metadata": {"own": f"v{n}"}} for n in range(30)]
    project.set_up(SCORED, rows, [], evaluators=[QUALITY], slices=["metadata.own"])
    project.cli("run", expect=0)
    project.write("worse", "")
    project.cli("run", "--no-cache", expect=0)
    return project


@posix_only
@pytest.mark.fresh_processes
def test_the_command_prints_its_address_and_needs_no_extra(scored, tmp_path):
    for name in ("starlette", "uvicorn"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    project = Project(scored.path)
    project.env = {"PYTHONPATH": str(tmp_path)}
    with project.start("view", "--no-browser") as viewer:
        try:
            url = viewer.stdout.readline().strip()
            assert urlsplit(url).hostname == "127.0.0.1"
            assert scored.inspect()["run_id"] in httpx.get(url, trust_env=False, timeout=60).text
            taken = scored.call("view", "--port", urlsplit(url).port, "--no-browser", expect=2)
            assert "Choose another with --port" in taken.err
        finally:
            viewer.send_signal(signal.SIGINT)
        assert viewer.wait(60) == 0


def test_a_trend_leaves_out_a_run_that_did_not_finish(project):
    project.set_up(
        "from pathlib import Path\ndef answer(n): return n + int(Path('n').read_text())", 200
    )
    for text, code in (("0", 0), ("broken", 5), ("1", 1)):
        project.write("n", text)
        project.cli("run", expect=code)
    with viewing(project) as client:
        assert "ok over 2 runs" in client.get("").text


def test_it_refuses_another_host_another_origin_and_a_missing_secret(scored):
    with viewing(scored) as client:
        origin = client.url.rsplit("/", 2)[0]
        assert client.get("", headers={"origin": origin}).status_code == 200
        refused = [
            client.get("", headers={"host": "rebound.example"}),
            client.get("", headers={"origin": "http://other.example"}),
            client.get("", headers={"origin": "null"}),
            client.post("runs/latest/judge"),
            *(
                client.get(origin + path)
                for path in ("/", "/é/", "/runs/latest", "/static/icon.svg")
            ),
            client.get(client.url[:-2] + "/"),
        ]
        assert [reply.status_code for reply in refused] == [403] * len(refused)
        assert not any("run_" in reply.text or client.url[-20:] in reply.text for reply in refused)
        assert client.post("runs/latest", headers={"origin": origin}).status_code == 405


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("runs/ZZZZ", "No run is called"),
        ("runs/latest/cases?case=c", "has no case"),
        ("runs/latest/cases?show=faild", "Did you mean"),
        ("runs/latest/cases?start=x", "not valid"),
        ("runs/latest/against/latest", "never differs"),
        ("runs/latest/judge?criterion=quality", "quality"),
        ("static/..%2Fpages.py", "no such page"),
        ("compare", "Tick two runs"),
        ("sweeps/latest", "sweep"),
    ],
)
def test_a_wrong_address_is_explained(scored, path, words):
    with viewing(scored) as client:
        reply = client.get(path)
    assert reply.status_code == 404
    assert words in reply.text


def test_reading_writes_nothing_and_lists_crashes_and_then_the_largest_drops(scored):
    before = scored.call("log", "latest").out, scored.store_bytes()
    with viewing(scored) as client:
        runs = [scored.inspect(name)["run_id"] for name in ("latest~1", "latest")]
        pair = client.get("compare", params={"run": runs}, follow_redirects=True)
        assert "Nothing was decided" in pair.text
        cases = f"{pair.url}/cases"
        assert listed(client, cases, show="broken")[:5] == ["c3", "c13", "c23", "c29", "c28"]
        assert listed(client, cases, show="crashing") == ["c3", "c13", "c23"]
        assert listed(client, cases, sort="-score:quality")[::29] == ["c0", "c23"]
        assert listed(client, cases, slice="slice/metadata.own=v7") == ["c7"]
        assert listed(client, cases, search='"LINE" number13.') == ["c13"]
        assert listed(client, cases, search="nnumber") == []
        crash = str(embedded(client.get(cases, params={"case": "c3"}).text)["opened"])
        assert "app.py:4" in crash and 'raise KeyError("gone")' in crash
    assert (scored.call("log", "latest").out, scored.store_bytes()) == before


def test_the_terminal_lists_the_worst_scores_the_drops_and_the_crashes(scored):
    worst = scored.call("inspect", "latest~1", "--failures", expect=0).out
    assert "0 of 30" not in worst
    assert worst.index("c29  quality 0.71") < worst.index("c28  quality 0.72")
    drops = scored.call("inspect", "--against", "latest~1", expect=0).out
    assert drops.index("c3  now crashes") < drops.index("c29  quality: 0.71 → 0.42")
    assert "KeyError: 'gone' (at app.py:4" in drops
    chosen = scored.inspect("latest", "--against", "latest~1", "--sort", "change:quality")
    assert chosen["selected"][0]["baseline_replicates"][0]["execution"]["output"]["n"] == 29
    assert scored.inspect("latest", "--search", "number7.")["matching"] == 1
    assert "They have: score:quality" in scored.call("inspect", "--sort", "x", expect=2).err
    compared = scored.call("compare", "latest", "latest~1", "--json", expect=0).json
    assert compared["now_crashing"] == ["c3", "c13", "c23"]
    assert compared["changes"]["quality"]["broken"][0] == "c29"
    for form in ([], ["--summary", "markdown"]):
        assert "Now crashing (3)" in scored.call("compare", "latest", "latest~1", *form).out


def test_a_run_too_large_to_keep_in_memory_is_still_searched_whole(scored, monkeypatch):
    monkeypatch.setattr("oloproof.report.cases.search._MOST_KEPT", 10)
    assert scored.inspect("latest", "--search", "c2 number29.")["matching"] == 1


def test_a_live_run_is_shown_as_it_goes_and_erased_content_leaves_the_search(project):
    app = """
    import os, time
    def answer(n):
        while n >= 10 and not os.path.exists("go"):
            time.sleep(0.02)
        return f"private{n}."
    """
    project.set_up(app)
    with project.start("run", program=quick_command()) as running:
        try:
            wait_until(lambda: "RUNNING" in project.call("runs").out)
            with viewing(project) as client:
                wait_until(lambda: "10 of 30 calls are done" in client.get("runs/latest").text)
                assert "Running" in client.get("").text
                assert len(listed(client, "runs/latest/cases", show="failed")) == 10
                project.write("go", "")
                running.communicate(timeout=60)
                assert "Do not release" in client.get("runs/latest").text
                assert listed(client, "runs/latest/cases", search="private7.") == ["c7"]
                project.call("erase", "--case", "c7", "--yes", expect=0)
                assert listed(client, "runs/latest/cases", search="private7.") == []
                assert "private7." not in client.get("runs/latest/cases?case=c7").text
        finally:
            project.write("go", "")


def test_a_sweep_has_a_leaderboard_and_a_grid_and_its_baseline_gates_later_runs(project):
    project.set_up(
        "def answer(n, *, wrong): return -1 if n < wrong else n",
        60,
        [{"metric": "ok", "min": 0.3}, {"metric": "ok", "kind": "non_inferiority", "margin": 0.05}],
        system={"params": {"wrong": 0}},
        variants={"wrong": [2, 4, 20]},
    )
    project.cli("sweep", expect=0)
    project.cli("run", expect=0)
    project.call("baseline", "set", "latest", expect=0)
    project.cli("run", "--set", "wrong=20", expect=1)
    with viewing(project) as client:
        assert "wrong=2 leads" in client.get("sweeps/latest").text
        assert "wrong=20" in client.get("sweeps/latest/cases").text
        assert listed(client, "sweeps/latest/cases", show="failed") == ["c0", "c1"]
        assert len(listed(client, "sweeps/latest/cases", show="differing")) == 18
        home = client.get("").text
        assert "3 variants of bot" in home and "ok over 2 runs" in home
        blocked = client.get("?gate=BLOCK").text
        assert blocked.count('name="run"') == 1 and "blocked against" in blocked
        assert "Do not release" in client.get("runs/latest").text
    project.call("report", "--html", "r.html", expect=0)
    assert "Do not release" in (project.path / "r.html").read_text("utf-8")
    project.edit("app.py", "-1", "-2")
    project.call("report", "--html", "r.html", expect=0)
    assert 'title="stale_run"' in (project.path / "r.html").read_text("utf-8")


def test_a_comparison_shows_which_answer_a_pairwise_judge_prefers_and_why(project):
    with duelling(project) as duel:
        duel.both(cases=12).compare("--yes", expect=3)
    [step] = duel.compare().json["explanations"][0]["next_steps"]
    judged = re.search(r"oloproof review (\w+)", step)[1]
    with viewing(project) as client:
        pair = f"runs/{duel.candidate}/against/{duel.baseline}"
        assert listed(client, f"{pair}/cases", show="broken") == ["c0", "c4", "c8"]
        for path in (pair, f"runs/{judged}"):
            assert client.get(path).status_code == 200
            opened = client.get(f"{path}/cases?only=case&case=c4").text
            assert all(words in opened for words in ("prefers the baseline", "REASONING", "500"))
        for path in ("", f"runs/{duel.candidate}", f"runs/{duel.candidate}/judge?criterion=ok"):
            assert client.get(path).status_code == 200
    drops = project.call("inspect", duel.candidate, "--against", duel.baseline, expect=0).out
    assert "c4  ok: prefers the baseline" in drops
