"""Managed jobs, with real workers, against systems and judges on loopback."""

import json
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import msgspec
import pytest

from harness import ROOT, Project, loopback, posix_only, wait_until
from oloproof.config.plan import Plan, plain_version
from oloproof.config.project import read_project
from oloproof.evaluators import CustomEvaluator, ExactMatch
from oloproof.systems.settings import HttpSettings, SystemSettings
from oloproof.workspace.client.submitting import portable
from oloproof.workspace.protocol.declarations import read_declaration
from oloproof.workspace.protocol.hosts import named_hosts
from oloproof.workspace.storage import job_files
from provider_mocks import Fault, judge_server, rubric_judge
from workspace_harness import Served, Team

EGRESS = ["raw_inputs", "raw_outputs", "system_config"]
PROJECT_KEY = "the team's project key"
SYSTEM_KEY, JUDGE_KEY = "system/secret-4f9a1c", "judge-secret-77b2e0"
EXACT = {"type": "exact_match", "criterion": "ok"}


def host(url):
    return url.removeprefix("http://")


class Cloud:
    """The bot's project, set up to submit jobs, and the workers that it starts."""

    def __init__(self, bot, stack):
        self.bot, self.team, self.call, self.stack = bot, bot.team, bot.call, stack
        bot.project.env["OLOPROOF_PROJECT_KEY"] = PROJECT_KEY
        self.machine = Project(bot.project.path.parent / f"{bot.project.path.name}-worker")
        self.log = self.machine.path / "log"
        self.set_up()

    def set_up(self, rows=40, http=None, egress=EGRESS, **config):
        system = {"http": {"url": self.bot.url, **(http or {})}}
        self.bot.project.set_up(rows=rows, system=system, egress=egress, **config)

    def worker(self, *urls, lease=30, **env):
        self.machine.env = self.team.env(self.team.token("worker"))
        self.machine.env |= {"OLOPROOF_PROJECT_KEY": PROJECT_KEY, "TMPDIR": self.machine.path} | env
        allowed = [word for url in urls for word in ("--allow-host", host(url))]
        log = self.stack.enter_context(self.log.open("a"))
        process = self.machine.start("worker", "--lease", lease, *allowed, stdout=log, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def credential(self, name, value, url):
        body = {"name": name, "value": value, "hosts": [host(url)]}
        with self.team.http(self.team.owner) as http:
            return http.put(f"{self.team.api}/credentials", json=body).raise_for_status()

    def submit(self):
        return self.call("run", "--cloud", "--json", expect=0).json["job_id"]

    def status(self, job):
        return self.call("job", job, "--json").json

    def follow(self, job, expect):
        return self.call("job", job, "--follow", "--json", expect=expect).json

    def claim(self, http, lease_s=30):
        offer = {"hosts": [], "key_id": "0", "lease_s": lease_s}
        return http.post(f"{self.team.api}/leases", json=offer).json()["lease"]


@pytest.fixture
def cloud(bot):
    with ExitStack() as stack:
        yield (made := Cloud(bot, stack))
    assert not made.log.exists() or "Traceback" not in made.log.read_text("utf-8")


def test_a_job_measures_as_a_local_run_does_and_no_credential_shows(cloud, bot, team):
    def answer(request):
        said = request.headers["authorization"]
        if request.json == 3:
            return request.reply({"error": said}, 400, Location=f"/{said}")
        body = json.dumps({"n": request.json if request.json % 10 else -1, "echo": said})
        return request.reply(body.replace("/", "\\/").encode())

    def judge(asked):
        if asked.data["input"] == 5:
            return Fault(400, asked.headers["authorization"])
        return asked.data["output"]["n"] > 6

    with loopback(answer) as system, judge_server(judge) as judges, loopback(answer) as proxy:
        bot.project.write("rubric.txt", "Pass if it is right.")
        bot.project.write("schema.json", '{"required": ["n"]}')
        evaluators = [
            EXACT | {"field": "n"},
            {"type": "json_schema", "criterion": "shaped", "schema": "schema.json"},
            rubric_judge(judges, criterion="good", rubric_text=None, rubric_file="rubric.txt"),
        ]
        rows = [{"id": f"c{n}", "input": n, "expected": {"n": n}} for n in range(40)]
        http = {"url": system.url, "headers": {"Authorization": "Bearer ${BOT_KEY}"}}
        everything = [*EGRESS, "error_detail", "judge_rationales"]
        cloud.set_up(rows, http, everything, evaluators=evaluators)
        key = bot.call("runner", "keygen", "--output", "key.pem", expect=0).out.strip()
        bot.call("runner", "register", key, "--name", "worker", expect=0)
        setting = "credentials", "set", "BOT_KEY", "--host", host(system.url)
        shown = [bot.project.cli(*setting, input=SYSTEM_KEY + "\n", expect=0).text]
        shown.append(cloud.credential("MOCK_JUDGE_KEY", JUDGE_KEY, judges.url).text)
        cloud.worker(
            *(system.url, judges.url),
            OLOPROOF_RUNNER_KEY=bot.project.path / "key.pem",
            BOT_KEY="the worker's own",
            HTTP_PROXY=proxy.url,
        )
        bot.project.env |= {"BOT_KEY": "a laptop's key"}
        local = bot.pin("--require-runner")
        system.requests.clear(), judges.requests.clear()

        job = cloud.submit()
        done = cloud.follow(job, expect=0)
        assert done["metrics"] == bot.project.inspect(local)["metrics"]
        assert done["progress"] == {"done": 40, "errors": 1}
        assert {r[2]["authorization"] for r in system.requests} == {f"Bearer {SYSTEM_KEY}"}
        assert {r[2]["authorization"] for r in judges.requests} == {f"Bearer {JUDGE_KEY}"}
        assert (len(system.requests), len(judges.requests), proxy.requests) == (40, 39, [])

    bot.project.policy({"metric": "ok", "min": 0.999})
    bot.call("policy", "set", "release.yaml", "--like", local, expect=0)
    shown.append(cloud.call("job", job, expect=1).text)
    shown.append(listed := cloud.call("credentials", "list", "--json", expect=0).text)
    run = done["run_id"]
    pages = "/jobs", f"/jobs/{job}", "/settings", "/audit", f"/runs/{run}", f"/runs/{run}/cases"
    shown += [*map(team.page, pages), cloud.log.read_text(), team.served.log.read_text()]
    assert "BOT_KEY" in listed and "40 of 40" in team.page(f"/jobs/{job}")
    everywhere = "".join(shown).encode() + team.served.stored_bytes()
    assert b"Bearer ***" in everywhere
    assert b"secret-4f9a1c" not in everywhere and JUDGE_KEY.encode() not in everywhere
    bot.call("credentials", "delete", "BOT_KEY", expect=0)
    assert "no credential BOT_KEY" in cloud.call("run", "--cloud", expect=2).err


class Gated:
    """A system that holds its answer to case 20 until it is let go, and fails on case 2."""

    def __init__(self):
        self.calls, self.reached, self.go = Counter(), threading.Event(), threading.Event()

    def __call__(self, request):
        self.calls[request.json] += 1
        if request.json == 20:
            self.reached.set()
            self.go.wait(60)
        request.reply(request.json, 400 if request.json == 2 else 200)


@pytest.fixture
def gated(cloud):
    with loopback(system := Gated()) as server:
        system.url = server.url
        cloud.set_up(http={"url": server.url}, concurrency={"system": 1})
        yield system
        system.go.set()


def test_a_second_worker_finishes_a_killed_ones_job_and_repeats_nothing_saved(cloud, gated, team):
    with judge_server() as judges:
        evaluators = [EXACT, rubric_judge(judges, criterion="good", api_key_env=None)]
        one = {"system": 1, "judge": 1}  # each further thread could keep an early case waiting
        cloud.set_up(http={"url": gated.url}, concurrency=one, evaluators=evaluators)
        first, job = cloud.worker(gated.url, judges.url, lease=2), cloud.submit()
        assert gated.reached.wait(60)
        cloud.worker(gated.url, judges.url)
        wait_until(lambda: cloud.status(job)["progress"]["done"] >= 18)
        wait_until(lambda: cloud.log.read_text().count("Waiting") == 2)
        assert gated.calls[20] == 1  # the second worker leaves a held job alone
        first.kill()
        gated.go.set()
        done = cloud.follow(job, expect=3)  # the project has no policy in the workspace
    with team.opened() as space:
        killed, resumed = map(space.fold, done["runs"])
        assert not space.store.query("SELECT 1 FROM job_files")
    assert (killed.status, killed.sealed.cause, done["leases_lost"]) == ("RUN_ERROR", "killed", 1)
    assert resumed.started.resumes.head == killed.head and not resumed.partial
    saved = [case for case in range(40) if killed.calls[case]]
    assert 2 in saved and len(saved) >= 18 and all(gated.calls[case] == 1 for case in saved)
    asked = Counter(request[3] for request in judges.requests)
    assert (len(asked), set(asked.values())) == (39, {1})
    assert b"because" not in b"".join(p.read_bytes() for p in space.folder.glob("store.*"))


@posix_only
def test_a_stopped_worker_hands_its_job_back_and_a_cancelled_job_is_unfinished(cloud, gated):
    waiting = cloud.submit()
    assert "No worker is running" in cloud.call("job", waiting, expect=5).out
    assert "[cancelled]" in cloud.call("job", waiting, "--cancel", expect=5).out

    worker, job = cloud.worker(gated.url), cloud.submit()
    assert gated.reached.wait(60)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    assert (cloud.status(job)["state"], cloud.status(job)["leases_lost"]) == ("queued", 0)
    cloud.worker(gated.url, lease=5)
    wait_until(lambda: gated.calls[20] == 2)
    done = cloud.call("job", job, "--cancel", "--follow", "--json", expect=5).json
    assert (done["state"], done["gate"], len(done["runs"])) == ("cancelled", None, 2)
    assert gated.calls == Counter([*range(21), 20])


@posix_only
def test_a_job_has_one_budget_for_all_of_its_leases(cloud, gated):
    cloud.set_up(http={"url": gated.url}, concurrency={"system": 1}, budget={"model_calls": 30})
    worker, job = cloud.worker(gated.url), cloud.submit()
    assert gated.reached.wait(60)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    gated.go.set()
    cloud.worker(gated.url)
    cloud.call("job", job, "--follow", expect=5)
    assert len(gated.calls) == 30


def test_two_workers_never_both_hold_a_job_and_an_expired_lease_writes_nothing(cloud, team):
    job, workers = cloud.submit(), [team.http(team.token("worker")) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        leases = list(pool.map(lambda http: cloud.claim(http, lease_s=1), workers))
    [(holder, lease)] = [
        (http, lease) for http, lease in zip(workers, leases, strict=True) if lease
    ]
    other, path = next(w for w in workers if w is not holder), f"{team.api}/leases/{lease['id']}"
    assert other.get(f"{path}/secrets").status_code == 409
    time.sleep(1)
    beat = {"worker": {"hosts": [], "key_id": "0", "lease_s": 9}, "progress": {}}
    for reply in (
        holder.put(f"{path}/lines?offset=0", content=b"x"),
        holder.post(f"{path}/renewal", json=beat),
        holder.post(f"{path}/ending", json={"problem": "late"}),
        holder.get(f"{path}/secrets"),
    ):
        assert reply.json()["error"] == "lease_lost"
    assert cloud.claim(other)["job"]["job_id"] == job and cloud.claim(holder) is None


@pytest.mark.parametrize("kept", ["a torn listing", "a torn result", "all", "nonsense"])
def test_whatever_a_lost_worker_had_sent_is_sealed_or_dropped(cloud, bot, team, kept):
    lines = bot.bundle(*EGRESS).read_bytes().partition(b"\n")[2]
    sent = {
        "a torn listing": lines[: lines.rindex(b"CaseListed")],
        "a torn result": lines[: lines.rindex(b"CaseExecuted")],
        "all": lines,
        "nonsense": b"nonsense\n",
    }[kept]
    job, worker = cloud.submit(), team.http(team.token("worker"))
    path = f"{team.api}/leases/{cloud.claim(worker)['id']}/lines"
    for offset in (0, 0):
        worker.put(f"{path}?offset={offset}", content=sent).raise_for_status()
    with team.opened() as space, space.writing() as store:
        store.query("UPDATE leases SET expires = 1")
    found = cloud.status(job)
    assert found["state"] == ("failed" if kept == "nonsense" else "queued")
    done = {"a torn result": 39, "all": 40}.get(kept, 0)
    assert (found["progress"]["done"], len(team.runs())) == (done, bool(done))


def test_a_worker_cannot_answer_a_job_with_an_old_run(cloud, bot, team):
    bundle = bot.bundle(*EGRESS)
    team.push_bundle(bundle).raise_for_status()
    header, _, lines = bundle.read_bytes().partition(b"\n")
    job, worker = cloud.submit(), team.http(team.token("worker"))
    path = f"{team.api}/leases/{cloud.claim(worker)['id']}"
    worker.put(f"{path}/lines?offset=0", content=lines).raise_for_status()
    assert (
        "not a run of this job"
        in worker.post(f"{path}/ending", json={"header": json.loads(header)}).text
    )
    assert cloud.status(job)["state"] == "running"


def test_the_client_refuses_what_a_worker_would(cloud, bot):
    def refusal(**settings):
        cloud.set_up(**settings)
        return " ".join(cloud.call("run", "--cloud", expect=2).err.split())

    assert "send raw_outputs, system_config" in refusal(egress=["raw_inputs"])
    retrieval = {"artifacts": {"retrieval/v1": "found"}}
    assert "send artifacts" in refusal(
        http=retrieval, evaluators=[{"type": "mrr", "criterion": "ok"}]
    )
    custom = {"type": "python", "criterion": "ok", "callable": "app:answer"}
    assert "oloproof.yaml:" in refusal(evaluators=[custom], app="open('imported', 'w')")
    assert "no credential HOME" in refusal(http={"headers": {"X-Key": "${HOME}"}})
    assert "written out" in refusal(http={"headers": {"X-Api-Key": SYSTEM_KEY}})
    assert "written out" in refusal(http={"url": bot.url.replace("//", "//ann:password@")})
    assert "Host header" in refusal(http={"headers": {"host": "other"}})
    cloud.credential("BOT_KEY", SYSTEM_KEY, "127.0.0.1:1")
    assert "no credential BOT_KEY for" in refusal(http={"headers": {"X-Key": "${BOT_KEY}"}})
    bot.project.set_up(app="open('imported', 'w')", egress=EGRESS)
    assert "runs no Python" in cloud.call("run", "--cloud", expect=2).err
    assert not (bot.project.path / "imported").exists()
    for given in (["KEY", SYSTEM_KEY], [f"KEY={SYSTEM_KEY}"]):
        assert SYSTEM_KEY not in cloud.call("credentials", "set", *given, expect=2).text
    assert "none yet" in cloud.team.page("/jobs")


def test_a_worker_runs_a_prompt_and_recorded_outputs(cloud, bot):
    rows = [{"id": f"c{n}", "input": n, "expected": f"{n}!", "output": f"{n}!"} for n in range(20)]
    with judge_server(lambda asked: asked.prompt) as server:
        cloud.worker(server.url)
        bot.project.write("prompt.txt", "{{ input }}{{ params.end }}")
        prompt = {"provider": "openai", "model": "m", "base_url": f"{server.url}/v1"}
        prompted = {"prompt": prompt | {"template_file": "prompt.txt"}, "params": {"end": "!"}}
        for system in prompted, {"recorded": True}:
            bot.project.set_up(rows=rows, system=system, egress=EGRESS)
            [metric] = cloud.follow(cloud.submit(), None)["metrics"]
            assert (metric["estimate"], metric["n_observed"]) == (1, 20)
        assert len(server.requests) == len(rows)


def test_the_server_and_then_the_worker_refuse_code_files_variables_and_hosts(cloud, bot, team):
    cloud.machine.write("app.py", "open('imported', 'w')")
    file = str(cloud.machine.write("private.json", "{}"))
    with loopback(bot.answer) as allowed, loopback(bot.answer) as barred:
        system = {"name": "bot", "http": {"url": allowed.url}}
        sound = {"project": "test", "dataset": "suite.jsonl", "system": system, "egress": EGRESS}
        sound |= {"evaluators": [EXACT]}
        judge = rubric_judge(allowed, api_key_env=None)
        with_header = {"url": allowed.url, "headers": {"X-Key": "${WORKERS_OWN}"}}
        touch = [sys.executable, "app.py"]
        model = {name: judge[name] for name in ("provider", "model", "base_url")}
        keyed, filed = model | {"api_key_command": touch}, model | {"template_file": file}
        unsound = [
            ("no Python", {"system": {"name": "bot", "callable": "app:answer"}}),
            ("no Python", {"system": {"name": "bot", "rag": {"object": "app:Bot"}}}),
            ("no Python", {"evaluators": [{"type": "python", "callable": "app:answer"}]}),
            ("no program", {"system": {"name": "bot", "command": touch}}),
            ("no program", {"system": system | {"http": {"url": allowed.url, "start": touch}}}),
            ("no program", {"evaluators": [judge | {"api_key_command": touch}]}),
            (
                "no program",
                {"system": {"name": "bot", "prompt": keyed}},
            ),
            (
                "`template_file`",
                {"system": {"name": "bot", "prompt": filed}},
            ),
            ("`dataset`", {"dataset": file}),
            ("`code_paths`", {"system": system | {"code_paths": [file]}}),
            ("`validations`", {"validations": [file]}),
            ("`schema`", {"evaluators": [EXACT | {"type": "json_schema", "schema": file}]}),
            ("`rubric_file`", {"evaluators": [judge | {"rubric_text": None, "rubric_file": file}]}),
            ("WORKERS_OWN", {"system": {"name": "bot", "http": with_header}}),
            ("WORKERS_OWN", {"evaluators": [judge | {"api_key_env": "WORKERS_OWN"}]}),
            ("allow list", {"system": {"name": "bot", "http": {"url": barred.url}}}),
            ("allow list", {"evaluators": [rubric_judge(barred, api_key_env=None)]}),
        ]
        http, queued = team.http(team.owner), []
        for why, change in unsound:
            body = {"declaration": sound | change, "policy": {"rules": []}, "cases": 1}
            reply = http.post(f"{team.api}/jobs", json=body)
            assert why == "allow list" or why in reply.json()["error_description"]
            # As if the server had let it through.
            job = http.post(f"{team.api}/jobs", json=body | {"declaration": sound}).json()["job_id"]
            with team.opened() as space, space.writing() as store:
                job_files.discard(store, job)
                job_files.write(store, job, "submission", [json.dumps(body).encode()])
            http.put(f"{team.api}/jobs/{job}/cases?offset=0", content=b'{"id":"a","input":1}\n')
            queued.append((why, http.post(f"{team.api}/jobs/{job}/queuing").json()["job_id"]))
        cloud.worker(allowed.url, WORKERS_OWN="a value of the worker's")
        for why, job in queued:
            assert why in cloud.follow(job, expect=5)["problem"]
        cloud.set_up(http={"url": barred.url})
        assert "--allow-host" in cloud.call("run", "--cloud", expect=2).err
        assert allowed.requests == barred.requests == []
    assert not (cloud.machine.path / "imported").exists()


def test_a_job_waits_for_a_worker_with_the_pinned_runs_key_and_project(cloud, bot, team):
    bot.pin()
    job = cloud.submit()
    assert cloud.claim(team.http(team.token("worker"))) is None
    assert "project's key" in cloud.status(job)["problem"]
    stranger = team.http(team.token(project="other"))
    assert stranger.post(f"{team.api}/jobs/{job}/cancellation").status_code == 404


def test_a_judge_that_rejects_its_key_fails_the_job_and_is_quoted_only_if_egress_allows(cloud, bot):
    with judge_server(lambda asked: Fault(401, "words of the provider")) as judges:
        cloud.worker(bot.url, judges.url)
        for more in ([], ["error_detail"]):
            cloud.set_up(evaluators=[rubric_judge(judges, api_key_env=None)], egress=EGRESS + more)
            done = cloud.follow(cloud.submit(), expect=5)
            assert done["state"] == "failed"
            assert ("words of the provider" in done["problem"]) == bool(more)


def test_a_worker_that_cannot_reach_the_workspace_stops_calling(project, tmp_path):
    calls = []

    def slowly(request):
        calls.append(request.json)
        time.sleep(0.02)
        request.reply(request.json)

    with Served(tmp_path / "data") as served, loopback(slowly) as system, ExitStack() as stack:
        team = Team(served)
        project.env = team.env()
        cloud = Cloud(
            SimpleNamespace(project=project, team=team, call=project.call, url=system.url), stack
        )
        cloud.set_up(rows=60, concurrency={"system": 1})
        cloud.worker(system.url, lease=2)
        job = cloud.submit()
        wait_until(lambda: len(calls) >= 10)
        served.kill()
        wait_until(lambda: "lease is lost" in cloud.log.read_text())
        assert len(calls) < 60
        served.start()
        assert cloud.follow(job, expect=3)["progress"] == {"done": 60, "errors": 0}
        assert set(calls) == set(range(60)) and len(calls) <= 64


def test_a_host_has_one_spelling():
    typed = ["API.openai.com", "api.openai.com:443", "https://api.openai.com/v1"]
    assert named_hosts(typed) == ("api.openai.com",)
    others = ["http://api.openai.com", "http://api.openai.com:443", "[::1]:8000"]
    assert named_hosts(others) == ("[::1]:8000", "api.openai.com:443", "api.openai.com:80")


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("oloproof/examples/*/oloproof*.yaml")), ids=lambda p: p.parent.name
)
def test_an_evaluator_reaches_a_worker_with_its_version_unchanged(path):
    config = read_project(path).value
    built_in = [e for e in config.evaluators if not isinstance(e, CustomEvaluator)]
    config = msgspec.structs.replace(
        config,
        system=SystemSettings(name="bot", http=HttpSettings(url="http://127.0.0.1:1")),
        evaluators=(*built_in, ExactMatch(criterion="one_more")),
    )
    plan = Plan(config, path.parent)
    sent = msgspec.json.decode(msgspec.json.encode(portable(config, plan)))
    arrived = Plan(read_declaration(sent), path.parent / "nowhere")
    assert list(map(plain_version, arrived.evaluators)) == list(map(plain_version, plan.evaluators))


