"""Variants, sweeps and races, and what choosing a winner costs its gate."""

import json

import pytest

import oloproof
from harness import loopback, posix_only
from oloproof.evaluators import ExactMatch

APP = """
def answer(n, *, skill, style="plain"):
    return n if (n * 37) % 100 < skill else -1
"""
OK = [ExactMatch(criterion="ok")]


def rows(count, start=0):
    return [{"id": f"c{n}", "input": n, "expected": n} for n in range(start, start + count)]


def answer(n, *, skill):
    return n if (n * 37) % 100 < skill else -1


def last_line(done):
    return json.loads(done.out.splitlines()[-1])


def set_up(project, skills=(60, 95, 80), count=100, app=APP, **more):
    system = {"params": {"skill": skills[0]}}
    return project.set_up(app, count, system=system, variants={"skill": list(skills)}, **more)


def test_a_sweep_ranks_its_variants_each_a_run_that_stands_alone(project):
    board = last_line(set_up(project).cli("sweep", "--json", expect=0))
    best, second, _ = variants = board["variants"]
    assert [(v["params"], v["cases_run"], v["could_be_best"]) for v in variants] == [
        ({"skill": 95}, 100, True),
        ({"skill": 80}, 100, False),
        ({"skill": 60}, 100, False),
    ]
    assert second["difference"]["estimate"] == pytest.approx(-0.15)
    assert project.call("sweep", "--show", "latest", "--json", expect=0).json == board
    assert "oloproof run --set skill=95" in project.call("sweep", "--show", best["run_id"]).out
    project.call("verify", expect=0)
    project.call("export", best["run_id"], "--output", "best.ndjson", expect=0)
    assert project.call("replay", "best.ndjson", "--json").json["verdict"] == best["gate"]
    assert "do not count here" in project.call("gate", expect=2).err
    project.cli("run", "--set", "skill=95", expect=0)
    project.env["CI"] = "1"
    assert "skill" not in project.call("sweep", "--show", "latest").out + project.call("runs").out


def test_the_winner_pays_for_having_been_chosen_however_it_is_run_again(project):
    # 80 of 100 clears 70% at 95% confidence, and not at 98.3%.
    set_up(project, (80, 60, 70))
    project.cli("run", expect=0)
    leader = last_line(project.cli("sweep", "--json", expect=0))["variants"][0]
    assert leader["gate"]["exit_code"] == 3
    project.call("gate", leader["run_id"], expect=3)
    project.cli("run", "--no-cache", expect=3)
    project.edit("oloproof.yaml", "name: bot", "name: renamed")
    project.write("cases.jsonl", [row | {"id": f"new{row['id']}"} for row in rows(100)])
    project.cli("run", expect=3)
    project.call("gate", expect=3)
    again = oloproof.evaluate(
        system=answer, params={"skill": 80}, dataset=rows(100), evaluators=OK, policy="release.yaml"
    )
    assert again.gate.exit_code == 3
    project.write("fresh.jsonl", rows(100, start=100))
    project.cli("run", "--dataset", "fresh.jsonl", expect=0)
    project.call("verify", expect=0)


def test_sweeping_again_counts_only_the_new_variants(project):
    def confidence(skills):
        result = oloproof.sweep(
            system=answer, variants={"skill": skills}, dataset=rows(10), evaluators=OK
        )
        return project.call("sweep", "--show", result.id, "--json").json["confidence_level"]

    assert confidence([10, 20]) == confidence([10, 20]) == pytest.approx(1 - 0.05 / 2)
    assert confidence([20, 30, 40]) == pytest.approx(1 - 0.05 / 4)


def test_a_race_drops_the_losers_and_a_dropped_run_cannot_pass(project):
    policy = {"rules": [{"id": "floor", "metric": "ok", "min": 0.01}]}
    result = oloproof.sweep(
        system=answer,
        variants=[{"skill": 50}, {"skill": 90}, {"skill": 70}],
        dataset=rows(400),
        evaluators=OK,
        policy=policy,
        race=True,
    )
    best, *losers = result.variants
    assert (best.params, best.cases_run, result.is_finished) == ({"skill": 90}, 400, True)
    assert all(v.cases_run < 100 and not v.could_be_best for v in losers)
    assert [result.result(v).gate.exit_code for v in result.variants] == [0, 5, 5]
    assert result.records()[0]["params.skill"] == 90
    listed = {run.params["skill"]: (run.dropped, run.exit_code) for run in oloproof.list_runs()}
    assert listed == {90: (False, 0), 70: (True, None), 50: (True, None)}
    assert not oloproof.list_runs(gate="BLOCK")
    table = project.call("runs", expect=0).out
    assert table.count("dropped") == 2 and "BLOCK" not in table and "CANCELLED" not in table
    project.call("verify", expect=0)


