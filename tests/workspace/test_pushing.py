"""What leaves the machine, and what survives a push that is cut short."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import loopback, wait_until
from oloproof.labels.labelling import Label, record_labels
from oloproof.store.project import ProjectStore
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.labels import place_of
from workspace_harness import Served, Team

MARKED_APP = """
from oloproof import current_case
from oloproof.evaluators import Explained, evaluator

def answer(text):
    if text == "crash":
        raise ValueError("MARK_error_detail")
    current_case().artifact("trace", {"note": "MARK_artifacts"})
    step = {"index": 1, "kind": "tool_call", "tool_name": "MARK_span_names"}
    current_case().agent_trajectory({"steps": [step]})
    return "MARK_raw_outputs"

@evaluator(criterion="ok", reads=["output"])
def check(case):
    return Explained(True, "MARK_judge_rationales")
"""


@contextmanager
def proxy(team, before=lambda request: None):
    """Passes requests on to the team's server, and records them."""

    def forward(request):
        before(request)
        headers = {"authorization": request.headers["authorization"]}
        reply = http.request(request.command, request.path, content=request.body, headers=headers)
        request.reply(reply.content, reply.status_code)

    with team.http() as http, loopback(forward) as server:
        yield server


def marks_in(data):
    return {category for category in Category if f"MARK_{category}".encode() in data}


def test_each_category_leaves_only_when_egress_lists_it(project, served):
    rows = [{"id": "a", "input": "MARK_raw_inputs"}, {"id": "b", "input": "crash"}]
    project.set_up(
        MARKED_APP,
        rows,
        system={"records": ["trace", "agent_trajectory"]},
        evaluators=[
            {"type": "python", "callable": "app:check"},
            {"type": "regex", "criterion": "plain", "pattern": "MARK_system_config"},
        ],
        egress=[],
    )
    project.cli("run", expect=3)
    with ProjectStore.of(project.path) as store:
        place = place_of(store.fold("latest"), 0)
        record_labels(store.journal, [Label("ok", place, "ann", True, False, "MARK_label_notes")])
    assert marks_in(project.store_bytes()) == set(Category)
    settings = (project.path / "oloproof.yaml").read_text()
    for listed in ([], *([category] for category in Category)):
        team = Team(served)
        project.write(
            "oloproof.yaml", settings.replace("egress: []", f"egress: [{','.join(listed)}]")
        )
        project.env = {}
        dry = project.call("push", "--dry-run", expect=0).out
        assert [c for c in Category if f"{c}: sent" in dry] == listed and "Case ids" in dry
        with proxy(team) as recorder:
            project.env = {**team.env(), "OLOPROOF_URL": recorder.url}
            project.call("push", expect=0)
        files = (served.data / "workspaces" / team.name).rglob("*")
        stored = b"".join(file.read_bytes() for file in files if file.is_file())
        sent = repr(recorder.requests).encode()
        # A label is no part of a run, so its note stays whatever `egress` lists.
        assert marks_in(sent) == marks_in(stored) == set(listed) - {Category.label_notes}
        assert project.call("key").out.strip().encode() not in sent + stored


def test_wider_egress_adds_content_within_the_cap_and_never_what_was_erased(bot, team):
    rows = [{"id": "a", "input": 777000111, "expected": 0, "metadata": {"m": "MARK_raw_inputs"}}]

    def holds(text):
        files = (team.served.data / "workspaces" / team.name).rglob("store.sqlite*")
        return any(text in file.read_bytes() for file in files)

    bot.set_up(rows, version="1")
    run = bot.pin("--max-egress", "raw_outputs")
    assert "The outputs stayed where" in team.page(f"/runs/{run}/cases")
    bot.set_up(rows, version="1", egress=["raw_inputs", "raw_outputs"])
    assert "does not take raw_inputs" in bot.call("push", expect=0).err
    assert "777000111" in team.page(f"/runs/{run}/cases") and not holds(b"MARK_raw_inputs")

    path = bot.bundle("raw_inputs")
    assert team.push_bundle(path).status_code == 403
    path.write_bytes(path.read_bytes().replace(b'"withheld":[', b'"withheld":["raw_inputs",', 1))
    assert "which it says is withheld" in team.push_bundle(path).text

    order = {"categories": ["raw_outputs"]}
    team.http(team.owner).post(f"{team.api}/runs/{run}/erasures", json=order).raise_for_status()
    bot.call("push", run, expect=0)
    reused = bot.pushed(expect=3)
    assert reused["cache"]["execution_hits"] == 1 and not holds(b"777000111")
    assert "outputs were erased" in team.page(f"/runs/{reused['run_id']}/cases")
    bot.call("admin", "--data", team.served.data, "--workspace", team.name, "verify", expect=0)


