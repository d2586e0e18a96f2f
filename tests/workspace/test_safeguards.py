"""A pusher cannot switch a safeguard off, and what an earlier release pinned still holds."""

import gzip
import json

from format_sample import SAMPLES

from oloproof import evaluate
from oloproof.evaluators import Abstain, evaluator
from oloproof.labels.labelling import Label, draw_sample, record_labels
from oloproof.store.project import ProjectStore
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import place_of
from provider_mocks import judge_server, rubric_judge
from workspace_harness import Served, reasons

CANNOT = ["workspace_cannot_decide"]


def test_whether_repeats_are_a_sample_belongs_to_the_pinned_suite(bot):
    copies = [{"id": f"c{n}", "input": n % 3, "expected": n % 3} for n in range(60)]
    assert reasons(bot.remote(bot.set_up(copies).pin(), expect=3)) == ["repeated_cases"]
    bot.set_up(copies, dataset={"path": "cases.jsonl", "repeats": "sampled"})
    result = bot.pushed(expect=3)
    assert result["client_gate"]["release_action"] == "ALLOW"
    assert reasons(result["gate"]) == CANNOT and "repeats: sampled" in result["notes"][1]
    bot.call("policy", "accept", "latest", expect=0)
    bot.remote("latest", expect=0)


def test_a_clients_allowance_for_excluded_cases_counts_for_nothing(bot):
    @evaluator(criterion="ok")
    def check(case):
        return Abstain("no answer") if case.output == "" else True

    def run(answer):
        rows = [{"id": f"c{n}", "input": n} for n in range(60)]
        return evaluate(system=answer, dataset=rows, evaluators=[check], project="test").run.id

    bot.call("policy", "set", "release.yaml", "--like", run(lambda n: "answer"), expect=0)
    bot.project.policy({"metric": "ok", "min": 0.7, "max_excluded_fraction": 0.9})
    abstaining = run(lambda n: "" if n % 2 else "answer")
    bot.call("gate", abstaining, expect=0)
    gate = bot.call("push", abstaining, "--gate", "--json", expect=3).json["gate"]
    assert reasons(gate) == ["exclusions_exceed_policy"]


def test_the_bias_in_an_owners_validation_is_taken_off(bot):
    with judge_server(lambda asked: asked.data["input"] >= 44) as judge:
        run = bot.set_up(200, evaluators=[rubric_judge(judge, criterion="ok")]).run()
    with ProjectStore.of(bot.project.path) as store:
        state = store.fold(run)
        draw_sample(Executions(store.journal, state), state, 0, 200)
        labels = [Label("ok", place_of(state, n), "model", n >= 56, True) for n in range(200)]
        record_labels(store.journal, labels)
    bot.call("evaluators", "validate", "ok", "--by", "model", "--out", "ok.json", expect=0)
    bot.call("policy", "set", "release.yaml", "--validation", "ok.json", expect=0)
    assert reasons(bot.remote(run, expect=3)) == ["judge_bias_could_change_outcome"]


def test_a_run_that_was_only_judged_again_gets_no_gate_and_can_be_the_baseline(bot, team):
    no_worse = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
    original = bot.set_up(version="1", rules=[no_worse]).pin()
    digits = [{"type": "regex", "criterion": "ok", "pattern": "[0-9]"}]
    candidate = bot.set_up(version="2", rules=[no_worse], evaluators=digits).run()
    compared = bot.call("compare", candidate, original, "--json", expect=0).json
    bot.call("push", compared["id"], expect=0)
    copy = compared["baseline"]
    bot.call("policy", "accept", candidate, expect=0)
    bot.call("policy", "baseline", copy, expect=0)
    bot.remote(candidate, expect=0)
    refused = bot.remote(copy, expect=3)
    assert reasons(refused) == CANNOT and original in refused["notes"][0]


def test_latest_is_blocked_once_the_project_has_changed(bot):
    run = bot.pin()
    bot.set_up(rows=41)
    assert bot.remote("latest", expect=3)["reasons"] == ["stale_run"]
    bot.call("push", "--gate", expect=3)
    assert bot.remote(run, expect=0)["changed_since_run"] == ["the dataset"]


def test_a_suite_pinned_in_format_1_holds_for_a_new_run(project, tmp_path):
    stores = {"store": project.path / ".oloproof", "workspace": tmp_path / "data/workspaces/sample"}
    for name, folder in stores.items():
        folder.mkdir(parents=True)
        packed = (SAMPLES / "1" / f"{name}.sqlite.gz").read_bytes()
        (folder / "store.sqlite").write_bytes(gzip.decompress(packed))
    admin = "admin", "--data", tmp_path / "data"
    token = project.call(*admin, "token", "create", "--name", "new", expect=0).out.strip()
    project.call("init", "--example", "rag", expect=0)
    project.cli("run")
    with Served(tmp_path / "data") as served:
        project.env = {"OLOPROOF_URL": served.url, "OLOPROOF_TOKEN": token}
        pushed = project.call("push", "--json", expect=0).json
    assert pushed["notes"] == ["The policy requires a runner, and the run is not signed."]


def test_a_client_of_format_1_gets_only_the_fields_that_it_knows(bot, team):
    ruling = team.http(team.owner).post(f"{team.api}/runs/{bot.pin()}/gate").json()
    shapes = json.loads((SAMPLES / "1" / "facts.json").read_text())["shapes"]
    assert sorted(ruling["metrics"][0]) == shapes["Metric"]
    assert sorted(ruling["gate"]["decisions"][0]) == shapes["Decision"]
    assert "erased" not in ruling
