"""For `format_sample.py`: work that leaves every type of event in some store."""

import subprocess
import sys
from types import SimpleNamespace

from fuzz_traces import request

import labelling
from harness import Project, loopback
from oloproof.workspace.accounts import members, tokens
from oloproof.workspace.runs.erasures import erase_in_project
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import Role
from preferring import duelling
from provider_mocks import judge_server, rubric_judge
from trace_files import served as spans_of
from workspace_gates import run_as_a_job
from workspace_harness import Served, Team

ADMIN = "server:admin"
FLOOR = {"metric": "ok", "min": 0.5}


def _project(scratch, name, home):
    project = Project(scratch / name)
    project.env = {"OLOPROOF_HOME": str(scratch / home)}
    return project


def _example(scratch, name, home="home"):
    project = _project(scratch, f"{home}-{name}", home)
    project.cli("init", "--example", name, expect=0)
    return project


def _heads(project):
    runs = project.cli("runs", "--json", expect=0).json
    return {run["run_id"]: [run["head"], run["exit_code"]] for run in runs}


def examples(scratch, bundle):
    """The examples, with a comparison, an erasure, a validated judge and a signed export."""
    for name in "agent", "predictive", "support_bot":
        _example(scratch, name).cli("run")
    bot = _example(scratch, "classification")
    for _ in range(2):
        bot.cli("run", expect=0)
    bot.cli("compare", "latest", "latest~2", "--policy", "compare.yaml", expect=3)
    bot.cli("erase", "--case", "refund_04", "--yes", expect=0)

    judged = _example(scratch, "judged_answers")
    judged.cli("run", expect=3)
    judged.cli("labels", "export", "--sample", 90, "--seed", 1, "--out", "labels.csv", expect=0)
    subprocess.run([sys.executable, "fill_in.py", "labels.csv"], cwd=judged.path, check=True)
    judged.cli("labels", "import", "labels.csv", "--by", "example-script", expect=0)
    judged.cli("evaluators", "validate", "correct", "--by", "example-script", expect=0)
    judged.cli("gate", expect=0)

    signer = bot.cli("runner", "keygen", "--output", scratch / "runner.pem", expect=0).out.strip()
    rag = _example(scratch, "rag")
    rag.env["OLOPROOF_RUNNER_KEY"] = str(scratch / "runner.pem")
    rag.cli("run")
    everything = [word for category in Category for word in ("--include", category)]
    rag.cli("export", "--output", bundle, *everything, expect=0)
    return {"runs": _heads(bot), "signer": signer}, rag


def workspace(scratch, rag, signer):
    """Returns the signed run with its gate, and the run that was signed off."""
    with Served(scratch / "data") as served:
        team = Team(served, "sample")
        rag.env |= team.env()
        rag.cli("policy", "set", "release.yaml", "--require-runner", expect=0)
        rag.cli("runner", "register", signer, "--name", "sample", expect=0)
        gate = rag.cli("push", "--json", expect=0).json["gate"]
        _ranked_job(scratch, team)
        return {"run": rag.inspect()["run_id"], "gate": gate}, _signed_off(scratch, team)


def _ranked_job(scratch, team):
    """A runner does a job that compares rankings, whose scores are then erased."""
    project = _project(scratch, "ranked", "ranked-home")
    project.env |= team.env() | {"OLOPROOF_PROJECT_KEY": "the sample's project key"}
    with loopback(lambda asked: asked.reply({"label": True, "score": asked.json / 80})) as server:
        project.set_up(
            project="ranked",
            rows=[{"id": f"c{n}", "input": n, "expected": {"label": n >= 40}} for n in range(80)],
            system={"http": {"url": server.url}},
            evaluators=[{"type": "predictive_ranking", "criterion": "ok"}],
            egress=["raw_inputs", "raw_outputs", "system_config"],
        )
        rule = {"metric": "ok", "kind": "non_inferiority", "margin": 0.9}
        project.policy(rule, interval_methods="efficient@1")
        project.cli("run", expect=0)
        project.cli("policy", "set", "release.yaml", expect=0)
        project.cli("policy", "baseline", project.inspect()["run_id"], expect=0)
        project.env["OLOPROOF_RUNNER_KEY"] = str(scratch / "runner.pem")
        run_as_a_job(SimpleNamespace(project=project, team=team, call=project.call), server.url)
    with team.opened() as space:
        erase_in_project(space, ADMIN, "ranked", ["c3"], [])


