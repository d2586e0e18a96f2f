"""Cases that are played turn by turn, from a script or by a simulated user."""

import sys

import pytest

from harness import loopback
from oloproof import ConfigError, DatasetSource, current_case, evaluate
from oloproof.evaluators import evaluator
from provider_mocks import Fault, Said, judge_server, rubric_judge

SCRIPTS = [
    {"id": "short", "turns": ["a", "b"], "expected": "a+b"},
    {"id": "long", "turns": ["c", "rude", "d"], "expected": "c+rude+d"},
]
GOALS = [{"id": f"g{n}", "goal": f"goal {n}"} for n in range(3)]
LAST = {"type": "exact_match", "criterion": "ok", "turn": "last"}
ANSWERS = {"type": "regex", "criterion": "ok", "pattern": ".", "turn": "every"}
APP = """
import os
def answer(messages):
    os.write(2, b"called\\n")
    if messages[-1]["content"] == "crash":
        raise ValueError("no")
    return "+".join(m["content"] for m in messages if m["role"] == "user")
"""
PROGRAM = """
import json, sys
for line in sys.stdin:
    print(json.dumps("+".join(m["content"] for m in json.loads(line)[::2])), flush=True)
"""


def joined(messages):
    return "+".join(message["content"] for message in messages if message["role"] == "user")


def echo(messages):
    return messages[-1]["content"]


def column(result, name="ok"):
    return [record[name] for record in result.records()]


def model(server, name):
    entry = rubric_judge(server, model=name)
    return {key: entry[key] for key in ("provider", "model", "base_url", "api_key_env")}


def user(server, **more):
    return {**model(server, "user"), "max_turns": 4, **more}


def two_messages(asked):
    said = len(asked.data["conversation"])
    return f"{asked.data['goal']} ask {said + 1}" if said < 2 else "Thanks! [END]"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


@pytest.mark.parametrize("kind", ["callable", "http", "command", "prompt"])
def test_each_kind_of_system_gets_the_history(project, kind):
    def respond(request):
        reply = joined(request.json["messages"])
        request.reply({"choices": [{"message": {"content": reply}}]})

    project.write("bot.py", PROGRAM)
    with loopback(respond) as server:
        http = {"url": server.url, "body": {"messages": "{{ input }}"}}
        system = {
            "callable": joined,
            "http": {"http": http | {"output_path": "choices.0.message.content"}},
            "command": {"command": [sys.executable, "bot.py"]},
            "prompt": {"prompt": model(server, "bot") | {"template": "Be brief."}},
        }[kind]
        assert column(evaluate(system=system, dataset=SCRIPTS, evaluators=[LAST])) == [True, True]
    if kind == "prompt":
        history = b'"content":"c"},{"role":"assistant","content":"c"},{"role":"user"'
        assert sum(history in body for *_, body in server.requests) == 2


def test_a_check_judges_the_turns_that_it_names():
    rude = {"type": "regex", "pattern": "rude"}
    checks = [
        rude | {"criterion": "every", "turn": "every", "pass_if": "no_match"},
        *(rude | {"criterion": f"t{turn}", "turn": turn} for turn in ("any", "last", 2, 3)),
    ]

    @evaluator(criterion="custom", reads=["conversation"], cacheable=True)
    def three_turns(case):
        return [turn.reply for turn in case.conversation.turns] == ["c", "rude", "d"]

    result = evaluate(system=echo, dataset=SCRIPTS, evaluators=[*checks, three_turns])
    assert {
        name: column(result, name) for name in ("every", "tany", "tlast", "t2", "t3", "custom")
    } == {
        "every": [True, False],
        "tany": [False, True],
        "tlast": [False, False],
        "t2": [False, True],
        "t3": [None, False],
        "custom": [False, True],
    }


def test_each_turn_has_its_own_steps_and_a_judge_reads_them_all():
    from oloproof import system

    @system(records=["agent_trajectory"])
    def agent(messages):
        step = {"kind": "tool_call", "tool_name": echo(messages), "arguments": {}}
        current_case().agent_trajectory({"steps": [{"index": 1, **step}]})
        current_case().usage(input_tokens=5, output_tokens=1)
        return "done"

    def fair(asked):
        tools = [step["tool_name"] for step in asked.data["trajectory"]]
        return tools == [turn["user"] for turn in asked.data["conversation"]]

    called = {"type": "agent_tool_called", "criterion": "b", "tool_name": "b", "turn": 2}
    with judge_server(fair) as server:
        judge = rubric_judge(server, reads=["conversation", "trajectory"])
        result = evaluate(system=agent, dataset=SCRIPTS, evaluators=[judge, called])
    assert (column(result), column(result, "b")) == ([True, True], [True, False])
    assert column(result, "input_tokens") == [10, 15]


