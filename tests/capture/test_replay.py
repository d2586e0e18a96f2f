"""A request that a case has made before is answered from the log, and a rerun launders nothing."""

import asyncio
import json
import random
import threading
import time
import uuid
from datetime import timedelta

import httpx2
import openai
import pytest
from model_stand_in import Answer, usual_answer

import oloproof
from harness import loopback
from model_apps import ask, asking, client, counts, executions, outputs, run, user
from oloproof.cache import recordings
from oloproof.evaluators import ExactMatch
from oloproof.store.signing import KEY_VARIABLE, Signer
from provider_mocks import Said, judge_server, rubric_judge, verdict


def quoting(**options):
    """An app whose output is the whole reply, which differs at each live call."""
    api = client(**options)
    return lambda question: ask(api, question)


def test_only_the_request_that_changed_is_paid_for(server):
    api = client()

    def pipeline(prompt):
        return lambda question: ask(api, prompt + ask(api, question))

    first = run(pipeline("Be kind. "))
    assert counts(run(pipeline("Be brief. "))) == (3, 3, 1)
    undone = run(pipeline("Be kind. "))
    assert counts(undone) == (0, 6, 1) and outputs(undone) == outputs(first)


def test_replicates_equal_inputs_and_equal_requests_keep_draws_of_their_own(server):
    answer, rows = quoting(), [{"id": name, "input": "same", "expected": ""} for name in "ab"]
    first, again = (
        outputs(run(lambda q: [answer(q), answer(q)], rows, replicates=2)) for _ in "12"
    )
    assert again == first and len({reply for pair in first for reply in pair}) == 8


def test_by_default_only_a_vendors_own_host_is_replayed(server):
    def vendor(request):
        sent.append(request.url.host)
        message = {"role": "assistant", "content": uuid.uuid4().hex}
        return httpx2.Response(200, json={"model": served[0], "choices": [{"message": message}]})

    def replayed(url):
        app = quoting(
            base_url=url,
            http_client=httpx2.Client(transport=httpx2.MockTransport(vendor), trust_env=False),
        )
        return [counts(run(app, replay=None))[1] for _ in "12"][1]

    sent, served = [], ["gpt-1"]
    assert replayed("https://api.openai.com/v1") == 3 and sent == ["api.openai.com"] * 4
    assert replayed("https://api.openai.com.example.test/v1") == 0
    served[0] = "chat"
    assert replayed("https://team.openai.azure.com/openai/v1") == 0, "a deployment can be repointed"


def test_a_run_says_what_it_could_have_saved_and_the_line_works(server):
    app, host = quoting(), server.url.removeprefix("http://")
    first = run(app, replay="auto")
    assert "could have been" not in str(first)
    said = " ".join(str(run(app, replay="auto")).split())
    assert "3 of them could have been replayed" in said and f'`replay: ["{host}"]`' in said
    assert outputs(run(app, replay=[host])) == outputs(first)
    assert counts(run(app, replay=["elsewhere"])) == counts(run(app, replay="never")) == (3, 0, 0)
    with pytest.raises(oloproof.ConfigError, match="is no host"):
        run(app, replay=[server.url])


def test_another_model_under_the_old_name_voids_its_recordings(server):
    app = quoting()
    first = outputs(run(app))
    server.model = "stand-in-2"
    changed = run(app)
    assert counts(changed) == (3, 0, 1) and not set(outputs(changed)) & set(first)
    assert outputs(run(app)) == outputs(changed)


@pytest.mark.parametrize("models", [[None], ["a", "b"]], ids=["unnamed", "several"])
def test_a_model_that_cannot_be_checked_is_never_replayed(server, models):
    def answer(prompted):
        server.model = models[len(server.requests) % len(models)]
        return usual_answer(prompted)

    server.answer, app = answer, quoting()
    assert [counts(run(app, 4, concurrency={"system": 1})) for _ in "12"][1] == (4, 0, 0)


