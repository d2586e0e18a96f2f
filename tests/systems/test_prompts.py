"""A model and a prompt as the system."""

import json
import sys

import pytest

import oloproof
from harness import loopback

WORDS = ["yes", "{{ 7 * 7 }}", 'a "quote" & {% raw %}', "ünï\ncode"]
ROWS = [{"id": f"c{n}", "input": {"q": word}, "expected": word} for n, word in enumerate(WORDS)]
TOOL = {"name": "look_up", "parameters": {"type": "object"}}


def completion(text, **message):
    choice = {"message": {"content": text, **message}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return {"model": "m-1", "choices": [choice], "usage": usage}


def echo(request):
    request.reply(completion(request.json["messages"][-1]["content"].removeprefix("Say: ")))


def block(server, **fields):
    place = {"provider": "openai_compatible", "model": "m", "base_url": f"{server.url}/v1"}
    template = {} if "template_file" in fields else {"template": "Say: {{ input.q }}"}
    return {**place, "api_key_env": "MOCK_KEY", **template, **fields}


def bodies(server):
    return [json.loads(request[3]) for request in server.requests]


def evaluate(system, rows=ROWS, evaluators=({"type": "exact_match", "criterion": "ok"},), **more):
    return oloproof.evaluate(system=system, dataset=rows, evaluators=evaluators, **more)


@pytest.fixture(autouse=True)
def _in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def test_a_case_stays_text_and_calls_are_priced_and_replayed(project):
    with loopback(echo) as server:
        prompt = block(server, model="{{ params.model }}", template_file="{{ params.prompt }}")
        prompt["parameters"] = {"temperature": "{{ params.heat }}", "seed": 1}
        params = {"model": "m", "prompt": "a.txt", "heat": 0.5}
        project.write("a.txt", "Say: {{ input.q }}\n")
        project.set_up(
            rows=ROWS,
            rules=[{"metric": "ok", "min": 0.2}],
            system={"prompt": prompt, "params": params, "replay": "always"},
            pricing=[{"model": "m", "input_per_mtok": 1000, "output_per_mtok": 0}],
            metrics=[{"id": "cost", "type": "quantile", "source": "cost_usd", "quantile": 0.5}],
        )
        project.cli("run", expect=0)
        assert project.metric()["estimate"] == 1
        assert project.metric("cost")["estimate"] == pytest.approx(0.1)
        first = bodies(server)[0]
        assert first.keys() == {"model", "messages", "temperature", "seed"}
        assert (first["model"], first["temperature"]) == ("m", 0.5)
        project.cli("run", expect=0)
        assert len(server.requests) == len(ROWS) + 1, "one request checks the served model"
        project.call("verify", "latest", expect=0)
        project.call("gate", expect=0)
        project.write("a.txt", "Repeat: {{ input.q }}")
        stale = project.call("gate")
        assert stale.code and "a.txt" in stale.text
        project.cli("run")
        assert project.metric()["estimate"] == 0


@pytest.mark.parametrize(("declared", "requests"), [({}, 8), ({"version": "1"}, 4)])
def test_a_local_model_is_asked_again_unless_it_has_a_version(declared, requests):
    with loopback(echo) as server:
        for _ in range(2):
            evaluate({"prompt": block(server), **declared})
        assert len(server.requests) == requests


def test_a_failed_call_stands_in_replay(project):
    def respond(request):
        refuses = "yes" in request.json["messages"][0]["content"] and not mended
        return request.reply({"error": {"message": "no"}}, 400) if refuses else echo(request)

    with loopback(respond) as server:
        for mended in False, True:  # noqa: B007
            evaluate({"prompt": block(server), "replay": "always"})
            assert project.metric()["n_missing"] == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"template": "{{ inptu }}"}, "Did you mean 'input'?"),
        ({"template": "{{ q }}"}, "Did you mean input.q?"),
        ({"template": "{{ input.qq }}"}, "there is no key 'qq'. Did you mean 'q'?"),
        ({"template": "{{ input.items }}"}, "no key 'items'"),
        ({"template": "{{ [input.nope] }}"}, "no key 'nope'"),
        ({"template": "{{ input.q }}{{ params.tone }}"}, "no key 'tone'"),
        ({"template": "{% if input.q != 'yes' %}{{ input.z }}{% endif %}"}, "cases.jsonl:2"),
        ({"template": "Say {input}"}, "never reads the input"),
        ({"template": "a\n{{ input"}, "line 2"),
        ({"template": "{{ input.__class__.__mro__ }}"}, "unsafe"),
        ({"template": "{% include 'x' %}"}, "cannot read another file"),
        ({"template": "{{ input.q * 10**9 }}"}, "too large"),
        ({"template": [{"role": "usr", "content": "{{ input }}"}]}, "needs a `role`"),
        ({"template_file": "gone.txt"}, "no file gone.txt"),
        ({"model": "{{ input.q }}"}, "cannot read `input`"),
        ({"provider": "opnai"}, "Did you mean 'openai'?"),
        ({"parameters": {"stream": True}}, "sets `stream` itself"),
        ({"parameters": {"max_tokens": "many"}}, "max_tokens"),
        ({"tools": [{"description": "x"}]}, "needs a `name`"),
        ({"api_key_env": None, "api_key_command": ["no-such-program"]}, "no program"),
    ],
)
def test_a_mistake_is_found_before_any_call(project, fields, said):
    with loopback(echo) as server:
        project.set_up(rows=ROWS, system={"prompt": block(server, **fields)})
        assert said in " ".join(project.call("run", expect=2).text.split())
        assert not server.requests


