"""The advised step comes from the true cause, and following it lifts the block."""

import json
import re
import shlex

import pytest

from harness import loopback

COMPARES = [{"metric": "ok", "kind": "non_inferiority", "margin": 0.2}]


def advice(done):
    document = done.json
    return " ".join(step for one in document["explanations"] for step in one["next_steps"])


def command_in(words):
    return shlex.split(re.search(r"`oloproof ([^`]+)`", words)[1])


@pytest.fixture
def served(project):
    """The system is a server, which crashes on the inputs in `broken` and errs on `wrong`."""

    def respond(request):
        n = request.json["input"] if isinstance(request.json, dict) else request.json
        request.reply(-1 if n in server.wrong else n, 400 if n in server.broken else 200)

    with loopback(respond) as server:
        server.broken = server.wrong = ()
        server.system = {"http": {"url": server.url}}
        project.set_up(rows=60, system=server.system)
        yield server


def advised(project):
    return advice(project.call("gate", "--json"))


def test_failed_calls_are_the_advice_in_every_output(project, served):
    served.broken = range(1, 60, 4)
    printed = project.call("run", expect=3).out
    project.call("report", "--html", "r.html", expect=0)
    summary = project.call("gate", "--summary", "markdown", "--junit", "j.xml", expect=3).out
    files = ((project.path / name).read_text("utf-8") for name in ("r.html", "j.xml"))
    for output in (printed, summary, advised(project), *files):
        assert "15 call(s) failed. Find the cause" in output
        assert "Add cases" not in output
    assert "400" in project.call(*command_in(advised(project)), expect=0).out
    served.broken = ()
    project.call("run", expect=0)


def test_time_outs_advise_a_longer_limit(project):
    app = "import time\ndef answer(n):\n    time.sleep(0.6 * (n % 3 == 1))\n    return n"
    project.set_up(app, 24, system={"timeout_s": 0.3}, concurrency={"system": 24})
    project.cli("run", expect=3)
    assert "raise its `timeout_s`" in advised(project)
    assert "Add cases" not in advised(project)
    project.edit("oloproof.yaml", "timeout_s: 0.3", "timeout_s: 30")
    project.cli("run", expect=0)


def test_an_unfinished_run_is_only_told_to_resume(project, served):
    project.set_up(rows=60, system=served.system, budget={"model_calls": 35})
    project.call("run", expect=5)
    assert "Add cases" not in advised(project)
    project.call(*command_in(advised(project)), expect=0)


def test_failed_calls_of_the_baseline_are_named_as_its_own(project, served):
    project.policy(*COMPARES)
    served.broken = range(1, 60, 3)
    project.call("run", expect=0)
    served.broken = ()
    project.set_up(rows=60, rules=COMPARES, system=served.system | {"version": "2"})
    project.call("run", expect=0)
    candidate = project.inspect()["run_id"]
    words = advice(project.call("compare", candidate, "latest~1", "--json", expect=3))
    assert "20 call(s) of the baseline failed" in words
    assert project.inspect("latest~1")["run_id"].endswith(command_in(words)[1])
    project.set_up(rows=60, rules=COMPARES, system=served.system)
    project.call("run", expect=0)
    project.call("compare", candidate, project.inspect()["run_id"], expect=0)


def test_too_few_cases_advise_a_plan_whose_size_decides(project, served):
    served.wrong = range(0, 1000, 5)
    project.call("run", expect=3)
    assert advised(project).startswith("Add cases")
    [size] = project.call(*command_in(advised(project)), "--json", expect=0).json["rules"]
    project.set_up(rows=size["total_cases"], system=served.system).call("run", expect=0)


def test_both_causes_are_given_when_mending_the_calls_would_not_do(project, served):
    served.wrong, served.broken = range(0, 60, 4), [1]
    project.call("run", expect=3)
    assert re.search("1 call.s. failed.*may still be too few. Add cases", advised(project))