def test_a_server_that_is_away_is_not_hidden_by_recordings(server):
    app = asking()
    run(app)
    server.answer = lambda _: Answer(status=401)
    assert outputs(run(app)) == ["AuthenticationError"] * 3
    server.answer = usual_answer
    assert counts(run(app)) == (0, 3, 1)


def test_ids_drawn_at_random_are_no_change_and_a_routing_header_is(server):
    api = client()

    def app(tenant):
        def answer(question):
            call = {"id": uuid.uuid4().hex, "type": "function", "function": {"name": "f"}}
            result = {"role": "tool", "tool_call_id": call["id"], "content": question}
            headers = {"x-request-id": call["id"], "x-api-key": call["id"], "x-tenant": tenant}
            api.chat.completions.create(
                model="chat",
                messages=[{"role": "assistant", "tool_calls": [call]}, result],
                prompt_cache_key=uuid.uuid4().hex,
                extra_headers=headers,
            )

        return answer

    assert [counts(run(app(tenant)))[1] for tenant in "aab"] == [0, 3, 0]


def test_only_a_whole_run_without_the_cache_replaces_recordings(server):
    app = quoting()
    first = outputs(run(app))
    run(app, replay="never")
    stopped = run(app, cache=False, budget={"model_calls": 1}, concurrency={"system": 1})
    assert stopped.run.completeness == "PARTIAL" and outputs(run(app)) == first
    run(app, 2, cache=False)
    assert outputs(run(app)) == first, "those two may have been picked for failing"
    fresh = outputs(run(app, cache=False))
    assert fresh != first and outputs(run(app)) == fresh


def test_recordings_lapse_after_two_weeks(server, monkeypatch):
    app, today = quoting(), recordings.now()
    run(app)
    for days, replayed in (13, 3), (15, 0):
        monkeypatch.setattr(recordings, "now", lambda days=days: today + timedelta(days=days))
        assert counts(run(app))[1] == replayed


def test_a_signed_run_replays_nothing(server, monkeypatch, tmp_path):
    app = quoting()
    run(app)
    Signer.generate(tmp_path / "runner.pem")
    monkeypatch.setenv(KEY_VARIABLE, str(tmp_path / "runner.pem"))
    assert counts(run(app)) == (3, 0, 0)


def test_compared_systems_share_the_draws_that_they_have_in_common(server):
    answer = quoting()
    result = oloproof.evaluate_comparison(
        candidate_system=lambda question: answer(question).upper(),
        baseline_system=answer,
        dataset=[{"input": f"q{n}", "expected": ""} for n in range(3)],
        evaluators=[ExactMatch(criterion="ok")],
        policy={
            "rules": [{"id": "same", "metric": "ok", "kind": "non_inferiority", "margin": 0.1}]
        },
        replay="always",
    )
    assert outputs(result.candidate) == [output.upper() for output in outputs(result.baseline)]
    assert len(server.requests) == 3


FAULTS = [
    Answer(status=500),
    Answer(status=400),
    Answer("good", cut=True),
    Answer(hang=True),
    Answer("bad"),
]


def sync_app(stream):
    api = client(timeout=1, max_retries=int(not stream))

    def app(question):
        reply = api.chat.completions.create(model="chat", messages=user(question), stream=stream)
        if not stream:
            return reply.choices[0].message.content.split()[0]
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply).split()[0]

    return app


def impatient_app(own_limit):
    """It has no HTTP time-out, so a hung call ends by the app's own limit or by the case's."""
    api = client(openai.AsyncOpenAI)

    @oloproof.system(timeout_s=30 if own_limit else 2)
    async def app(question):
        call = api.chat.completions.create(model="chat", messages=user(question))
        return (await asyncio.wait_for(call, own_limit)).choices[0].message.content.split()[0]

    return app