CHAT = [{"role": "user", "content": "{{ hi }}"}]
RULES = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("template", "given", "sent"),
    [
        (None, CHAT, CHAT),
        (None, "{{ hi }}", CHAT),
        ("{{ input }}", CHAT, CHAT),
        ("Be brief.", CHAT, [RULES, *CHAT]),
        ([RULES, {"role": "user", "content": "{{ input }}"}], CHAT, [RULES, *CHAT]),
        (
            "{{ input }}",
            {"b": None, "a": "é"},
            [{"role": "user", "content": '{"b": null, "a": "é"}'}],
        ),
        ("{{ input.items }}", {"items": "{{ hi }}"}, CHAT),
    ],
)
def test_what_is_sent(template, given, sent):
    with loopback(echo) as server:
        evaluate(
            {"prompt": block(server, template=template)},
            [{"id": "a", "input": given, "expected": ""}],
        )
        assert bodies(server)[0]["messages"] == sent


CALLED = {
    "openai": (
        "/v1/chat/completions",
        "authorization",
        completion(
            None, tool_calls=[{"id": "1", "function": {"name": "look_up", "arguments": '{"n": 1}'}}]
        ),
        {"max_tokens": 50, "tools": [{"type": "function", "function": TOOL}]},
    ),
    "openai_responses": (
        "/v1/responses",
        "authorization",
        {
            "status": "completed",
            "output": [{"type": "function_call", "name": "look_up", "arguments": '{"n": 1}'}],
            "usage": {"input_tokens": 100, "output_tokens": 10},
        },
        {
            "max_output_tokens": 50,
            "store": False,
            "input": [RULES, {"role": "user", "content": "yes"}],
        },
    ),
    "anthropic": (
        "/v1/messages",
        "x-api-key",
        {
            "type": "message",
            "content": [{"type": "tool_use", "id": "1", "name": "look_up", "input": {"n": 1}}],
            "stop_reason": "tool_use",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        },
        {"system": "Be brief.", "tools": [{"name": "look_up", "input_schema": {"type": "object"}}]},
    ),
    "gemini": (
        "/v1/models/m:generateContent",
        "x-goog-api-key",
        {
            "candidates": [
                {
                    "content": {"parts": [{"functionCall": {"name": "look_up", "args": {"n": 1}}}]},
                    "finishReason": "STOP",
                }
            ],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10},
        },
        {
            "generationConfig": {"maxOutputTokens": 50},
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [{"role": "user", "parts": [{"text": "yes"}]}],
        },
    ),
}
CALLED["azure"] = (CALLED["openai"][0], "api-key", *CALLED["openai"][2:])