def test_a_variant_does_not_win_by_crashing_on_the_hard_cases(project):
    def system(n, *, crashes):
        if n % 2 and crashes:
            raise ValueError(n)
        return n if n % 10 != 1 else -1

    variants = {"crashes": [True, False]}
    result = oloproof.sweep(system=system, variants=variants, dataset=rows(40), evaluators=OK)
    assert result.leader.params == {"crashes": False}


def test_groups_are_raced_whole(project):
    # The loser is behind in only four groups, which is too few however many cases they hold.
    grouped = [row | {"group_id": f"g{row['input'] // 50}"} for row in rows(400)]

    def system(n, *, weak):
        return -1 if weak and n < 200 else n

    variants = {"weak": [True, False]}
    result = oloproof.sweep(
        system=system, variants=variants, dataset=grouped, evaluators=OK, race=True
    )
    assert [(v.cases_run, v.could_be_best) for v in result.variants] == [(400, True)] * 2


def test_one_budget_stops_the_variants_level_and_resume_calls_only_the_rest(project):
    with loopback(lambda request: request.reply({})) as server:
        app = f"""
        import urllib.request
        def answer(n, *, skill):
            urllib.request.urlopen("{server.url}").read()
            return n if n < skill else -1
        """
        set_up(project, (10, 30, 20), 30, app, budget={"model_calls": 50})
        ran = [
            v["cases_run"] for v in last_line(project.cli("sweep", "--json", expect=5))["variants"]
        ]
        assert sum(ran) == 50 and max(ran) - min(ran) <= 4
        board = last_line(project.cli("resume", "--json", expect=0))
    assert [v["params"]["skill"] for v in board["variants"]] == [30, 20, 10]
    assert len(server.requests) == 90
    assert board["confidence_level"] == pytest.approx(1 - 0.05 / 3)
    assert "complete" in project.cli("resume", expect=2).err
    project.call("verify", expect=0)


@pytest.mark.parametrize("options", [(), ("--processes", 1)])
def test_a_file_that_one_variant_read_and_kept_counts_for_all(project, options):
    app = """
    from functools import cache
    from oloproof import current_case

    @cache
    def offset():
        return int(open("offset.txt").read())

    def answer(n):
        return n + offset() if n < current_case().params["skill"] else -1
    """
    set_up(project, (5, 10), 10, app).write("offset.txt", "0")
    board = last_line(project.cli("sweep", "--json", *options, expect=0))
    assert [v["metrics"][0]["estimate"] for v in board["variants"]] == [1, 0.5]
    project.write("offset.txt", "1")
    project.cli("run", "--set", "skill=10", expect=1)


def test_a_file_read_on_import_counts_for_every_variant(project):
    app = "LOSS = int(open('loss.txt').read())" + APP.replace("< skill", "< skill - LOSS")
    set_up(project, app=app).write("loss.txt", "0")
    project.cli("sweep", expect=0)
    project.write("loss.txt", "50")
    done = project.cli("sweep", "--json", expect=0)
    assert [v["metrics"][0]["estimate"] for v in last_line(done)["variants"]] == [0.45, 0.3, 0.1]
    assert "The app keeps" not in done.text


def test_a_judge_is_paid_once_for_an_output_that_variants_share(project):
    def judge(request):
        content = '{"rationale": "fine", "pass": true}'
        request.reply({"model": "m", "choices": [{"message": {"content": content}}]})

    with loopback(judge) as server:
        rubric = {"type": "rubric_judge", "criterion": "ok", "rubric_text": "Is it right?"}
        rubric |= {"provider": "openai_compatible", "model": "m", "base_url": server.url}
        result = oloproof.sweep(
            system=answer, variants={"skill": [100, 101, 0]}, dataset=rows(10), evaluators=[rubric]
        )
    assert [v.metrics[0].n_observed for v in result.variants] == [10] * 3
    assert len(server.requests) == 20
    project.call("verify", expect=0)


