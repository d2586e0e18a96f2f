"""Erased content leaves the workspace, does not come back, and changes no decision."""

from base64 import b64encode

import httpx
from model_stand_in import ModelStandIn

from oloproof import evaluate
from oloproof_events.model_calls import CALL_CATEGORIES
from workspace_harness import reasons

CONTENT = ["raw_inputs", "raw_outputs"]
ROWS = [{"id": f"c{n}", "input": f"patient-{n}-x", "expected": f"patient-{n}-x"} for n in range(20)]


def erase(team, path, **order):
    reply = team.http(team.owner).post(f"{team.api}{path}", json=order)
    assert reply.status_code == 200, reply.text
    return reply.json()


def holds(team, text):
    folder = team.served.data / "workspaces" / team.name
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def push(bot, *options):
    done = bot.call("run", "--push", *options, expect=0)
    return bot.project.inspect()["run_id"], " ".join(done.err.split())


def test_erasing_a_run_reaches_its_reuse_now_and_later_and_lists_other_copies(bot, team):
    first = bot.set_up(ROWS, version="1", egress=["raw_inputs"]).pin()
    reused, _ = push(bot)
    report = erase(team, f"/runs/{first}/erasures", categories=["raw_inputs"])
    assert (report["erased_from"], report["still_held_by"]) == (sorted([first, reused]), [])
    assert not holds(team, "patient-")
    assert "the workspace dropped" in push(bot)[1]
    assert "dropped" in bot.call("push", first, expect=0).err
    assert not holds(team, "patient-")
    assert "raw_inputs only where not erased" in team.page("/audit")

    fresh, said = push(bot, "--no-cache")
    assert "dropped" not in said
    again = team.http(team.owner).post(
        f"{team.pages}/runs/{first}/erasures", data={"categories": "raw_inputs"}
    )
    assert fresh in again.text.partition('id="still-held"')[2]
    erase(team, "/erasures?project=test", categories=["raw_inputs"])
    push(bot, "--no-cache")
    assert not holds(team, "patient-")
    bot.call("admin", "--data", team.served.data, "--workspace", team.name, "verify", expect=0)


def test_a_case_is_erased_from_every_run_and_every_later_push(bot, team):
    bot.set_up(ROWS, egress=CONTENT).pin()
    push(bot)
    http, path = team.http(team.owner), "/erasures?project=test"
    assert http.post(team.api + path, json={}).status_code == 422
    assert http.post(team.api + path, json={"cases": ["c7", "c77"]}).status_code == 404
    assert holds(team, "patient-7-x")
    assert http.post(team.pages + path, data={"cases": "c7\r\n"}).status_code == 200
    later, _ = push(bot)
    assert not holds(team, "patient-7-x")
    assert "patient-8-x" in team.page(f"/runs/{later}/cases")
    bot.call("admin", "--data", team.served.data, "--workspace", team.name, "verify", expect=0)


def test_a_cases_image_is_erased_with_it_and_stays_out_of_later_pushes(bot, team):
    for n in range(2):
        bot.project.write(f"{n}.png", f"scan-of-patient-{n}!")
    rows = [{"id": f"c{n}", "input": {"$file": f"{n}.png"}, "expected": n} for n in range(2)]
    bot.project.set_up("def answer(file): return 0", rows, egress=CONTENT).cli("run")
    bot.call("push", expect=0)
    scans = [b64encode(f"scan-of-patient-{n}!".encode()).decode() for n in range(2)]
    assert [holds(team, scan) for scan in scans] == [True, True]
    erase(team, "/erasures?project=test", cases=["c1"])
    bot.project.write("1.png", "scan-of-patient-1!, redrawn")
    bot.project.cli("run")
    bot.call("push", expect=0)
    assert [holds(team, scan) for scan in scans] == [True, False]


def test_a_damaged_run_does_not_stop_an_erasure(bot, team):
    bot.set_up(ROWS, egress=CONTENT).pin()
    damaged, _ = push(bot, "--no-cache")
    with team.opened() as space, space.writing() as store:
        block = next(iter(store.blocks(damaged)))
        store.replace_content(damaged, block.first, list(block.pieces)[:-1])
    erase(team, "/erasures?project=test", cases=["c7"])
    assert not holds(team, "patient-7-x")


def test_erasing_scores_changes_no_decision_on_a_difference_in_auc(bot, team):
    rows = [{"id": f"c{n}", "input": n, "expected": {"label": n % 2 == 1}} for n in range(400)]
    evaluators = [{"type": "predictive_ranking", "criterion": "ok"}]
    bot.project.set_up(rows=rows, evaluators=evaluators, egress=CONTENT)
    rules = [{"metric": "ok", "kind": "non_inferiority", "margin": m} for m in (0.5, 0.6)]
    bot.project.policy(*rules, families=[{"id": "both", "rules": ["rule0", "rule1"]}])

    def score(n):
        return {"score": n % 2}

    def run():
        return evaluate(system=score, dataset=rows, evaluators=evaluators, project="test").run.id

    baseline = run()
    bot.call("policy", "set", "release.yaml", "--like", baseline, expect=0)
    bot.call("policy", "baseline", baseline, expect=0)
    candidate = run()
    before = bot.call("push", candidate, "--gate", "--json", expect=0).json["gate"]["decisions"]
    for erased in (baseline, candidate):
        erase(team, f"/runs/{erased}/erasures", categories=CONTENT)
        assert bot.remote(candidate, expect=0)["decisions"] == before
    unmeasured = bot.call("push", run(), "--gate", "--json", expect=3).json["gate"]
    assert set(reasons(unmeasured)) == {"workspace_cannot_decide"}


def test_erasing_a_slices_value_changes_no_decision_on_that_slice(bot, team):
    rows = [
        {
            "id": f"c{n}",
            "input": n,
            "expected": n,
            "metadata": {"clinic": ("north", "south")[n % 2]},
        }
        for n in range(80)
    ]
    rule = {"metric": "ok", "kind": "non_inferiority", "margin": 0.3, "min_support": 10}
    bot.set_up(rows, slices=["metadata.clinic"])
    family = {"id": "clinics", "rules": ["rule0"]}
    bot.project.policy(rule | {"scope": "slice/metadata.clinic=north"}, families=[family])
    bot.call("policy", "baseline", bot.pin("--max-egress", "none"), expect=0)
    candidate = bot.pushed(expect=0)["run_id"]
    erase(team, "/erasures?project=test", categories=["raw_inputs"])
    assert not holds(team, "south")
    bot.remote(candidate, expect=0)
    bot.wrong = set(range(0, 80, 2))
    bot.pushed(expect=1)


def test_a_prompt_is_pushed_only_with_all_four_categories_and_erased_with_one(bot, team):
    def push_with(categories):
        bot.set_up(ROWS, egress=list(map(str, categories))).call("push", run.id, expect=0)

    def app(question):
        httpx.post(
            f"{model.url}/api/chat", json={"model": "chat", "prompt": "PLANTED"}, verify=False
        )

    with ModelStandIn() as model:
        checks = [{"type": "exact_match", "criterion": "ok"}]
        run = evaluate(system=app, dataset=ROWS[:2], evaluators=checks, project="test").run
    push_with(CALL_CATEGORIES[:3])
    assert not holds(team, "PLANTED")
    push_with(CALL_CATEGORIES)
    assert holds(team, "PLANTED")
    erase(team, "/erasures?project=test", categories=["artifacts"])
    push_with(CALL_CATEGORIES)
    assert not holds(team, "PLANTED")
    bot.call("admin", "--data", team.served.data, "--workspace", team.name, "verify", expect=0)
