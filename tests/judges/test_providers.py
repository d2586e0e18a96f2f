"""Keys, limits, refused parameters and the cache, against servers that act as providers do."""

import json
import socket
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import wait_until
from oloproof import evaluate
from oloproof.errors import ConfigError
from provider_mocks import Fault, Said, judge_server, probability_judge, rubric_judge, verdict

KEY = "CANARY123-not-a-real-key"


def echo(n):
    return n


def run(*judges, cases=6, **options):
    rows = [{"id": f"c{n}", "input": n} for n in range(cases)]
    return evaluate(system=echo, dataset=rows, evaluators=judges, **options)


def sent(server):
    bodies = (json.loads(body) for *_, body in server.requests)
    return [{k: v for k, v in body.items() if k not in ("model", "messages")} for body in bodies]


def test_each_protocol_is_sent_its_key_and_no_more_than_it_needs(project, monkeypatch):
    monkeypatch.setenv("MOCK_JUDGE_KEY", f"{KEY}\n")
    with judge_server(lambda asked: Said(verdict(False), usage=(7, 3))) as server:
        run(rubric_judge(server), cases=1)
        result = run(rubric_judge(server, provider="anthropic"), cases=1)
    assert sent(server) == [{"temperature": 0}, {"max_tokens": 8192}]
    openai, anthropic = (request[2] for request in server.requests)
    assert (openai["Authorization"], anthropic["x-api-key"]) == (f"Bearer {KEY}", KEY)
    assert result.metrics[0].estimate == 0  # the pass in its thinking block is only a draft


def test_a_refused_parameter_is_dealt_with_once_and_what_was_sent_is_recorded(project, capsys):
    def reasoning_model(asked):
        for name in ("max_tokens", "temperature"):
            if name in asked.body:
                return Fault(400, "Unsupported.", code="unsupported_parameter", param=name)
        return True

    with judge_server(reasoning_model) as server:
        result = run(rubric_judge(server, max_tokens=900), concurrency={"judge": 1})
    assert sent(server)[2:] == [{"max_completion_tokens": 900}] * 6
    for case in result.cases():
        assert case.judgments["ok"].explanation["sent"] == {"max_completion_tokens": 900}
    assert capsys.readouterr().err.count("refuses `temperature`") == 1


def test_anthropic_names_the_refused_parameter_only_in_its_message(project, monkeypatch):
    monkeypatch.setenv("MOCK_JUDGE_KEY", KEY)
    refusal = Fault(400, "`temperature` is deprecated for this model.")
    with judge_server(lambda asked: refusal if "temperature" in asked.body else True) as server:
        result = run(rubric_judge(server, provider="anthropic", temperature=0))
    assert result.metrics[0].n_observed == 6


@pytest.mark.parametrize("fault", [Fault(400, param="logprobs"), Fault(403, "No logprobs here.")])
def test_a_model_that_never_gives_logprobs_leaves_cases_missing_without_a_loop(project, fault):
    with judge_server(lambda asked: fault) as server:
        result = run(probability_judge(server), concurrency={"judge": 1})
    assert (result.metrics[0].n_missing, len(server.requests)) == (6, 7)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Fault(429, type="insufficient_quota"), "billing"),
        (Fault(429, type="other", code="credit_balance_exhausted"), "billing"),
        (Fault(400, "Your credit balance is too low."), "billing"),
        (Fault(404, code="model_not_found"), "Check its `model`"),
        (Fault(403), "Set MOCK_JUDGE_KEY"),
    ],
)
def test_a_fault_that_every_case_would_meet_stops_the_run_at_once(project, fault, advice):
    with judge_server(lambda asked: fault) as server, pytest.raises(ConfigError, match=advice):
        run(rubric_judge(server), cases=40)
    assert len(server.requests) <= 8


def test_a_rejected_key_is_never_stored_and_the_run_resumes_with_a_good_one(project):
    def answer(asked):
        key = asked.headers["Authorization"]
        return asked.data["input"] < 3 or key == "Bearer good" or Fault(401, f"Bad key: {key}")

    with judge_server(answer) as server:
        project.set_up(rows=6, evaluators=[rubric_judge(server)], concurrency={"judge": 1})
        project.env["MOCK_JUDGE_KEY"] = KEY
        stopped = project.cli("run", expect=2)
        assert "rejected the key in MOCK_JUDGE_KEY" in stopped.err
        assert "CANARY" not in stopped.text and b"CANARY" not in project.store_bytes()
        project.env["MOCK_JUDGE_KEY"] = "good"
        project.cli("resume", expect=3)
    assert project.metric()["n_observed"] == 6


def test_an_unset_key_is_refused_before_any_call(project):
    with judge_server() as server, pytest.raises(ConfigError, match="MOCK_JUDGE_KEY is unset"):
        run(rubric_judge(server, provider="anthropic"))
    assert not server.requests