def _signed_off(scratch, team):
    project = _project(scratch, "blocked", "blocked-home")
    project.set_up("def answer(n): return -1", rows=12, rules=[FLOOR], project="blocked")
    logins = {}
    with team.opened() as space:
        for name in "pusher", "first", "second", "third":
            members.set_up(space, ADMIN, name, Role.member)
            logins[name] = tokens.sign_in(space, name, "login")
        members.password_link(space, ADMIN, "third")
        members.change_role(space, ADMIN, "pusher", Role.owner)

    def as_member(name, *arguments, expect=0):
        project.env |= team.env(logins[name])
        project.cli(*arguments, expect=expect)

    project.cli("run", expect=1)
    run = project.inspect()["run_id"]
    as_member("pusher", "policy", "set", "release.yaml")
    as_member("third", "push", run)
    as_member("first", "signoff", run, "--reason", "A first reason")
    as_member("first", "signoff", run, "--withdraw")
    for name in "first", "second":
        as_member(name, "signoff", run, "--reason", "The fix follows")
    as_member("pusher", "gate", run, "--remote")
    return run


def daily_work(scratch):
    """Sweeps, recorded calls, conversations, files, preferences, a diagnosis, traces, pruning."""

    def project(name):
        return _project(scratch, name, "daily")

    _sweeps(project("sweeps"))
    _conversations(project("conversations"))
    _example(scratch, "images", "daily").cli("run")
    _preferences(project("preferences"))
    rag = _example(scratch, "rag", "daily")
    rag.cli("run")
    rag.cli("diagnose", expect=0)
    spans = [span for trace in (1, 2, 3) for span in spans_of(trace, tools=["lookup"], talk="t")]
    rag.write("traces.jsonl", [request(spans, "bot")])
    rag.cli("traces", "import", "traces.jsonl", expect=0)
    rag.cli("traces", "erase", f"{3:032x}", "--yes", expect=0)
    return {"runs": _heads(rag), "traces": rag.cli("traces", "list", "--json", expect=0).json}


def _model(server, name):
    entry = rubric_judge(server, model=name)
    return {key: entry[key] for key in ("provider", "model", "base_url", "api_key_env")}


def _sweeps(project):
    """It goes first, since it prunes the store."""

    def answer(asked):
        number = int(asked.body["messages"][-1]["content"])
        return "yes" if number % 8 < {"small": 2, "large": 5}[asked.body["model"]] else "no"

    with judge_server(answer) as server:
        project.set_up(
            project="sweeps",
            rows=[{"id": f"c{n}", "input": str(n), "expected": "yes"} for n in range(16)],
            system={"prompt": _model(server, "{{ params.model }}"), "params": {"model": "small"}},
            variants={"model": ["small", "large"]},
            rules=[FLOOR],
        )
        large = "run", "--set", "model=large"
        project.cli(*large, expect=3)
        project.cli(*large, expect=3)
        project.edit("oloproof.yaml", "  name: bot\n", "  name: bot\n  replay: always\n")
        project.cli("sweep")
        project.cli(*large, "--name", "winner", expect=3)
        project.cli("baseline", "set", expect=0)
        project.cli("prune", "--keep", 1, "--yes", expect=0)
        project.cli("erase", "--case", "c1", "--yes", expect=0)
        project.cli("sweep", "--race")
        project.cli(*large, "--failed", expect=5)
        project.edit("oloproof.yaml", "  replay: always\n", "")
        project.cli(*large, expect=3)


def _conversations(project):
    """With a custom evaluator, whose format-1 version is carried over."""
    project.write("checks.py", "def spoke(case): return bool(case.output)")
    with judge_server(lambda _: "And then?") as server:
        project.set_up(
            "def answer(messages): return f'Reply {len(messages)}'",
            project="conversations",
            rows=[{"id": f"g{n}", "goal": f"Goal {n}"} for n in range(3)],
            evaluators=[{"type": "python", "callable": "checks:spoke", "criterion": "ok"}],
            simulated_user={**_model(server, "user"), "max_turns": 2},
            rules=[FLOOR],
        )
        project.cli("run", expect=3)


def _preferences(project):
    with duelling(project) as duel:
        duel.config, duel.call = {"project": "preferences"}, project.cli
        duel.both(criterion="better", rule={"metric": "better", "kind": "superiority"}).prefer()
        rows = duel.sheet(40)
        rows[0] |= {"better": "", "note": "Neither can be read"}
        labelling.give(project, rows, by="example-script")
        project.call("evaluators", "validate", "better", "--by", "example-script", expect=0)
        duel.compare()
