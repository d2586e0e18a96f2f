"""`traces sample` and `traces promote`."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest
from fuzz_traces import span

import oloproof
from harness import loopback
from oloproof.evaluators import AgentForbiddenTools
from trace_files import AGENT, TOOL, imported, sampled, served

FAILED = {"status": {"code": 2, "message": "boom"}}
NO_DELETE = "{type: agent_forbidden_tools, tools: [delete], criterion: ok}"
ONE = f"{1:032x}"


def test_a_service_that_often_fails_does_not_pass(project):
    spans = [one for n in range(1, 61) for one in served(n, tools=["find"] * (n % 2))]
    imported(project, spans)
    sampled(project)
    project.call("eval", "s.jsonl", "-e", NO_DELETE, "--min", 0.9, expect=0)
    spans = [
        *served(61, **FAILED),
        *served(62, reply=None),
        *served(63, tools=["find"])[1:],  # killed before its root ended
        span(64, 1, 0, {}, **FAILED),  # failed before it recorded anything
        *served(65, reply="sk-" + "a1B2" * 8),
        span(69, 1, 0, AGENT),  # cancelled, which sets no status
        span(66, 1, 0, {}, name="GET /health", **FAILED),
        span(67, 1, 0, AGENT, name="private"),
        span(68, 1, 0, AGENT, name="private", **FAILED),
    ]
    imported(project, spans)
    sample, rows = sampled(project)
    assert sorted(n for n, row in rows.items() if "output" not in row) == [61, 62, 63, 64, 65, 69]
    assert (sample.errors, sample.without_root, sample.without_input) == (6, 1, 3)
    assert sample.left_out == {"not_ai": 1, "no_input": 2}
    gated = project.call("eval", "s.jsonl", "-e", NO_DELETE, "--min", 0.9, expect=3)
    assert project.metric()["n_missing"] == 6 and "RecordedError" in gated.text
    project.call("verify", expect=0)

    asked = []

    @oloproof.system(records=["agent_trajectory/v1"])
    def new_version(question):
        asked.append(question)
        oloproof.current_case().agent_trajectory({"steps": []})
        return "Yes"

    checks = [AgentForbiddenTools(["delete"])]
    result = oloproof.evaluate(system=new_version, dataset="s.jsonl", evaluators=checks)
    assert result.metrics[0].n_missing == 3
    assert sorted(asked) == sorted(f"q{n}" for n in (*range(1, 63), 65))


def test_a_template_is_not_filled_from_an_input_that_was_never_recorded(project):
    imported(project, [*served(1, '{"q": "Hi"}'), span(2, 1, 0, AGENT, **FAILED)])
    sampled(project)
    with loopback(lambda request: request.reply("Yes")) as server:
        system = {"http": {"url": server.url, "body": {"text": "{{ input.q }}"}}}
        check = {"type": "exact_match", "criterion": "ok", "value": "Yes"}
        project.set_up(system=system, dataset="s.jsonl", evaluators=[check]).call("run", expect=3)
    assert [json.loads(sent[-1]) for sent in server.requests] == [{"text": "Hi"}]
    assert project.metric()["n_missing"] == 1


def test_an_edited_trajectory_makes_a_run_stale_and_is_not_stored_with_the_inputs(project):
    imported(
        project, [one for n in range(1, 31) for one in served(n, tools=["MARK"], talk=str(n % 20))]
    )
    sampled(project)
    project.call("eval", "s.jsonl", "-e", NO_DELETE, "--min", 0.7, expect=0)  # with groups
    check = {"type": "agent_forbidden_tools", "tools": ["delete"], "criterion": "ok"}
    mapped = {"path": "s.jsonl", "expected": "input"}
    project.set_up(system={"recorded": True}, dataset=mapped, evaluators=[check])
    project.policy({"metric": "ok", "min": 0.7}, interval_methods="efficient@1")
    project.call("run", expect=0)
    project.call("export", "--output", "run.ndjson", "--include", "raw_inputs", expect=0)
    assert "MARK" not in (project.path / "run.ndjson").read_text()
    project.edit("s.jsonl", "MARK", "delete")
    assert "STALE" in project.call("gate").text
    project.call("run", expect=1)
    project.edit("s.jsonl", '"trajectory"', '"trajectroy"')
    assert "s.jsonl:1: `recorded` is malformed" in project.call("run", expect=2).text


def test_a_trace_with_gaps_is_truncated_and_a_failed_tool_is_only_a_step(project):
    tool = TOOL | {"tool.name": "find"}
    spans = [*served(1), span(1, 2, 1, tool, **FAILED), *served(2), span(2, 3, 9, tool)]
    imported(project, [*spans, *served(3, droppedAttributesCount=1)])
    rows = sampled(project)[1]
    trajectories = [rows[n]["recorded"]["trajectory"] for n in (1, 2, 3)]
    assert [one.get("truncated") for one in trajectories] == [None, True, True]
    assert (rows[1]["output"], trajectories[0]["steps"][1]["error"]) == ("Yes", "boom")


def test_an_app_whose_spans_never_show_a_tool_has_no_trajectory(project):
    imported(project, served(1))
    assert "recorded" not in sampled(project)[1][1]


def chat(**messages):
    flat = {
        f"llm.{side}_messages.{at}.message.{field}": value
        for side, listed in messages.items()
        for at, message in enumerate(listed)
        for field, value in message.items()
    }
    return {"openinference.span.kind": "LLM", "input.value": "{}", "output.value": "{}", **flat}


def test_model_calls_under_a_bare_root_give_the_input_steps_and_output(project):
    asked = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    call = {"role": "assistant", "tool_calls.0.tool_call.function.name": "find"}
    call["tool_calls.0.tool_call.function.arguments"] = '{"n": 7}'
    result, reply = {"role": "tool", "content": "sent"}, {"role": "assistant", "content": "Sent"}
    guard = {"openinference.span.kind": "GUARDRAIL", "input.value": "x", "output.value": "safe"}
    spans = [
        span(1, 1, 0, {}),
        span(1, 2, 1, chat(input=asked), **FAILED),
        span(1, 3, 1, chat(input=asked, output=[call])),
        span(1, 4, 1, chat(input=[*asked, call, result], output=[reply])),
        span(1, 5, 1, guard),
        span(2, 1, 0, {}),  # the app hides the failure from its caller
        span(2, 2, 1, chat(input=[*asked, reply, asked[1]]), **FAILED),
    ]
    imported(project, spans)
    sample, rows = sampled(project)
    assert (rows[1]["input"], rows[1]["output"]) == ("Hi", "Sent")
    steps = rows[1]["recorded"]["trajectory"]["steps"]
    assert [step.get("arguments", step.get("result")) for step in steps] == [
        {"n": 7},
        "sent",
        "Sent",
    ]
    assert rows[2]["input"] == [asked[1], reply, asked[1]]
    assert (rows[2]["recorded"], sample.from_inner_spans) == ({"error": "boom"}, 2)


def test_the_draft_of_a_cancelled_request_is_not_its_output(project):
    asked, draft = [{"role": "user", "content": "Hi"}], {"role": "assistant", "content": "Yes"}
    looking = draft | {"tool_calls.0.tool_call.function.name": "find"}
    spans = [
        *served(1, reply="Checked"),
        *served(2, reply=None),  # others of its name have an output on the root
        span(3, 1, 0, {}, name="bare"),
        span(4, 1, 0, {}, name="bare"),
        *(span(n, 2, 1, chat(input=asked, output=[draft])) for n in (1, 2, 3)),
        span(4, 2, 1, chat(input=asked, output=[looking])),
    ]
    imported(project, spans)
    sample, rows = sampled(project)
    assert [rows[n].get("output") for n in (1, 2, 3, 4)] == ["Checked", None, "Yes", None]
    assert sample.errors == 2


def test_an_attribute_that_is_set_last_does_not_filter_out_the_failures(project):
    def answered(trace, **marks):
        return span(trace, 1, 0, AGENT | {"input.value": "q", "output.value": "Yes"} | marks)

    failures = [*served(3, **FAILED), *served(4, reply=None), *served(5, name="other", **FAILED)]
    imported(project, [answered(1, model="a"), answered(2, model="b"), *failures])
    sample, rows = sampled(project, where={"model": "a"})
    assert (rows.keys(), sample.errors, sample.left_out) == ({1, 3, 4}, 2, {"not_chosen": 2})
    imported(project, [answered(6)])  # so a request need not have it
    sample, rows = sampled(project, where={"model": "a"})
    assert (rows.keys(), sample.left_out) == ({1}, {"not_chosen": 3, "failed_unmarked": 2})


def test_a_later_request_of_the_same_trace_lends_the_case_no_steps(project):
    called = {"parentSpanId": "ab" * 8, "flags": 768}
    second = [span(1, 3, 0, AGENT, **called), span(1, 4, 3, TOOL | {"tool.name": "refund"})]
    imported(project, [*served(1, tools=["find"], **called), *second])
    steps = sampled(project, service="bot")[1][1]["recorded"]["trajectory"]["steps"]
    assert {step["tool_name"] for step in steps} == {"find"}


def test_a_search_finds_text_that_json_escapes_and_only_in_the_input_or_output(project):
    escaped = json.dumps({"to": "Große Straße 7"})
    imported(project, [*served(1, escaped), *served(2, "Two\nlines", tools=["Große"])])
    for text, found in ("große straße", [1]), ("O\nL", [2]), ("7 Große", []), ("é", []):
        assert [int(t.trace_id, 16) for t in oloproof.list_traces(search=text)] == found


def test_times_are_iso_or_an_age_and_bad_options_are_refused(project):
    imported(project, [*served(1), *served(2)])
    listing = "traces", "list", "--json"
    newest = project.call(*listing).json[0]["started"]
    for option, time, count in ("--since", newest, 1), ("--since", "7d", 0), ("--until", "1h", 2):
        assert len(project.call(*listing, option, time, expect=0).json) == count
    for said, *arguments in (
        ("is no time", "list", "--since", "2027"),
        ("from 1970", "list", "--since", "0001-01-01"),
        ("to settle", "sample", 1, "--out", "a.jsonl", "--settle", "nan"),
        ("is a file", "sample", 1, "--out", "traces.jsonl/a.jsonl"),
        ("id is empty", "promote", ONE, "--to", "a.jsonl", "--id", ""),
    ):
        assert said in project.call("traces", *arguments, expect=2).err
    for name, value in ("limit", -1), ("where", "a=b"), ("since", "2027-01-01"):
        with pytest.raises(oloproof.ConfigError, match=f"`{name}` is a"):
            oloproof.list_traces(**{name: value})
    assert oloproof.get_trace(2).input == "q2"


def test_a_users_input_never_names_a_file(project):
    imported(project, served(1, given := '{"photo":{"$file":"release.yaml"}}'))
    assert sampled(project)[1][1]["input"] == given


def test_filters_and_a_service_behind_a_gateway(project):
    imported(project, [one for n in range(1, 7) for one in served(n, talk=f"t{n % 2}")])
    imported(project, served(7, parentSpanId="ab" * 8, flags=768), "inner")
    since, until = (datetime.fromtimestamp(1_700_000_000 + n, UTC) for n in (2, 5))
    assert sampled(project, since=since, until=until)[1].keys() == {2, 3, 4}
    rows = sampled(project, where={"session.id": "t0"}, service="bot")[1]
    assert {n: row["group_id"] for n, row in rows.items()} == dict.fromkeys((2, 4, 6), "t0")
    assert "no root span" not in str(row := sampled(project, service="inner")[1][7])
    assert row["output"] == "Yes" and "output" not in sampled(project)[1][7]
    listed = project.call("traces", "list", "--conversation", "t1", "--json", expect=0).json
    assert [trace["input"] for trace in listed] == ["q5", "q3", "q1"]
    project.env["CI"] = "true"
    assert "q5" not in project.call("traces", "list", expect=0).out


def test_each_trace_has_the_same_chance_and_a_file_is_not_replaced(project):
    imported(project, [one for n in range(1, 9) for one in served(n, **(FAILED if n < 3 else {}))])
    drawn = Counter(n for seed in range(100) for n in sampled(project, 4, seed=seed)[1])
    assert len(drawn) == 8 and all(35 <= count <= 65 for count in drawn.values())
    before = (project.path / "s.jsonl").read_text()
    assert "--overwrite" in project.call("traces", "sample", 2, "--out", "s.jsonl", expect=2).err
    assert (project.path / "s.jsonl").read_text() == before
    seed = project.call("traces", "sample", 3, "--out", "a.jsonl", "--json").json["seed"]
    project.call("traces", "sample", 3, "--out", "b.jsonl", "--seed", seed, expect=0)
    assert (project.path / "a.jsonl").read_text() == (project.path / "b.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "before", "kept"),
    [
        ("new.jsonl", None, b""),
        ("a.jsonl", b'\xef\xbb\xbf{"input":  1.10}\r\n{"input": 2}', None),
        ("a.jsonl", b'{"id": "a", "input": 1, "group_id": 1}\n', None),
        ("a.json", b'[\n  {\n    "input": [1]\n  }\n]\n', b'[\n  {\n    "input": [1]\n  },'),
        ("a.json", b"[ ]", b"["),
    ],
)
def test_promoting_adds_one_case_once_and_keeps_the_rest(project, name, before, kept):
    imported(project, [*served(1, tools=["find"]), *served(2, "q1")])
    path = project.path / name
    if before:
        path.write_bytes(before)
    project.call("traces", "promote", ONE, "--to", name, "--expected", "No", expect=0)
    after = path.read_bytes()
    assert after.startswith(before if kept is None else kept)
    for trace in ONE, f"{2:032x}":
        again = oloproof.promote_trace(trace, name, id="other")
        assert (again.added, again.case_id, path.read_bytes()) == (False, ONE, after)
    project.call("eval", name, expect=0)
    assert project.metric("exact_match")["n_observed"] == 1
    row = json.loads(next(line for line in after.splitlines() if ONE.encode() in line))
    assert (row["expected"], row["metadata"]["trace_id"]) == ("No", ONE)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", "input\n1\n", "promoted.jsonl"),
        ("a.jsonl", '{"question": 1}\n', "maps this file's columns"),
        ("a.jsonl", '{"input": 1}\n{"input":', "a.jsonl:2"),
        ("a.jsonl", f'{{"id": "{ONE}", "input": 1}}\n', "--id"),
    ],
)
def test_a_dataset_that_cannot_take_the_case_is_left_alone(project, name, content, said):
    imported(project, served(1))
    path = project.write(name, content)
    assert said in project.call("traces", "promote", ONE, "--to", name, expect=2).err
    assert path.read_text() == content
