"""The workspace decides for itself: a forged PASS ends in a refusal or a block."""

import shutil
import subprocess
from datetime import datetime
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from forging import rewrite
from harness import Project
from oloproof import evaluate
from oloproof.labels.labelling import Label, draw_sample, record_labels
from oloproof.store.project import ProjectStore
from oloproof_events import run as ev
from oloproof_events.content import Content
from oloproof_events.trust import Measured, Trust, TrustStatus, Validation
from oloproof_projections.gate.release import replayed
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import place_of
from oloproof_projections.run.state import RunState
from provider_mocks import judge_server, rubric_judge
from workspace_harness import reasons

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")

CANNOT = ["workspace_cannot_decide"]
NO_WORSE = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2}
ROWS = [
    {"id": f"c{n}", "input": n, "expected": n, "metadata": {"lang": "de" if n % 2 else "en"}}
    for n in range(40)
]


def forge(path, change):
    """Change each event, then draw the conclusions that follow, so that the run verifies."""

    def changed(events):
        conclusions = ev.MetricComputed | ev.RuleDecided | ev.GateDecided | ev.RunSealed
        kept = [change(event) or event for event in events if not isinstance(event, conclusions)]
        kept = [event for event in kept if event != "drop"]
        state = RunState(events[0].run)
        state.apply(kept, Content())
        found = replayed(state)
        return [
            *kept,
            *map(ev.MetricComputed, found.metrics),
            *map(ev.RuleDecided, found.gate.decisions),
            ev.GateDecided(found.gate.release_action, found.gate.exit_code, found.gate.reasons),
            events[-1],
        ]

    rewrite(path, changed)
    return path


def blocked(reply):
    assert reply.status_code == 200, reply.text
    ruling = reply.json()
    assert (ruling["gate"]["release_action"], reasons(ruling["gate"])) == ("BLOCK", CANNOT)
    return " ".join(ruling["notes"])


def commit(project):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test"]
    for command in (["init", "-q", "-b", "main"], ["commit", "-q", "--allow-empty", "-m", "m"]):
        subprocess.run([*git, *command], cwd=project.path, check=True)


def test_a_project_without_a_policy_is_stored_and_blocked(bot):
    bot.run()
    gate = bot.call("push", "--json", expect=0).json["gate"]
    assert (gate["exit_code"], reasons(gate)) == (3, CANNOT)
    assert "policy set" in bot.call("push", "--gate", expect=3).out
    bot.call("policy", "set", "release.yaml", expect=0)
    assert "Gate: ALLOW" in bot.call("gate", "--remote", expect=0).out


def test_an_honest_run_from_a_fresh_ci_store_passes_with_the_project_key(bot, tmp_path):
    bot.pin()
    ci = Project(tmp_path / "ci")
    shutil.copytree(
        bot.project.path, ci.path, ignore=shutil.ignore_patterns(".oloproof"), dirs_exist_ok=True
    )
    ci.write("cases.jsonl", [{"id": f"c{n}", "input": n, "expected": n} for n in range(40)][::-1])
    ci.env = bot.team.env(bot.team.token(project="test"))
    assert "another project key" in " ".join(ci.call("run", "--push", expect=3).out.split())
    shutil.rmtree(ci.path / ".oloproof")
    ci.env["OLOPROOF_PROJECT_KEY"] = bot.call("key").out.strip()
    done = ci.cli("run", "--push", "--summary", "markdown", "--junit", "gate.xml", expect=0)
    run = ci.inspect()["run_id"]
    assert f"{bot.team.pages}/runs/{run}" in done.out
    assert ElementTree.parse(ci.path / "gate.xml").find(".//testcase") is not None
    shutil.rmtree(ci.path / ".oloproof")
    assert ci.call("gate", run, "--remote", "--json", expect=0).json["release_action"] == "ALLOW"
    assert "whole id" in ci.call("gate", "latest", "--remote", expect=2).err