@pytest.mark.parametrize("provider", CALLED)
def test_each_provider_gets_its_own_request_and_tool_calls_feed_agent_evaluators(
    project, monkeypatch, provider
):
    path, key_header, reply, fields = CALLED[provider]
    monkeypatch.setenv("MOCK_KEY", "key-0123456789")
    with loopback(lambda request: request.reply(reply)) as server:
        prompt = block(
            server,
            provider=provider,
            template=[RULES, {"role": "user", "content": "{{ input.q }}"}],
            tools=[TOOL],
            parameters={"max_tokens": 50},
            headers={"X-Team": "blue"},
        )
        output = {"text": "", "tool_calls": [{"name": "look_up", "arguments": {"n": 1}}]}
        evaluate(
            {"prompt": prompt},
            [ROWS[0] | {"expected": output}],
            [
                {"type": "exact_match", "criterion": "ok"},
                {"type": "agent_tool_called", "criterion": "used", "tool_name": "look_up"},
            ],
            metrics=[{"id": "read", "type": "quantile", "source": "input_tokens", "quantile": 0.5}],
        )
    [(_, asked, headers, body)] = server.requests
    assert (asked, headers["x-team"]) == (path, "blue")
    assert headers[key_header].endswith("key-0123456789")
    assert fields.items() <= json.loads(body).items()
    assert [project.metric(name)["estimate"] for name in ("ok", "used", "read")] == [1, 1, 100]
    assert b"key-0123456789" not in project.store_bytes()


def test_a_reply_that_breaks_the_response_schema_fails_its_case(project):
    rows = [{"id": q, "input": {"q": q}, "expected": {"a": 1}} for q in ('{"a": 1}', "sorry")]
    with loopback(echo) as server:
        evaluate({"prompt": block(server, response_schema={"type": "object"})}, rows)
        assert bodies(server)[0]["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert (project.metric()["estimate"], project.metric()["n_missing"]) == (0.5, 0)


def test_a_budget_stops_a_prompt(project):
    with loopback(echo) as server:
        system = {"prompt": block(server)}
        project.set_up(rows=ROWS, system=system, budget={"tokens": 200}, concurrency={"system": 1})
        assert "budget" in project.call("run").text
        assert len(server.requests) == 2


def test_an_expired_token_is_fetched_again_once(project):
    project.write(
        "token.txt",
        """
        with open("fetches", "a+") as log:
            print(f"token-{log.write('x') and log.tell():08}")
        """,
    )

    def respond(request):
        valid = "token-00000001" if len(server.requests) == 1 else "token-00000002"
        is_valid = request.headers["authorization"] == f"Bearer {valid}"
        return echo(request) if is_valid else request.reply({"error": "expired"}, 401)

    with loopback(respond) as server:
        command = [sys.executable, "token.txt"]
        evaluate({"prompt": block(server, api_key_env=None, api_key_command=command)})
    assert (project.metric()["estimate"], project.metric()["n_missing"]) == (1, 0)
    assert (project.path / "fetches").read_text() == "xx"
    assert b"token-0000000" not in project.store_bytes()


def test_a_providers_words_stay_out_of_a_ci_log(project):
    with loopback(lambda request: request.reply({"error": "a private case"}, 401)) as server:
        project.set_up(rows=ROWS, system={"prompt": block(server)})
        assert "a private case" in " ".join(project.call("run", expect=2).text.split())
        project.env["CI"] = "true"
        assert "private" not in project.call("run", expect=2).text
