"""Model calls are recorded with no code from the app, which behaves as it does without us."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import anthropic
import httpx
import openai
import pytest
from model_stand_in import Answer

import oloproof
from model_apps import (
    LOOKUP,
    TOKENS,
    ask,
    asking,
    client,
    counts,
    executions,
    outputs,
    run,
    tokens,
    user,
)
from oloproof.capture.protocols.openai_chat import OpenAIChat
from oloproof.evaluators import AgentForbiddenTools, AgentToolArguments, AgentToolCalled, evaluator


def chat_agent(server, stream, api=None):
    api, tools = api or client(), [{"type": "function", "function": LOOKUP}]

    def turn(messages):
        request = {"model": "chat", "messages": messages, "tools": tools}
        if not stream:
            return api.chat.completions.create(**request).choices[0].message
        with api.chat.completions.stream(
            **request, stream_options={"include_usage": True}
        ) as events:
            return events.get_final_completion().choices[0].message

    def agent(question):
        first = turn(user(question))
        result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "shipped"}
        return turn([*user(question), first.model_dump(exclude_none=True), result]).content

    return agent


def azure_agent(server, stream):
    options = {"base_url": f"{server.url}/openai", "api_key": "azure-key-0123", "api_version": "1"}
    return chat_agent(server, stream, client(openai.AzureOpenAI, **options))


def responses_agent(server, stream):
    api = client(openai.AsyncOpenAI)

    async def turn(items):
        request = {"model": "chat", "input": items, "tools": [{"type": "function", **LOOKUP}]}
        reply = await api.responses.create(**request, stream=stream)
        return [event async for event in reply][-1].response if stream else reply

    async def agent(question):
        [call] = (await turn(user(question))).output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "shipped"}
        return (await turn([*user(question), call.model_dump(), result])).output_text

    return agent


def anthropic_agent(server, stream):
    api = client(anthropic.Anthropic, base_url=server.url, api_key="anthropic-key-0123")

    def turn(messages):
        request = {"model": "chat", "max_tokens": 9, "messages": messages}
        request["tools"] = [{"name": "lookup", "input_schema": {"type": "object"}}]
        if not stream:
            return api.messages.create(**request).content[0]
        with api.messages.stream(**request) as events:
            return events.get_final_message().content[0]

    def agent(question):
        use = turn(user(question))
        result = {"type": "tool_result", "tool_use_id": use.id, "content": "shipped"}
        more = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        return turn(user(question) + more).text

    return agent


def by_hand(path, first, result):
    """An agent on plain httpx, which returns the second reply as it came."""

    def make(server, stream):
        http = httpx.Client(base_url=server.url, verify=False)

        def agent(question):
            body = first(question, stream)
            http.post(path(stream), json=body).raise_for_status()
            next(body[name] for name in ("contents", "messages") if name in body).append(result)
            return http.post(path(stream), json=body).content.hex()

        return agent

    return make


gemini_agent = by_hand(
    lambda stream: (
        f"/v1beta/models/chat:{'streamG' if stream else 'g'}enerateContent?key=gemini-key-0123"
    ),
    lambda text, _: {
        "contents": [{"parts": [{"text": text}]}],
        "tools": [{"functionDeclarations": [LOOKUP]}],
    },
    {"role": "user", "parts": [{"functionResponse": {"name": "lookup", "response": "shipped"}}]},
)
ollama_agent = by_hand(
    lambda _: "/api/chat",
    lambda text, stream: {
        "model": "chat",
        "messages": user(text),
        "tools": [LOOKUP],
        "stream": stream,
    },
    {"role": "tool", "tool_name": "lookup", "content": "shipped"},
)
AGENTS = [chat_agent, azure_agent, responses_agent, anthropic_agent, gemini_agent, ollama_agent]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "make", AGENTS, ids=["chat", "azure", "responses", "anthropic", "gemini", "ollama"]
)
def test_an_agent_is_counted_judged_and_replayed_with_no_glue(server, project, make, stream):
    server.compresses = True
    agent = make(server, stream)
    rows = [{"input": f"q{n}", "expected": {"arguments": {"lookup": {"order": 7}}}} for n in (1, 2)]
    checks = [AgentToolCalled("lookup"), AgentToolArguments(), AgentForbiddenTools(["lookup"])]
    first = run(agent, rows, checks)
    assert tokens(first) == server.tokens and counts(first) == (4, 0, 0)
    assert [metric.estimate for metric in first.metrics] == [1, 1, 0]
    steps = executions(first)[0].artifacts["agent_trajectory/v1"][0]["steps"]
    assert [step["kind"] for step in steps] == ["tool_call", "tool_result", "final"]
    assert steps[1]["result"] == "shipped" and steps[2]["result"].startswith("good ")

    server.reset()
    again = run(agent, rows, checks)
    assert counts(again) == (0, 4, 1) and len(server.requests) == 1
    assert (outputs(again), tokens(again)) == (outputs(first), tokens(first))
    assert b"key-0123" not in project.store_bytes()
    project.call("verify", expect=0)


def test_embeddings_are_counted_and_replayed(server):
    api = client()

    def embed(text):
        return api.embeddings.create(model="vectors", input=text).data[0].embedding

    first = run(embed)
    assert tokens(first) == server.tokens
    again = run(embed)
    assert counts(again) == (0, 3, 1) and outputs(again) == outputs(first)


def test_a_stream_reaches_the_app_before_it_has_ended(server):
    api, got_first = client(), threading.Event()
    server.answer = lambda _: Answer("good enough", pause=got_first)

    def app(question):
        parts = []
        for chunk in api.chat.completions.create(
            model="chat", messages=user(question), stream=True
        ):
            got_first.set()
            parts.append(chunk.choices[0].delta.content or "")
        return "".join(parts)

    [execution] = executions(run(oloproof.system(timeout_s=20)(app), 1))
    assert execution.output == "good enough"
    assert execution.usage.input_tokens is None, "the stream gave no usage, so it is not zero"


def test_calls_follow_their_case_into_pools_and_tasks(server):
    api, async_api = client(), client(openai.AsyncOpenAI)

    async def app(question):
        await asyncio.gather(
            async_api.chat.completions.create(model="chat", messages=user(question + "a")),
            asyncio.to_thread(ask, api, question + "b"),
            asyncio.get_running_loop().run_in_executor(executor, ask, api, question + "c"),
            asyncio.to_thread(pool.map, lambda text: ask(api, text), [question + "d"]),
        )

    with ThreadPoolExecutor(2) as executor, ThreadPool(2) as pool:
        result = run(app)
    for case in result.cases():
        sent = [
            json.loads(call.request)["messages"][0]["content"] for call in result.model_calls(case)
        ]
        assert sorted(sent) == [case.scenario.input + letter for letter in "abcd"]
    assert tokens(result) == server.tokens


def test_a_call_in_a_bare_thread_is_counted_for_the_run_and_never_replayed(server):
    api = client()

    def app(question):
        thread = threading.Thread(target=ask, args=[api, "aside"])
        thread.start()
        thread.join()
        return ask(api, question)

    run(app)
    again = run(app)
    assert again.run.model_call_counts.outside_cases == 3 and counts(again) == (0, 3, 1)
    assert {one.usage.input_tokens for one in executions(again)} == {None}
    assert "3 outside any case" in str(again)


def test_an_evaluators_own_calls_are_not_the_systems(server):
    api = client()

    @evaluator(criterion="polite")
    def polite(case):
        return ask(api, "is it polite?").startswith("good")

    result = run(asking(), 2, [polite])
    assert len(server.requests) == 4 and result.metrics[0].estimate == 1
    assert counts(result) == (2, 0, 0) and not result.run.model_call_counts.outside_cases


def test_a_fault_in_reading_a_call_leaves_the_call_alone(server, monkeypatch):
    for method in ("read", "is_stateful"):
        with monkeypatch.context() as patch:
            patch.setattr(OpenAIChat, method, lambda *_: 1 / 0)
            result = run(asking(), cache=False)
        assert outputs(result) == ["good"] * 3
        assert {one.usage.input_tokens for one in executions(result)} == {None}


def test_usage_is_priced_and_not_counted_twice_when_the_app_reports_it(server, project):
    api = client()

    def app(question):
        usage = api.chat.completions.create(model="chat", messages=user(question)).usage
        oloproof.current_case().usage(
            input_tokens=usage.prompt_tokens, output_tokens=usage.completion_tokens
        )

    price = {
        "model": "chat",
        "input_per_mtok": 1e6,
        "output_per_mtok": 2e6,
        "cache_read_per_mtok": 0,
    }
    first = run(app, pricing=[price], metrics=TOKENS)
    usd = server.tokens[0] - 3 * 2 + 2 * server.tokens[1]
    assert tokens(first) == server.tokens
    assert (
        project.inspect()["cost"]["usd"] == usd == sum(e.usage.cost_usd for e in executions(first))
    )

    server.reset()
    again = run(app, pricing=[price], metrics=TOKENS)
    assert [m.estimate for m in again.metrics] == [m.estimate for m in first.metrics]
    [line] = project.inspect()["cost"]["lines"]
    assert (line["calls"], line["input_tokens"], line["output_tokens"]) == (1, *server.tokens)


def test_a_cost_that_the_app_reports_is_spent_only_on_live_calls(server, project):
    answer = asking()

    def app(question):
        oloproof.current_case().usage(cost_usd=0.25)
        return answer(question)

    run(app)
    assert project.inspect()["cost"]["usd"] == 0.75
    again = run(app, 4)
    assert [one.usage.cost_usd for one in executions(again)] == [0.25] * 4
    assert project.inspect()["cost"]["usd"] == 0.25


def test_published_prices_come_from_the_installed_table(server):
    import genai_prices

    server.model = "gpt-4o-mini"
    [execution] = executions(run(asking(), 1, pricing="published"))
    usage = genai_prices.Usage(
        input_tokens=server.tokens[0], output_tokens=server.tokens[1], cache_read_tokens=2
    )
    assert (
        execution.usage.cost_usd
        == float(genai_prices.calc_price(usage, server.model).total_price)
        > 0
    )


@pytest.mark.parametrize(
    ("budget", "usage", "said", "most"),
    [
        ({"model_calls": 5}, True, "(model_calls: 5) is spent", 6),
        ({"tokens": 50}, True, "(tokens: 50) is spent", 4),
        ({"usd": 5}, True, "chat, which has no price", 2),
        ({"tokens": 5000}, False, "without saying how many tokens", 2),
    ],
)
def test_a_budget_holds_the_systems_calls(server, capsys, budget, usage, said, most):
    answer, server.answer = asking(), lambda _: Answer("good", usage=usage)
    result = run(lambda q: [answer(q), answer(q)], 20, budget=budget, concurrency={"system": 1})
    assert result.run.completeness == "PARTIAL" and len(server.requests) <= most
    assert said in capsys.readouterr().err


def test_replayed_calls_are_free_under_a_budget(server):
    app = asking()
    run(app, 20)
    assert run(app, 20, budget={"model_calls": 2}).run.completeness == "COMPLETE"


def test_an_app_that_offers_no_tools_gets_no_trajectory_to_pass_on(server):
    [metric] = run(asking(), 2, [AgentForbiddenTools(["refund"])]).metrics
    assert metric.n_missing == 2


def test_spans_add_agents_hand_offs_tools_and_retrievals(server):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    answer, agent, tracer = asking(), chat_agent(server, stream=False), provider.get_tracer("app")

    def span(attributes):
        return tracer.start_as_current_span("step", attributes=attributes)

    def app(question):
        with span({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "triage"}):
            answer(question)
            documents = {f"retrieval.documents.{n}.document.id": f"d{n}" for n in range(2)}
            with span({"openinference.span.kind": "RETRIEVER", **documents}):
                pass
        with span({"openinference.span.kind": "AGENT", "agent.name": "billing"}):
            with span(
                {"openinference.span.kind": "TOOL", "tool.name": "audit", "input.value": "[1]"}
            ):
                pass
            return agent(question)

    result = run(app, 2, [AgentToolCalled("audit")])
    artifacts = executions(result)[1].artifacts
    steps = artifacts["agent_trajectory/v1"][0]["steps"]
    assert [(s["kind"], s["agent"], s["tool_name"] or s["to_agent"]) for s in steps] == [
        ("message", "triage", None),
        ("handoff", "triage", "billing"),
        ("tool_call", "billing", "audit"),
        ("tool_result", "billing", "audit"),
        ("tool_call", "billing", "lookup"),
        ("tool_result", "billing", "lookup"),
        ("final", "billing", None),
    ]
    assert [one["doc_id"] for one in artifacts["retrieval/v1"][0]["candidates"]] == ["d0", "d1"]
    assert len(exporter.get_finished_spans()) == 8 and tokens(result) == server.tokens