def test_a_judge_reads_one_turn():
    with judge_server(lambda asked: asked.data["conversation.3"]["reply"] == "d") as server:
        judge = rubric_judge(server, reads=["conversation.3"])
        assert column(evaluate(system=echo, dataset=SCRIPTS, evaluators=[judge])) == [None, True]


@pytest.mark.parametrize(
    ("row", "check", "cause"),
    [
        (SCRIPTS[0], {"type": "exact_match", "criterion": "ok"}, "Give it a `turn`"),
        (SCRIPTS[0], None, r"`reads`: \[conversation\]"),
        ({"turns": "hi"}, LAST, "Write a list"),
        ({"turns": []}, LAST, "is empty"),
        ({"turns": ["a", " "]}, LAST, "turn 2 is empty"),
        ({"turns": [{"role": "user", "content": "a"}]}, LAST, "only what the user says"),
        (GOALS[0], LAST, "Add simulated_user"),
    ],
)
def test_what_cannot_be_played_or_judged_is_refused_before_any_call(row, check, cause):
    calls = []
    with judge_server() as server, pytest.raises(ConfigError, match=f"row 1: .*{cause}"):
        evaluate(
            system=lambda said: calls.append(said),
            dataset=[row],
            evaluators=[check or rubric_judge(server)],
        )
    assert not calls


def test_a_row_with_an_input_is_no_conversation():
    rows = [
        {"input": {"turns": ["a", "b"]}, "expected": {"turns": ["a", "b"]}},
        {"input": "x", "turns": ["a"], "goal": "g", "expected": "x"},
    ]
    check = {"type": "exact_match", "criterion": "ok"}
    assert column(evaluate(system=lambda v: v, dataset=rows, evaluators=[check])) == [True, True]


def test_conversations_come_from_tables_and_mapped_json(project):
    project.write("cases.csv", "said,expected\na|b,a+b\n")
    project.write("cases.jsonl", [{"question_id": 81, "turns": ["a", "b"], "expected": "a+b"}])
    for source in (
        DatasetSource(path="cases.csv", turns="said", split={"said": "|"}),
        DatasetSource(path="cases.jsonl", id="question_id"),
    ):
        assert column(evaluate(system=joined, dataset=source, evaluators=[LAST])) == [True]


def test_a_turn_can_hold_an_image(project):
    project.write("cat.png", "meow")
    rows = [{"turns": ["hi", ["What is it?", {"$file": "cat.png"}]]}]
    with loopback(
        lambda asked: asked.reply({"choices": [{"message": {"content": "x"}}]})
    ) as server:
        system = {"prompt": model(server, "bot")}
        assert column(evaluate(system=system, dataset=rows, evaluators=[ANSWERS])) == [True]
    assert [b"base64,bWVvdw==" in body for *_, body in server.requests] == [False, True]


def test_a_failed_turn_fails_the_case_and_stands_on_a_rerun(project):
    rows = [*SCRIPTS, {"id": "bad", "turns": ["secret-a", "crash", "never"], "expected": "?"}]
    project.set_up(APP, rows, rules=[], evaluators=[LAST | {"on_execution_error": "fail"}])
    assert project.cli("run").err.count("called") == 7
    assert "called" not in project.cli("run").err
    assert project.metric()["estimate"] == pytest.approx(2 / 3)
    assert "in turn 2: no" in project.call("inspect", "latest", "--case", "bad").text
    project.call("verify", "latest", expect=0)


def test_after_an_outage_a_rerun_keeps_the_earlier_turns(project):
    replies = ["rude", Fault(503), "fine", "fine"]

    def respond(request):
        reply = replies.pop(0)
        request.reply("", 503, Retry_After=999) if isinstance(reply, Fault) else request.reply(
            reply
        )

    polite = ANSWERS | {"pattern": "fine"}
    with loopback(respond) as server:
        system = {"http": {"url": server.url}, "version": "1"}
        project.set_up(rows=SCRIPTS[:1], rules=[], system=system, evaluators=[polite]).cli("run")
        assert project.metric()["estimate"] is None
        project.cli("run")
    assert (project.metric()["estimate"], replies) == (0, ["fine"])
    project.call("verify", "latest", expect=0)