def test_a_push_outlives_a_killed_client_and_a_killed_server(bot, tmp_path):
    project = bot.project
    bot.set_up(egress=["raw_inputs"])
    first = bot.run()
    rows = [{"id": f"c{n}", "input": n, "metadata": {"pad": "x" * 90_000}} for n in range(40)]
    bot.set_up([{**row, "expected": row["input"]} for row in rows], egress=["raw_inputs"])
    large, reached, freed = bot.run(), threading.Event(), threading.Event()

    def chunks(recorder):
        return [int(p.rpartition("=")[2]) >> 20 for _, p, *_ in recorder.requests if "offset" in p]

    with Served(tmp_path / "data") as served:
        team = Team(served)
        project.env = team.env()
        bot.call("push", first, expect=0)

        def stall(request):
            if request.path.endswith(f"offset={1 << 20}"):
                reached.set()
                freed.wait(60)
                raise ConnectionError

        with proxy(team, stall) as recorder:
            project.env["OLOPROOF_URL"] = recorder.url
            with project.start("push") as client:
                wait_until(reached.is_set)
                team.token()  # a write, which the stalled upload does not hold up
                assert large[-8:] not in team.page("/project?project=test")
                client.kill()
            freed.set()

        with proxy(team, lambda r: r.path.endswith(f"={2 << 20}") and served.kill()) as recorder:
            project.env["OLOPROOF_URL"] = recorder.url
            assert "goes on from where it stopped" in bot.call("push", expect=2).err
            assert chunks(recorder) == [1, 2]
        served.start()
        assert team.runs() == [first]

        with proxy(team) as recorder:
            project.env["OLOPROOF_URL"] = recorder.url
            bot.call("push", expect=0)
            length = team.journal_length()
            bot.call("push", expect=0)
            assert chunks(recorder) == [2, 3] and team.journal_length() == length

        backup = tmp_path / "backup"
        bot.call("admin", "--data", served.data, "backup", backup, expect=0)
        served.kill()
        assert team.runs() == [first, large] and not list(served.data.rglob("uploads/*"))
        served.data = backup
        served.start()
        assert "x" * 100 in team.page(f"/runs/{large}/cases?case=c39")
        assert "2 run(s) verify" in bot.call("admin", "--data", backup, "verify", expect=0).out


def test_clients_that_push_at_once_lose_nothing(bot, team):
    paths = [bot.bundle() for _ in range(4)]
    pushes = [(path, team.token()) for path in paths for _ in range(3)]
    with ThreadPoolExecutor(len(pushes)) as pool:
        replies = list(pool.map(lambda push: team.push_bundle(*push), pushes))
    assert [reply.status_code for reply in replies] == [200] * 12
    assert sorted(team.runs()) == [path.stem for path in paths]
    assert team.page("/audit").count("Pushed a run") == 4


def test_a_token_goes_only_to_its_own_address(bot, team):
    bot.run()
    with (
        loopback(lambda request: request.reply({})) as elsewhere,
        loopback(lambda request: request.reply({}, 307, Location=elsewhere.url)) as moved,
    ):
        bot.project.env["OLOPROOF_URL"] = moved.url
        assert "never follows a redirect" in bot.call("push", expect=2).err
        bot.project.env = {"OLOPROOF_URL": elsewhere.url}
        assert "not signed in" in bot.call("push", expect=2).err
        assert not elsewhere.requests


def test_a_run_that_could_not_be_pushed_is_not_started(bot, team):
    for env in ({}, team.env("olo_wrong"), team.env(team.token("reviewer"))):
        bot.project.env = env
        bot.call("run", "--push", expect=2)
    assert "no run yet" in bot.call("inspect", expect=2).err


def test_plain_http_is_only_for_loopback():
    from oloproof.errors import ConfigError
    from oloproof.workspace.protocol.addresses import origin_of

    assert origin_of(" HTTPS://Evals.example:443/ ") == "https://evals.example"
    assert origin_of("http://[::1]:8700") == "http://[::1]:8700"
    for url in ("http://evals.example", "http://127.0.0.1@evals.example", "evals.example"):
        with pytest.raises(ConfigError):
            origin_of(url)


def test_the_client_needs_no_server_extra_and_serve_says_how_to_get_it(bot):
    bot.run()
    script = (
        "import sys; sys.modules.update(starlette=None, uvicorn=None)\n"
        "from oloproof.cli.app import execute\n"
        "print(execute(['push']), execute(['serve']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, **bot.project.env},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("0 2\n") and "[server]" in done.stderr