APPS = {
    "whole": lambda: sync_app(stream=False),
    "streamed": lambda: sync_app(stream=True),
    "own limit": lambda: impatient_app(1),
    "async case limit": lambda: impatient_app(None),
    "case limit": lambda: oloproof.system(timeout_s=2)(asking()),
}


@pytest.mark.parametrize("kind", APPS)
def test_no_sequence_of_reruns_raises_the_pass_rate(server, kind):
    draws, app = random.Random(kind), APPS[kind]()
    server.answer = lambda _: draws.choice(FAULTS) if draws.random() < 0.6 else Answer("good")
    first = outputs(run(app, 16, concurrency={"system": 16}))
    assert "good" in first and len(set(first)) > 2
    server.answer = lambda _: Answer("good")  # so that any call that is drawn again passes
    reruns = [outputs(run(app, 16, concurrency={"system": 16})) for _ in range(2)]
    passed = {n for n, output in enumerate(first) if output == "good"}
    for rerun in reruns:
        still = {n for n, output in enumerate(rerun) if output == "good"}
        assert still <= passed and len(still) > len(passed) / 2  # a busy machine may time some out


def test_an_outage_alone_is_tried_again_whatever_the_app_makes_of_it(server):
    answer, statuses = asking(), {"q0": 200, "q1": 503, "q2": 500}

    def app(question):
        try:
            return answer(question)
        except openai.APIError:
            pass
        raise LookupError("no answer")

    server.answer = lambda asked: Answer(
        "good", status=statuses[asked.body["messages"][0]["content"]]
    )
    assert outputs(run(app)) == ["good", "LookupError", "LookupError"]
    server.answer = usual_answer
    assert outputs(run(app)) == ["good", "good", "LookupError"]


@pytest.mark.parametrize("limit", ["client", "case"])
def test_a_raised_time_limit_draws_the_time_outs_again(server, limit):
    def app(seconds):
        return (
            asking(timeout=seconds)
            if limit == "client"
            else oloproof.system(timeout_s=seconds)(asking())
        )

    server.answer = lambda _: Answer(hang=True)
    [failure] = outputs(run(app(0.3), 1))
    server.answer = usual_answer
    assert outputs(run(app(0.3), 1)) == [failure] and "Timeout" in failure
    assert outputs(run(app(0.35), 1)) == [failure], "a quick answer owes nothing to this raise"
    assert outputs(run(app(20), 1)) == ["good"]


def test_a_replayed_call_counts_its_recorded_time(server):
    def slowly(prompted):
        time.sleep(0.25)
        return usual_answer(prompted)

    answer, waits = asking(), []

    def app(question):
        start = time.perf_counter()
        answer(question)
        waits.append(time.perf_counter() - start)

    server.answer = slowly
    run(app, 1)
    server.answer = usual_answer
    metrics = [{"type": "quantile", "id": "p50", "source": "latency_ms", "quantile": 0.5}]
    quick = run(app, 1, metrics=metrics)
    assert executions(quick)[0].latency_ms >= 250 and "partly recorded" in str(quick)
    run(app, 1, metrics=metrics, policy={"rules": [{"id": "fast", "metric": "p50", "max": 9}]})
    assert waits[2] >= 0.25, "where a rule reads latency, the app really waits"
    assert outputs(run(oloproof.system(timeout_s=0.2)(app), 1)) == ["CallTimeout"]
    assert outputs(run(asking(timeout=0.2), 1)) == ["APITimeoutError"]


def test_erasing_the_failures_does_not_redraw_them(server, project):
    app = asking()
    server.answer = lambda asked: Answer("bad" if "q1" in asked.text else "good")
    run(app)
    server.answer = usual_answer
    project.call("erase", "--case", "c1", "--yes", expect=0)
    assert outputs(run(app)) == ["good", "EarlierFailure", "good"]
    project.call("erase", "--category", "raw_outputs", "--yes", expect=0)
    assert outputs(run(app)) == ["good"] * 3