def test_secrets_in_the_address_are_not_stored_but_its_query_is_part_of_the_judge(project):
    with judge_server() as server:
        for tenant in ("CANARY-first", "CANARY-other"):
            url = server.url.replace("//", "//me:CANARY-login@") + f"/v1?tenant={tenant}"
            then = rubric_judge(server, base_url=url)
            stages = {"first": probability_judge(server, base_url=url), "then": then}
            cascade = {"type": "cascade", "criterion": "ok", "escalate_between": [0, 1], **stages}
            result = run({**then, "criterion": "alone"}, cascade, cases=1)
            assert result.metrics[0].n_observed == 1
    assert server.requests[-1][1] == "/v1/chat/completions?tenant=CANARY-other"
    assert len(server.requests) == 4
    assert b"CANARY" not in project.store_bytes()


def test_judges_of_one_model_share_its_limit(project):
    lock, flight = threading.Lock(), Counter()

    def answer(asked):
        with lock:
            flight["now"] += 1
            flight["most"] = max(flight["most"], flight["now"])
        wait_until(lambda: flight["most"] >= 3)
        time.sleep(0.01)
        with lock:
            flight["now"] -= 1
        return True

    with judge_server(answer) as server:
        judges = rubric_judge(server), rubric_judge(server, criterion="also")
        run(*judges, cases=12, concurrency={"judge": 3})
    assert flight["most"] == 3


def test_a_rate_limit_pauses_the_whole_endpoint(project):
    times = []

    def answer(asked):
        times.append(time.monotonic())
        if len(times) == 1 and asked.body["model"] == "judge":
            return Fault(429, code="rate_limit_exceeded", headers={"retry_after_ms": 900})
        time.sleep(0.3 if len(times) == 2 else 0)
        return True

    with judge_server(answer) as server:
        result = run(rubric_judge(server), concurrency={"judge": 2})
    assert result.metrics[0].n_observed == 6
    assert min(times[3:]) >= times[0] + 0.9


def test_a_pause_past_the_ceiling_is_neither_waited_out_nor_ignored(project, capsys):
    with judge_server(lambda asked: Fault(429, headers={"Retry_After": 3600})) as server:
        result = run(rubric_judge(server), cases=20, concurrency={"judge": 1})
    assert (result.metrics[0].n_missing, len(server.requests)) == (20, 1)
    assert "past the limit of 120 s" in capsys.readouterr().err


def test_overload_and_time_outs_are_retried_and_a_bad_request_is_not(project):
    asks = Counter()

    def answer(asked):
        case = asked.data["input"]
        asks[case] += 1
        if case == 2 and asks[case] == 1:
            time.sleep(1.5)
        return {0: Fault(400), 1: asks[case] > 1 or Fault(529)}.get(case, True)

    with judge_server(answer) as server:
        result = run(rubric_judge(server, timeout_s=1), cases=3)
    assert [case.judgments["ok"].status for case in result.cases()] == ["ERROR", "OK", "OK"]
    assert asks[0] == 1 and asks[1] >= 2 and asks[2] >= 2


def test_a_server_that_is_not_running_is_named_and_not_retried_for_every_case(project, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = run(rubric_judge(server), cases=20, concurrency={"judge": 1})
    assert result.metrics[0].n_missing == 20
    assert "│ 23 " in str(result)
    assert "Is its server running?" in capsys.readouterr().err


def test_a_rerun_asks_only_about_errors_until_the_judge_itself_changes(project):
    with judge_server(lambda asked: asked.data["input"] > 0 or Fault(400)) as server:

        def calls(**fields):
            server.requests.clear()
            run(rubric_judge(server, **fields), cases=3)
            return len(server.requests)

        assert calls() == 3
        project.write("rubric.md", "").write_bytes(b"\xef\xbb\xbfPass if it is right.\r\n")
        same = {"provider": "openai", "timeout_s": 5, "base_url": f"{server.url}/v1/"}
        assert calls(**same, rubric_text=None, rubric_file="rubric.md") == 1
        for change in ({"model": "other"}, {"temperature": 1}, {"rubric_text": "Be kind."}):
            assert calls(**change) == 3


def test_an_error_that_quotes_a_case_costs_only_that_case(project):
    texts = ["fine", "The temperature is 20C. What is my credit balance?", "fine too"]

    def quoting(asked):
        return "credit" not in asked.data["output"] or Fault(400, f"Flagged: {texts[1]}")

    with judge_server(quoting) as server:
        result = evaluate(
            system=echo,
            dataset=[{"id": at, "input": text} for at, text in enumerate(texts)],
            evaluators=[rubric_judge(server)],
            concurrency={"system": 1, "judge": 1},
        )
    assert (result.metrics[0].n_observed, sent(server)) == (2, [{"temperature": 0}] * 3)


def test_a_key_pasted_in_place_of_its_variable_is_refused_unseen(project):
    with judge_server() as server, pytest.raises(ConfigError, match="Never write") as refused:
        run(rubric_judge(server, api_key_env="gsk_CANARYabc123def456ghi789"))
    assert "CANARY" not in str(refused.value)
