"""What particular providers and gateways do that could cost a case, a verdict or a key."""

import json
from collections import Counter
from pathlib import Path

import pytest

from oloproof import evaluate
from oloproof.errors import ConfigError
from oloproof.evaluators import RubricJudge
from oloproof.evaluators.base import Setup
from oloproof.models.settings import PROVIDERS, ModelSettings
from provider_mocks import Fault, Said, judge_server, probability_judge, rubric_judge, verdict


@pytest.fixture(autouse=True)
def _no_gateway(monkeypatch):
    for provider in PROVIDERS.values():
        for variable in provider.address_variables:
            monkeypatch.delenv(variable, raising=False)


def echo(value):
    return value


def run(judge, inputs=range(3)):
    rows = [{"id": f"c{n}", "input": value} for n, value in enumerate(inputs)]
    return evaluate(system=echo, dataset=rows, evaluators=[judge], concurrency={"judge": 1})


def judgments(result):
    return [case.judgments["ok"] for case in result.cases()]


def test_the_address_is_the_stated_one_or_the_gateway_or_the_vendors(monkeypatch):
    def address(provider, **fields):
        return ModelSettings(provider=provider, model="m", **fields).address

    assert address("openai") == "https://api.openai.com/v1"
    assert address("anthropic") == "https://api.anthropic.com/v1"
    with pytest.raises(ConfigError, match="Set `base_url`"):
        address("openai_compatible")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/openai/")
    assert address("openai") == address("openai_compatible") == "http://localhost:1/openai"
    assert address("openai", base_url="http://localhost:2") == "http://localhost:2"
    for spelling in ("http://localhost:1/claude/", "http://localhost:1/claude/v1"):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", spelling)
        assert address("anthropic") == "http://localhost:1/claude/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", "gateway:4000")
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL is not an address"):
        address("openai")


def test_a_gateway_is_part_of_the_judge_and_can_be_fixed_for_another_machine(monkeypatch):
    judge = RubricJudge(criterion="ok", provider="openai", model="m", rubric_text="Be right.")
    judge = judge.resolved(Setup(Path()))
    direct, fixed = judge.identity(), judge.with_address()
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/v1")
    assert judge.identity() != direct == fixed.identity()


def test_a_judge_with_no_address_is_refused_until_a_gateway_is_named(project, monkeypatch):
    with judge_server() as server:
        with pytest.raises(ConfigError, match="no address of its own"):
            run(rubric_judge(server, base_url=None))
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        assert run(rubric_judge(server, base_url=None)).metrics[0].n_observed == 3


def test_a_verdict_on_a_truncated_prompt_is_not_kept(project, capsys):
    def small_context(asked):
        tokens = int(len(asked.prompt.split()) * 1.3)
        return Said(verdict(True), usage=(min(tokens, 4096), 9), more=server.marks)

    texts = ["some words here " * count for count in (1, 400, 2000, 550)]
    with judge_server(small_context) as server:
        server.marks = {}
        statuses = [each.status for each in judgments(run(rubric_judge(server), texts[:3]))]
        assert statuses == ["OK", "OK", "ERROR"]
        server.marks = {"system_fingerprint": "fp_ollama"}
        assert run(rubric_judge(server), texts[3:]).metrics[0].n_missing == 1
    assert "OLLAMA_CONTEXT_LENGTH" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("too_many", "most"),
    [
        (Fault(400, "Invalid value: must be less than or equal to 5.", param="top_logprobs"), 5),
        (Fault(400, "Requested logprobs of 20, which is greater than max allowed: 3"), 3),
        (Fault(400, "top_logprobs is out of range"), 5),
    ],
)
def test_a_probability_judge_asks_for_fewer_odds_and_more_tokens(project, too_many, most):
    def reasoning_model(asked):
        if "max_tokens" in asked.body:
            return Fault(400, code="unsupported_parameter", param="max_tokens")
        if asked.body["top_logprobs"] > most:
            return too_many
        if asked.body["max_completion_tokens"] < 16:
            return Fault(400, "Could not finish: max_tokens or model output limit was reached.")
        return 0.9

    with judge_server(reasoning_model) as server:
        assert run(probability_judge(server)).metrics[0].n_observed == 3
    assert len(server.requests) == 6
    assert json.loads(server.requests[-1][-1])["top_logprobs"] == most


def test_thinking_that_is_only_in_the_total_is_counted(project):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1110}
    with judge_server(lambda asked: Said(verdict(True), more={"usage": usage})) as server:
        assert "1,010" in str(run(rubric_judge(server), [0]))


def test_an_error_inside_a_200_is_treated_as_its_own_status(project):
    asks = Counter()
    faults = [
        {"error": {"code": 429, "message": "Rate limited upstream"}},
        {"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "Lost"}}]},
        {"error": {"code": 400, "message": "Too long"}},
    ]

    def gateway(asked):
        case = asked.data["input"]
        asks[case] += 1
        return asks[case] > 1 or Fault(200, body=faults[case], headers={"Retry_After": 0})

    with judge_server(gateway) as server:
        result = run(rubric_judge(server))
    assert [each.status for each in judgments(result)] == ["OK", "OK", "ERROR"]


def test_a_wait_that_is_asked_for_in_the_body_is_honoured(project, capsys):
    fault = Fault(429, body=[{"error": {"code": 429, "details": [{"retryDelay": "3600s"}]}}])
    with judge_server(lambda asked: fault) as server:
        run(rubric_judge(server))
    assert len(server.requests) == 1
    assert "past the limit of 120 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Fault(400, "You have reached your specified API usage limits."), "billing"),
        (Fault(400, "You have reached your specified workspace API usage limits."), "billing"),
        (Fault(429, code="billing_not_active"), "billing"),
        (Fault(200, body={"error": {"code": 402, "message": "No credits"}}), "billing"),
        (Fault(400, body=[{"error": {"message": "API key not valid."}}]), "MOCK_JUDGE_KEY"),
    ],
)
def test_a_dead_key_or_account_stops_the_run_whatever_its_status(project, fault, advice):
    with judge_server(lambda asked: fault) as server, pytest.raises(ConfigError, match=advice):
        run(rubric_judge(server), range(20))
    assert len(server.requests) <= 2


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "I see.</think>{}"])
def test_a_verdict_may_mention_a_think_tag(project, wrapping):
    with judge_server(lambda asked: wrapping.format(verdict(False, "a </think> tag"))) as server:
        [judgment] = judgments(run(rubric_judge(server), [0]))
    assert (judgment.status, judgment.explanation) == ("OK", "a </think> tag")


@pytest.mark.parametrize("judge", [rubric_judge, probability_judge])
def test_no_credential_is_sent_to_a_judge_or_kept_from_its_reply(project, monkeypatch, judge):
    secret = 'CANARY/"quoted"'
    monkeypatch.setenv("APP_TOKEN", secret)
    with judge_server(lambda asked: Said(verdict(True, secret), odds={"yes": 1})) as server:
        [judgment] = judgments(run(judge(server), [f"my key is {secret}"]))
    [(*_, body)] = server.requests
    assert b"my key is ***" in body and b"CANARY" not in body
    assert judgment.status == "OK" and "CANARY" not in str(judgment.explanation)