def test_an_edited_event_and_a_rebuilt_chain_with_false_metrics_are_refused(bot):
    pinned = bot.pin()
    bot.wrong = set(range(30))
    path = bot.bundle()
    honest = path.read_bytes()
    path.write_bytes(honest.replace(b'"passed":false', b'"passed":true'))
    reply = bot.team.push_bundle(path)
    assert reply.status_code == 422 and "hash chain breaks" in reply.text

    def flatter(event):
        if isinstance(event, ev.MetricComputed):
            return ev.MetricComputed(replace(event.result, estimate=1.0))
        return event

    path.write_bytes(honest)
    rewrite(path, lambda events: list(map(flatter, events)))
    reply = bot.team.push_bundle(path)
    assert reply.status_code == 422 and "does not follow from the judgments" in reply.text
    assert bot.team.runs() == [pinned]


def test_flipped_verdicts_are_refused_where_the_content_is_sent(bot):
    bot.wrong = set(range(30))
    path = bot.bundle("raw_inputs", "raw_outputs", "system_config", "judge_rationales")
    forge(path, lambda e: isinstance(e, ev.CaseJudged) and replace(e, passed=True))
    assert "does not give this verdict" in bot.team.push_bundle(path).text


def test_another_chain_under_a_known_id_is_refused(bot):
    path = bot.bundle()
    assert bot.team.push_bundle(path).status_code == 200
    forge(path, lambda e: isinstance(e, ev.RunStarted) and replace(e, branch="other"))
    assert bot.team.push_bundle(path).status_code == 409


def test_a_looser_client_policy_changes_nothing(bot):
    bot.pin()
    bot.wrong = set(range(25))
    bot.project.policy({"metric": "ok", "min": 0.1}, block_on=[])
    result = bot.pushed(expect=1)
    assert result["client_gate"]["release_action"] == "ALLOW"
    assert reasons(result["verdict"]) == ["upper_bound_below_minimum"]


