"""Judges on each protocol, with `headers` and `parameters`."""

import json

import pytest

from harness import loopback
from provider_mocks import judge_server, rubric_judge, verdict


def response(text, reason=None):
    thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": verdict(False)}]}
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}
    return {"status": "completed", "output": [thought, message], **ending}


def generated(text, reason="STOP"):
    parts = [{"text": verdict(False), "thought": True}, {"text": text}]
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}


@pytest.mark.parametrize(
    ("provider", "reply", "estimate"),
    [
        ("openai_responses", response(verdict(True)), 1),
        ("openai_responses", response(verdict(True), "max_output_tokens"), None),
        ("gemini", generated(verdict(True)), 1),
        ("gemini", generated(verdict(True), "MAX_TOKENS"), None),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, None),
    ],
)
def test_only_a_finished_reply_gives_a_verdict(project, provider, reply, estimate):
    with loopback(lambda request: request.reply(reply)) as server:
        judge = rubric_judge(server, provider=provider)
        rows = [{"id": "a", "input": 1, "output": 1}]
        project.set_up(rows=rows, rules=[], system={"recorded": True}, evaluators=[judge])
        project.call("run")
    assert project.metric()["estimate"] == estimate


def test_a_verdict_is_reused_across_keys_but_not_across_headers_or_parameters(project):
    def asks_again(effort="low", **variables):
        headers = {"X-Route": "${ROUTE}", "Authorization": "Bearer ${GATEWAY_TOKEN}"}
        parameters = {"reasoning_effort": effort, "temperature": None}
        judge = rubric_judge(server, api_key_env=None, headers=headers, parameters=parameters)
        rows, before = [{"id": "a", "input": 1, "output": 1}], len(server.requests)
        project.set_up(rows=rows, rules=[], system={"recorded": True}, evaluators=[judge])
        project.env |= variables
        project.call("run", expect=0)
        return len(server.requests) > before

    with judge_server() as server:
        assert asks_again(ROUTE="a", GATEWAY_TOKEN="first-0123456789", OPENAI_API_KEY="")
        assert not asks_again(GATEWAY_TOKEN="second-0123456789")
        assert asks_again(ROUTE="b")
        assert asks_again("high")
    _, _, headers, body = server.requests[-1]
    assert (headers["x-route"], headers["authorization"]) == ("b", "Bearer second-0123456789")
    assert json.loads(body).keys() == {"model", "messages", "reasoning_effort"}
    assert b"0123456789" not in project.store_bytes()