@pytest.mark.parametrize("first_signs", [False, True])
def test_a_runner_takes_over_only_what_a_runner_did(cloud, gated, team, first_signs):
    key_file = cloud.machine.path / "runner.pem"
    key = cloud.call("runner", "keygen", "--output", key_file, expect=0).out.strip()
    cloud.call("runner", "register", key, "--name", "trusted", expect=0)
    signing = {"OLOPROOF_RUNNER_KEY": str(key_file)}
    first, job = cloud.worker(gated.url, lease=1, **signing if first_signs else {}), cloud.submit()
    assert gated.reached.wait(60)
    wait_until(lambda: cloud.status(job)["progress"]["done"] >= 18)
    first.kill()
    gated.go.set()
    wait_until(lambda: cloud.status(job)["runs"])
    [killed] = cloud.status(job)["runs"]
    cloud.call("policy", "set", "release.yaml", "--like", killed, "--require-runner", expect=0)
    with team.opened() as space:
        unsigned = {"hosts": [], "key_id": space.fold(killed).started.key_id, "lease_s": 30}
    http = team.http(team.token("worker"))
    assert http.post(f"{team.api}/leases", json=unsigned).json() == {"lease": None}
    if not first_signs:  # a killed runner counts as present for some seconds
        assert "requires a runner" in cloud.status(job)["problem"]

    cloud.worker(gated.url, **signing)
    done = cloud.follow(job, expect=0)
    assert gated.calls[0] == (1 if first_signs else 2)
    assert "The runner trusted" in team.page(f"/runs/{done['run_id']}")