CHANGES = {
    "10 case(s) removed: c0, c1": {"rows": ROWS[10:]},
    "1 case(s) edited: c0": {"rows": [{**ROWS[0], "expected": -1}, *ROWS[1:]]},
    "1 case(s) added: new": {"rows": [*ROWS, {**ROWS[1], "id": "new"}]},
    "'ok' changed: type from exact_match to regex": {
        "evaluators": [{"type": "regex", "criterion": "ok", "pattern": "."}]
    },
    "on_execution_error from missing to fail": {
        "evaluators": [{"type": "exact_match", "criterion": "ok", "on_execution_error": "fail"}]
    },
    "`replicates` changed from 1 to 2": {"replicates": 2},
    "`slices` changed": {"slices": ["metadata.lang"]},
    "The metric 'p50' was added": {
        "metrics": [{"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}]
    },
}


def test_a_changed_suite_blocks_whatever_block_on_says_until_an_owner_accepts_it(bot):
    bot.set_up(ROWS)
    bot.project.policy({"metric": "ok", "min": 0.7}, block_on=["FAIL"])
    bot.pin()
    for words, change in CHANGES.items():
        bot.set_up(**{"rows": ROWS, **change})
        result = bot.pushed(expect=3)
        assert reasons(result["gate"]) == CANNOT and words in " ".join(result["notes"]), result
    bot.call("policy", "accept", "latest", expect=0)
    bot.remote("latest", expect=0)
    bot.remote(bot.team.runs()[0], expect=3)


def listed(change):
    return lambda event: isinstance(event, ev.CaseListed) and change(event)


def test_what_a_fingerprint_cannot_vouch_for_is_pinned_too(bot):
    grouped = [{**row, "group_id": f"g{at // 2}"} for at, row in enumerate(ROWS)]
    bot.set_up(grouped, slices=["metadata.lang"], min_slice_support=10).pin()

    def excluded(event):
        if isinstance(event, ev.CaseJudged) and event.case == 0:
            return "drop"
        if isinstance(event, ev.CaseListed) and event.id == "c0":
            return replace(event, excluded=((0, "no_expected"),))
        return None

    forgeries = {
        "1 case(s) excluded differently: c0": excluded,
        "grouped differently": listed(lambda e: replace(e, group=int(e.id[1:]))),
        "in other slices": listed(lambda e: replace(e, slices=(0,))),
        "other names": lambda e: (
            isinstance(e, ev.SliceListed) and replace(e, public_value="x", value=None)
        ),
        "ordered in time": lambda e: isinstance(e, ev.RunStarted) and replace(e, time_ordered=True),
    }
    for words, change in forgeries.items():
        assert words in blocked(bot.team.push_bundle(forge(bot.bundle(), change)))


def test_a_judge_is_trusted_only_on_an_owners_word(bot):
    perfect = Measured(1.0, 0.99, 1.0)

    def cited(**trust):
        return lambda e: isinstance(e, ev.TrustCited) and replace(e, trust={"ok": Trust(**trust)})

    with judge_server() as judge:
        bot.set_up(evaluators=[rubric_judge(judge, criterion="ok")]).pin()
        served = bot.project.call("log", "latest", "--json").out
        models = tuple({part.split('"')[0] for part in served.split('"served_model":"')[1:]})
        validation = Validation(
            cases=500,
            agreement=perfect,
            bias=Measured(0.0, -0.01, 0.01),
            agreement_on_failed=perfect,
            served_models=models,
        )
        paths = [bot.bundle() for _ in range(3)]
    self_validated = forge(paths[0], cited(status=TrustStatus.VALIDATED, validation=validation))
    ruling = bot.team.push_bundle(self_validated).json()
    assert ruling["client_gate"]["release_action"] == "ALLOW"
    assert (ruling["gate"]["exit_code"], reasons(ruling["gate"])) == (
        3,
        ["evaluator_not_validated"],
    )

    sampled = forge(paths[1], cited(sample=tuple((case, True) for case in range(40))))
    assert reasons(bot.team.push_bundle(sampled).json()["gate"])[0] == "ppi_not_verified"

    def no_judge(event):
        if isinstance(event, ev.RunStarted):
            return replace(event, evaluators=(replace(event.evaluators[0], judge=False),))
        return None

    assert "judge from true to false" in blocked(bot.team.push_bundle(forge(paths[2], no_judge)))


def test_an_owners_validation_file_lets_a_judge_decide_until_the_policy_drops_it(bot):
    with judge_server(lambda asked: asked.data["output"] != -1) as judge:
        bot.set_up(120, evaluators=[rubric_judge(judge, criterion="ok")]).wrong = set(range(20))
        bot.project.policy({"metric": "ok", "min": 0.5})
        run = bot.pin()
    with ProjectStore.of(bot.project.path) as store:
        state = store.fold(run)
        draw_sample(Executions(store.journal, state), state, 0, 120, corrects=True)
        labels = [Label("ok", place_of(state, n), "model", n >= 20, True) for n in range(120)]
        record_labels(store.journal, labels)
    bot.call("gate", expect=0)
    assert reasons(bot.call("push", "--json", expect=0).json["gate"])[0] == "ppi_not_verified"
    bot.call("evaluators", "validate", "ok", "--by", "model", "--out", "ok.json", expect=0)
    vouch = "policy", "set", "release.yaml", "--validation", "ok.json"
    assert "Validated judges: ok" in bot.call(*vouch, expect=0).out
    bot.remote(run, expect=0)
    bot.call(*vouch[:3], expect=0)
    bot.remote(run, expect=3)


def test_an_early_stop_decides_only_by_the_policys_seed_and_rules(bot):
    def policy(minimum=0.5, **more):
        settings = {"early_stopping": True, "early_stopping_seed": 7, "block_on": ["FAIL"], **more}
        bot.project.policy({"metric": "ok", "min": minimum}, **settings)

    bot.set_up(120)
    policy()
    bot.pin()
    assert bot.pushed(expect=0)["status"] == "DECIDED_EARLY"
    policy(early_stopping_seed=8)
    assert "early_stopping_seed" in bot.pushed(expect=3)["notes"][0]
    bot.wrong = set(range(0, 120, 2))
    policy(0.01)
    assert "before rule 'rule0' was settled" in bot.pushed(expect=3)["notes"][0]


def test_a_partial_run_exits_5(bot):
    bot.pin()

    def cut(events):
        work = ev.CaseExecuted | ev.CaseJudged
        head = [e for e in events if isinstance(e, ev.RunStarted | ev.CaseListed)]
        done = [e for e in events if isinstance(e, work) and e.case < 39]
        return [*head, *done, replace(events[-1], status="RUN_ERROR", cause="killed")]

    rewrite(path := bot.bundle(), cut)
    gate = bot.team.push_bundle(path).json()["gate"]
    assert (gate["exit_code"], gate["reasons"]) == (5, ["partial_run"])


def test_comparison_rules_read_only_the_owners_baseline(bot):
    bot.project.policy({"metric": "ok", "min": 0.1}, NO_WORSE)
    good = bot.pin()
    assert reasons(bot.remote(good, expect=3))[1:] == CANNOT
    promoter = bot.team.token(promote=True)
    bot.project.env = bot.team.env(bot.team.token())
    assert "--promote" in bot.call("policy", "baseline", good, expect=2).err
    bot.project.env = bot.team.env(promoter)
    bot.call("policy", "baseline", good, expect=0)
    assert "other than this run" in bot.remote(good, expect=3)["notes"][0]
    same = bot.pushed(expect=0)["run_id"]
    bot.call("policy", "baseline", same, expect=0)
    bot.remote(same, expect=0)

    bot.wrong = set(range(25))
    earlier, later = bot.run(), bot.run()
    comparison = bot.call("compare", later, earlier, "--json", expect=0).json["id"]
    pushed = bot.call("push", comparison, "--gate", "--json", expect=1).json
    assert reasons(pushed["gate"])[1] == "upper_bound_below_margin" and same in pushed["notes"][0]
    assert "decides nothing" in bot.team.page(pushed["url"].partition(bot.team.pages)[2])
    assert "c24" in bot.team.page(f"/runs/{bot.team.runs()[-1]}/against/{same}/cases")


def test_a_slice_rule_decides_only_on_a_slice_that_the_workspace_can_name(bot):
    def policy(scope):
        rule = {**NO_WORSE, "scope": f"slice/metadata.lang={scope}", "min_support": 10}
        family = {"id": "languages", "rules": ["rule1"]}
        bot.project.policy({"metric": "ok", "min": 0.1}, rule, families=[family], block_on=["FAIL"])

    bot.set_up(ROWS, slices=["metadata.lang"], min_slice_support=10)
    policy("de")
    bot.call("policy", "baseline", bot.pin(), expect=0)
    bot.wrong = set(range(1, 40, 2))
    run = bot.pushed(expect=1)["run_id"]
    policy("fr")
    bot.call("policy", "set", "release.yaml", expect=0)
    assert "no such slice" in bot.remote(run, expect=3)["notes"][0]


def test_ranking_scores_are_compared_only_once_both_runs_have_sent_them(bot):
    rows = [{"id": f"c{n}", "input": n, "expected": {"label": n >= 40}} for n in range(80)]
    bot.answer = lambda request: request.reply({"label": True, "score": request.json / 80})
    settings = {
        "evaluators": [{"type": "predictive_ranking", "criterion": "ok"}],
        "rules": [{"metric": "ok", "min": 0.1}, {**NO_WORSE, "margin": 0.9}],
    }
    baseline = bot.set_up(rows, **settings).pin()
    bot.call("policy", "baseline", baseline, expect=0)
    result = bot.pushed(expect=3)
    assert reasons(result["gate"]) == ["lower_bound_meets_minimum", *CANNOT]
    assert "ok" in bot.team.page(f"/runs/{result['run_id']}/against/{baseline}")
    bot.set_up(rows, egress=["raw_inputs", "raw_outputs"], **settings)
    bot.call("push", baseline, expect=0)
    local = bot.call("compare", "latest", baseline, "--json").json["gate"]["decisions"]
    assert bot.call("push", "--json", expect=0).json["gate"]["decisions"] == local


@needs_git
def test_a_fail_stands_among_attempts_on_a_commit_until_it_is_superseded(bot):
    commit(bot.project)
    bot.wrong = set(range(25))
    failed = bot.run()
    bot.call("push", expect=0)  # before there is any policy to fail
    bot.wrong = set()
    bot.pin()
    result = bot.pushed(expect=1)
    assert reasons(result["gate"]) == ["another_attempt_failed"] and failed in result["notes"][0]
    commit(bot.project)
    bot.pushed(expect=0)
    bot.call("policy", "supersede", failed, "--reason", " ", expect=2)
    bot.call("policy", "supersede", failed, "--reason", "the provider was <down>", expect=0)
    bot.remote(result["run_id"], expect=0)
    bot.remote(failed, expect=1)
    assert "the provider was &lt;down&gt;" in bot.team.page("/audit")


def test_a_required_runner_replaces_a_pass_and_leaves_a_fail(bot):
    bot.project.policy({"metric": "ok", "min": 0.7}, block_on=["FAIL"])
    assert reasons(bot.remote(bot.pin("--require-runner"), 3)) == ["execution_not_verified"]
    bot.wrong = set(range(12))
    assert "execution_not_verified" in reasons(bot.pushed(expect=3)["gate"])
    bot.wrong = set(range(25))
    assert reasons(bot.pushed(expect=1)["gate"]) == ["upper_bound_below_minimum"]


def test_a_run_from_any_clock_leaves_the_pages_readable(bot):
    for moment in ("0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00"):
        at = datetime.fromisoformat(moment)
        path = forge(
            bot.bundle(), lambda e, at=at: isinstance(e, ev.RunStarted) and replace(e, at=at)
        )
        assert bot.team.push_bundle(path).status_code == 200
        for page in ("", "/project?project=test", f"/runs/{path.stem}"):
            assert path.stem in bot.team.page(page)


def test_a_mistaken_policy_is_refused_with_its_line_and_changes_nothing(bot):
    bot.pin()
    bot.project.policy({"metric": "okk", "min": 0.7}, file="bad.yaml")
    assert "bad.yaml:3" in bot.call("policy", "set", "bad.yaml", expect=2).err
    assert (
        "Did you mean"
        in bot.call("policy", "set", "release.yaml", "--max-egress", "raw_input", expect=2).err
    )
    assert bot.call("policy", "show", "--json", expect=0).json["in_force"]["number"] == 1
    assert "min: 0.7" in bot.call("policy", "show", expect=0).out


@needs_git
def test_promoting_a_regression_twice_does_not_lift_its_fail(bot):
    commit(bot.project)
    bot.project.policy({"metric": "ok", "min": 0.01}, NO_WORSE)
    bot.call("policy", "baseline", bot.pin(), expect=0)
    commit(bot.project)
    bot.wrong = set(range(30))
    runs = []
    for _ in range(2):
        runs.append(bot.pushed(expect=1)["run_id"])
        bot.call("policy", "baseline", runs[-1], expect=0)
    for run in runs:
        bot.remote(run, expect=1)


@needs_git
def test_a_client_cannot_choose_a_wider_interval_or_hide_its_commit(bot):
    commit(bot.project)
    bot.project.policy({"metric": "ok", "min": 0.7}, block_on=["FAIL"], file="theirs.yaml")
    bot.pin(file="theirs.yaml")
    rule = {"metric": "ok", "min": 0.7}
    bot.project.policy(rule, early_stopping=True, early_stopping_batch_size=1000)
    assert reasons(bot.pushed(expect=3)["gate"]) == CANNOT
    bot.project.policy(rule)
    shutil.rmtree(bot.project.path / ".git")
    assert "names no git commit" in bot.pushed(expect=3)["notes"][0]


@needs_git
def test_a_fail_stands_after_its_scores_are_erased(bot, team):
    rows = [{"id": f"c{n}", "input": n, "expected": {"label": n % 2 == 1}} for n in range(1200)]
    sign = [1]
    evaluators = [{"type": "predictive_ranking", "criterion": "ok"}]
    bot.project.set_up(
        rows=rows, evaluators=evaluators, rules=[NO_WORSE], egress=["raw_inputs", "raw_outputs"]
    )

    def run():
        def score(n):
            return {"score": sign[0] * (n % 2)}

        return evaluate(system=score, dataset=rows, evaluators=evaluators, project="test").run.id

    commit(bot.project)
    baseline = run()
    bot.call("policy", "set", "release.yaml", "--like", baseline, expect=0)
    bot.call("policy", "baseline", baseline, expect=0)
    commit(bot.project)
    sign[0] = -1
    failed = run()
    bot.call("push", failed, "--gate", expect=1)
    order = {"categories": ["raw_outputs"]}
    team.http(team.owner).post(f"{team.api}/runs/{failed}/erasures", json=order).raise_for_status()
    assert reasons(bot.remote(failed, expect=1)) == ["upper_bound_below_margin"]
    sign[0] = 1
    assert "another_attempt_failed" in bot.call("push", run(), "--gate", expect=1).out