def test_a_system_that_measures_short_is_not_told_to_add_cases(project, served):
    served.wrong = range(0, 60, 3)
    project.call("run", expect=3)
    assert advised(project).startswith("More cases like these would not make it pass")
    assert "20 of 60 cases failed" in project.call(*command_in(advised(project)), expect=0).out


def test_a_change_for_the_worse_is_told_so_and_each_step_is_printed_once(project, served):
    rules = [{"id": "a", **COMPARES[0]}, {"id": "b", **COMPARES[0], "margin": 0.25}]
    project.set_up(rows=60, rules=rules, system=served.system).call("run", expect=0)
    project.call("baseline", "set", expect=0)
    served.wrong = range(11)
    printed = " ".join(project.call("run", expect=3).out.split())
    assert printed.count("It is worse than the baseline.") == 1 and "Add cases" not in printed
    step = command_in(printed.partition("It is worse")[2])
    assert project.call(*step, "--show", "broken", "--json", expect=0).json["matching"] == 11


def test_a_broken_app_is_told_to_mend_its_error_and_not_to_resume(project):
    project.set_up("def answer(n): return n.missing", 200).cli("run", expect=5)
    assert advised(project).startswith("Mend the error that stopped it")
    assert "resume" not in advised(project)


def test_cases_that_all_gained_metadata_are_said_to_be_edited(project, served):
    project.policy(*COMPARES)
    project.call("run", expect=0)
    project.call("baseline", "set", expect=0)
    assert "`metadata: [team]`" in project.call("run", "--where", "metadata.team=a", expect=2).err
    rows = project.path.joinpath("cases.jsonl").read_text("utf-8").splitlines()
    project.write("cases.jsonl", [json.loads(row) | {"metadata": {"team": "a"}} for row in rows])
    assert "all 60 that share an id were edited" in project.call("run", expect=2).err


def test_a_mistake_in_the_policy_is_not_blamed_on_the_baseline(project, served):
    project.call("run", expect=0)
    project.call("baseline", "set", expect=0)
    project.call("run", expect=0)
    project.policy({"id": "a", "metric": "okay", "min": 0.5}, *COMPARES)
    said = project.call("gate", expect=2).err
    assert "'okay'" in said and "baseline" not in said


def test_a_crashing_evaluator_is_named(project):
    project.set_up(
        "def answer(n): return n\ndef ok(case): return 1 / (case.output % 3) > 0",
        evaluators=[{"type": "python", "criterion": "ok", "callable": "app:ok"}],
    ).cli("run", expect=3)
    assert advised(project).startswith("ok gave no verdict on 10 answer(s)")
    project.edit("app.py", "% 3", "+ 1")
    project.cli("run", expect=0)


def test_review_shows_no_gate_that_leaves_out_the_baseline(project):
    judge = {"type": "python", "criterion": "ok", "callable": "app:ok", "judge": True}
    app, rules = "def answer(n): return n\ndef ok(case): return case.output % 2 == 0", COMPARES
    project.set_up(app, 40, [{"id": "a", "metric": "ok", "min": 0.2}, *rules], evaluators=[judge])
    project.cli("run", expect=3)
    project.call("baseline", "set", expect=0)
    project.cli("run", expect=3)
    with project.start("review", "--by", "script") as review:
        printed = review.communicate("q\n")[0]
    assert "Gate:" not in printed
    gate = project.call(*printed.splitlines()[-1].split()[1:], "--json", expect=3).json
    assert len(gate["decisions"]) == 2


def test_an_unvalidated_judge_advises_the_review_that_validates_it(project):
    project.set_up(
        "def answer(n): return n\ndef ok(case): return case.output % 2 == 0",
        200,
        [{"metric": "ok", "min": 0.2}],
        evaluators=[{"type": "python", "criterion": "ok", "callable": "app:ok", "judge": True}],
    ).cli("run", expect=3)
    with project.start(*command_in(advised(project)), bufsize=1) as review:
        for line in review.stdout:
            if line.startswith("output:"):
                review.stdin.write("pf"[int(next(review.stdout)) % 2] + "\n")
    project.call("gate", expect=0)