def test_what_was_said_leaves_only_with_inputs_and_outputs_and_is_erased_with_either(project):
    with judge_server(two_messages) as server:
        rows = [{"id": "a", "turns": ["my-secret"], "goal": "my-goal"}]
        project.set_up(APP, rows, [], evaluators=[ANSWERS], simulated_user=user(server))
        project.edit("app.py", '"+".join(', '"fine" or "".join(')
        project.cli("run")
    include = ["--include", "artifacts", "--include", "raw_outputs"]
    project.call("export", "--output", "run.ndjson", *include, expect=0)
    assert b"my-" not in (project.path / "run.ndjson").read_bytes()
    project.call("verify", "run.ndjson", expect=0)
    assert b"my-goal ask 2" in project.store_bytes()
    project.call("erase", "latest", "--category", "raw_inputs", "--yes", expect=0)
    assert b"my-" not in project.store_bytes()
    project.call("verify", "latest", expect=0)


def test_a_simulated_user_is_priced_apart_and_a_rerun_asks_nobody(project):
    def answer(asked):
        return two_messages(asked) if asked.body["model"] == "user" else "a reply"

    with judge_server(answer) as server:
        project.set_up(
            rows=GOALS,
            rules=[{"metric": "ok", "min": 0.1}],
            system={"prompt": model(server, "bot"), "replay": "always"},
            evaluators=[ANSWERS],
            simulated_user=user(server),
            pricing=[{"model": "user", "input_per_mtok": 1000, "output_per_mtok": 0}],
        )
        project.cli("run", expect=0)
        spent = {c["role"]: (c["calls"], c["usd"]) for c in project.inspect()["cost"]["lines"]}
        assert spent == {"system": (6, None), "simulated_user": (9, pytest.approx(0.9))}
        server.requests.clear()
        project.cli("run", expect=0)
        assert len(server.requests) <= 1  # which checks the model that is served
    project.call("verify", "latest", expect=0)
    project.edit("oloproof.yaml", "max_turns: 4", "max_turns: 5")
    assert "the dataset" in project.call("gate", "latest", expect=3).text


def test_a_simulated_user_stops_at_the_limit():
    @evaluator(criterion="ok")
    def limited(case):
        flags = [turn.simulated for turn in case.conversation.turns]
        return (flags, case.conversation.ended) == ([False, True, True, True], "limit")

    with judge_server(lambda _: "And?") as server:
        rows = [{"turns": ["Hi"], "goal": "Keep going"}]
        result = evaluate(
            system=echo, dataset=rows, evaluators=[limited], simulated_user=user(server)
        )
    assert (column(result), len(server.requests)) == ([True], 3)


@pytest.mark.parametrize(
    ("failure", "stands"),
    [(Said(refusal="No."), True), ("", True), (Fault(503, headers={"Retry_After": 999}), False)],
)
def test_its_failure_leaves_the_case_missing_and_only_an_outage_is_tried_again(
    project, failure, stands
):
    failures = [failure]

    def answer(asked):
        return failures.pop() if failures and asked.data["conversation"] else two_messages(asked)

    with judge_server(answer) as server:
        checks = [
            ANSWERS | {"on_execution_error": "fail"},
            {"type": "python", "criterion": "own", "callable": "app:always"},
        ]
        app = APP + "def always(case): return True"
        project.set_up(app, GOALS[:1], [], evaluators=checks, simulated_user=user(server))
        project.cli("run")
        assert [project.metric(name)["estimate"] for name in ("ok", "own")] == [None, None]
        project.call("verify", "latest", expect=0)
        assert project.cli("run").err.count("called") == (0 if stands else 1)
    assert project.metric()["estimate"] == (None if stands else 1)


def test_a_budget_counts_the_simulated_user_and_the_run_resumes(project):
    with judge_server(two_messages) as server:
        limits = {"concurrency": {"system": 1}, "budget": {"model_calls": 7}}
        project.set_up(APP, GOALS, [], evaluators=[ANSWERS], simulated_user=user(server), **limits)
        assert project.cli("run").err.count("called") + len(server.requests) == 7
        project.edit("oloproof.yaml", "model_calls: 7", "model_calls: 70")
        assert project.cli("resume").err.count("called") == 4
        assert len(server.requests) == 9
    assert project.metric()["estimate"] == 1
    project.call("verify", "latest", expect=0)


def test_people_are_shown_the_turns(project):
    from oloproof.report.cases.exhibits import exhibit
    from oloproof.store.project import ProjectStore

    with judge_server() as server:
        judge = rubric_judge(server, reads=["conversation.last"])
        evaluate(system=joined, dataset=SCRIPTS[:1], evaluators=[judge])
    assert 'reply: "a+b"' in project.call("inspect", "latest", "--case", "short", expect=0).out
    project.call("report", "latest", "--html", "report.html", "--include-content", expect=0)
    with ProjectStore.of(project.path) as store:
        shown = exhibit(store, store.fold("latest"), "ok", 0)
    assert "('2. reply', 'a+b')" in repr(shown)