def test_a_staged_system_gets_the_params_that_each_stage_names(project):
    @oloproof.rag_system(name="rag", depth=1, top_k=1, index_version="1", params={"shift": 0})
    class Staged:
        def retrieve(self, n, depth, *, shift):
            passage = oloproof.Passage(doc_id="d", text=str(n + shift))
            return oloproof.Retrieval(query=str(n), depth=depth, candidates=[passage])

        def generate(self, n, context, *, factor):
            return int(context[0].text) * factor

    variants = [{"factor": 2}, {"factor": 1}, {"factor": 1, "shift": 1}]
    result = oloproof.sweep(system=Staged, variants=variants, dataset=rows(5, 2), evaluators=OK)
    assert result.leader.params == {"shift": 0, "factor": 1}
    assert [v.metrics[0].estimate for v in result.variants] == [1, 0, 0]


def test_a_variant_that_always_fails_stops_alone(project):
    app = """
    def answer(n, *, skill):
        return n // skill * skill
    """
    done = set_up(project, (0, 1), 100, app).cli("sweep", expect=0)
    assert "ZeroDivisionError" in done.out and "app.py:2" in done.out
    good, bad = project.call("sweep", "--show", "latest", "--json").json["variants"]
    assert (good["cases_run"], bad["finish"], bad["cases_run"] < 30) == (100, "failing", True)


@pytest.mark.parametrize(
    ("variants", "arguments", "said"),
    [
        ({"skil": [1, 2]}, ["sweep"], "Did you mean 'skill'?"),
        ({"colour": [1, 2]}, ["sweep"], "no parameter `colour`"),
        ({"skill": list(range(100)), "style": list("abcdefghij")}, ["sweep"], "1,000 variants"),
        ({"skill": [1, 1]}, ["sweep"], "listed twice"),
        ({"skill": [1, 2]}, ["sweep", "--by", "okay"], "Did you mean 'ok'?"),
        (None, ["run", "--set", "stile=x"], "Did you mean 'style'?"),
        (None, ["run", "--set", "skill"], "NAME=VALUE"),
    ],
)
def test_a_mistake_is_refused_before_any_call(project, variants, arguments, said):
    project.set_up(APP, system={"params": {"skill": 1}}, variants=variants)
    error = project.cli(*arguments, expect=2).err
    assert said in error
    assert ("oloproof.yaml:" in error) == (arguments == ["sweep"])
    assert project.call("runs", "--json").json == []


def test_a_run_made_with_set_or_dataset_speaks_only_for_what_it_ran(project):
    set_up(project, (50, 95)).cli("run", expect=1)
    project.cli("run", "--set", "skill=95", expect=0)
    assert "stale_run" in project.call("gate", expect=3).out
    project.call("gate", "--set", "skill=95", expect=0)
    assert "STALE" not in project.call("compare", "latest", "latest~1", expect=0).out
    project.edit("oloproof.yaml", "skill: 50", "skill: 95")
    project.call("gate", expect=0)
    project.write("other.jsonl", rows(50))
    project.cli("run", "--dataset", "other.jsonl", expect=0)
    project.call("gate", expect=3)
    project.call("gate", "--dataset", "other.jsonl", expect=0)
    project.write("other.jsonl", rows(51))
    project.call("gate", "--dataset", "other.jsonl", expect=3)


def test_gate_compare_and_runs_agree_on_a_run_made_with_set(project):
    set_up(project, (50, 95)).policy({"metric": "ok", "kind": "superiority"})
    project.cli("run", expect=0)
    project.call("baseline", "set", expect=0)
    project.cli("run", "--set", "skill=95", expect=0)
    for command in "gate", "compare":
        project.call(command, "--set", "skill=95", expect=0)
        assert "as by --set" in project.call(command, expect=3).out
        assert project.call("runs", "--json").json[0]["release_action"] == "ALLOW"


@posix_only
def test_a_variant_killed_after_its_last_call_still_has_the_sweeps_intervals(project):
    unbroken = last_line(set_up(project).cli("sweep", "--json", expect=0))
    dying = (
        "import os, oloproof.store.writer as writer\n"
        "writer.RunWriter.decide = lambda *_: os.kill(os.getpid(), 9)\n"
    )
    set_up(project, app=dying + APP).cli("sweep")
    board = project.call("sweep", "--show", "latest", "--json").json
    assert board["sweep_id"] != unbroken["sweep_id"]
    assert board["confidence_level"] == unbroken["confidence_level"] > 0.98
    metrics = {variant["number"]: variant["metrics"] for variant in unbroken["variants"]}
    finished = [variant for variant in board["variants"] if variant["finish"] == "complete"]
    assert finished and all(v["metrics"] == metrics[v["number"]] for v in finished)