def test_a_replayed_reply_never_hands_the_app_an_id_that_a_live_call_needs(server):
    api, follows_up = client(), []

    def app(question):
        reply = api.responses.create(model="chat", input=question)
        if follows_up:
            api.responses.create(model="chat", input="more", previous_response_id=reply.id)
        return reply.id

    stale = outputs(run(app))
    follows_up.append(True)
    for _ in "12":
        server.reset()
        result = run(app)
        sent = {request.body.get("previous_response_id") for request in server.requests}
        assert sent - {None} == set(outputs(result)) and not sent & set(stale)
        stale += outputs(result)


@pytest.mark.parametrize(
    "more",
    [
        {"web_search_options": {}},
        {
            "messages": [
                {
                    "role": "user",
                    "content": [
                        {"type": "image_url", "image_url": {"url": "https://example.test/a.png"}}
                    ],
                }
            ]
        },
    ],
)
def test_a_request_that_leans_on_a_server_is_never_replayed(server, more):
    api = client()

    def app(question):
        api.chat.completions.create(**{"model": "chat", "messages": user(question), **more})

    assert [counts(run(app)) for _ in "12"][1] == (3, 0, 0)


def test_an_app_that_now_reads_a_stream_to_its_end_gets_a_whole_one(server):
    api = client()

    def reading(chunks):
        def app(question):
            with api.chat.completions.create(
                model="chat", messages=user(question), stream=True
            ) as stream:
                parts = [chunk for _, chunk in zip(range(chunks), stream, strict=False)]
            return json.dumps(parts[-1].choices[0].finish_reason)

        return app

    pause = threading.Event()
    server.answer = lambda _: Answer("good one", pause=pause)
    assert outputs(run(reading(1), 1)) == ["null"]
    pause.set()
    assert counts(run(reading(1), 1)) == (0, 1, 1)
    assert outputs(run(reading(9), 1)) == ['"stop"']


def test_a_judges_cached_verdicts_are_checked_whenever_it_is_called_anyway(project):
    served = ["judge-1"]

    def answer(asked):
        return Said(verdict(served[0] == "judge-1"), model=served[0])

    with judge_server(answer) as judge:

        def passed(cases):
            judge.requests.clear()
            [metric] = run(
                lambda q: q, cases, [rubric_judge(judge)], concurrency={"system": 1}
            ).metrics
            return metric.estimate, len(judge.requests)

        assert (passed(5), passed(6)) == ((1, 5), (1, 1))
        served[0] = "judge-2"
        assert passed(6) == (1, 0), "nothing is spent on the check alone"
        assert (passed(7), passed(7)) == ((0, 7), (0, 0))
    project.call("verify", expect=0)


@pytest.mark.parametrize("calls", [1, 2])
def test_a_replayed_call_does_not_beat_a_limit_that_the_app_has_added(server, calls):
    def slowly(prompted):
        time.sleep(0.3 / calls)
        return usual_answer(prompted)

    api = client(openai.AsyncOpenAI)

    def within(seconds):
        async def app(question):
            async with asyncio.timeout(seconds):
                for number in range(calls):
                    await api.chat.completions.create(model="chat", messages=user(number))
            return "good"

        return app

    server.answer = slowly
    run(within(None), 1)
    server.answer = usual_answer
    assert outputs(run(within(0.25), 1)) == ["TimeoutError"]
    generous = run(within(20), 1)
    assert outputs(generous) == ["good"] and counts(generous) == (0, calls, 1)


def test_a_service_of_the_apps_own_at_a_models_path_is_never_replayed(project):
    state = ["up"]
    with loopback(lambda request: request.reply({"stock": state[0]})) as service:
        http = httpx2.Client(base_url=service.url, verify=False, trust_env=False)

        def app(question):
            return http.post("/api/chat", json={"model": "stock"}).json()["stock"]

        run(app)
        state[0] = "down"
        assert outputs(run(app)) == ["down"] * 3
