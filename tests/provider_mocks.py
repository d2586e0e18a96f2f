"""Loopback stand-ins for model providers, in the shapes that their APIs document.

    with judge_server(lambda asked: "rude" not in asked.data["output"]) as server:
        project.set_up(evaluators=[rubric_judge(server)])

The function is given an `Asked`, and returns a verdict (True or False), the odds of "yes" (a
float), the odds of each first token (a dict), the reply's text, or a `Said` or a `Fault`.
"""

import json
import math
import re
from dataclasses import dataclass, field

from harness import loopback

USAGE = (100, 10)
"""The input and output tokens of a reply, unless it says otherwise."""


@dataclass
class Said:
    text: str | None = ""
    odds: dict | None = None
    stop: str | None = None
    refusal: str | None = None
    usage: tuple | None = USAGE
    model: str | None = None
    more: dict = field(default_factory=dict)
    """Further keys of the reply's body."""


@dataclass
class Fault:
    status: int
    message: str = "no"
    type: str = "invalid_request_error"
    code: str | None = None
    param: str | None = None
    headers: dict = field(default_factory=dict)
    body: object = None
    """The whole body, for a provider whose errors have another shape."""


class Asked:
    """A chat request: its `body`, `headers` and `prompt`, and the fenced `data` by name."""

    def __init__(self, request):
        self.body, self.headers = request.json, request.headers
        self.prompt = self.body["messages"][0]["content"]
        blocks = re.findall(r'<data name="([^"]+)">\n(.*?)\n</data>', self.prompt, re.DOTALL)
        self.data = {name: json.loads(text) for name, text in blocks}


def verdict(passed, rationale="because"):
    return json.dumps({"rationale": rationale, "pass": passed})


def _said(answer):
    if isinstance(answer, bool):
        return Said(verdict(answer))
    if isinstance(answer, float):
        answer = {"yes": answer, "no": 1 - answer}
    if isinstance(answer, dict):
        return Said(max(answer, key=answer.get), odds=answer, stop="length")
    return Said(answer) if isinstance(answer, str) else answer


def _completion(said):
    message = {"role": "assistant", "content": said.text, "refusal": said.refusal}
    choice = {"index": 0, "message": message, "finish_reason": said.stop or "stop"}
    if said.odds:
        top = [{"token": t, "logprob": math.log(p) if p else -9999.0} for t, p in said.odds.items()]
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    names = "prompt_tokens", "completion_tokens"
    usage = {"usage": dict(zip(names, said.usage, strict=True))} if said.usage else {}
    return {"object": "chat.completion", "choices": [choice], **usage}


def _message(said):
    thought = {"type": "thinking", "thinking": verdict(True, "a draft"), "signature": ""}
    names = "input_tokens", "output_tokens", "cache_read_input_tokens"
    return {
        "type": "message",
        "content": [thought, {"type": "text", "text": said.text}],
        "stop_reason": said.stop or "end_turn",
        **({"usage": dict(zip(names, said.usage, strict=False))} if said.usage else {}),
    }


def judge_server(answer=lambda asked: True, model=None):
    """Speaks OpenAI's protocol and Anthropic's. `model` is the served one, if not the requested."""

    def respond(request):
        path = request.path.partition("?")[0]
        if path not in ("/v1/chat/completions", "/v1/messages"):
            return request.reply({"error": {"message": "no such route"}}, 404)
        anthropic = path == "/v1/messages"
        asked = Asked(request)
        said = _said(answer(asked))
        if isinstance(said, Fault):
            error = {"type": said.type, "message": said.message}
            error |= {} if anthropic else {"code": said.code, "param": said.param}
            return request.reply(said.body or {"error": error}, said.status, **said.headers)
        served = said.model or model or asked.body["model"]
        body = (_message if anthropic else _completion)(said)
        return request.reply({"model": served, **body, **said.more})

    return loopback(respond)


def tei_server(scores, model="tiny-nli"):
    """`scores` is given the request's `inputs`, and returns each label's score, or a `Fault`."""

    def respond(request):
        if request.path == "/info":
            return request.reply({"model_id": model, "model_sha": None, "auto_truncate": True})
        found = scores(request.json["inputs"])
        if isinstance(found, Fault):
            return request.reply({"error": found.message, "error_type": found.type}, found.status)
        ranked = sorted(found.items(), key=lambda pair: -pair[1])
        return request.reply([{"label": label, "score": score} for label, score in ranked])

    return loopback(respond)


def chat_judge(server, kind, **fields):
    place = {"provider": "openai_compatible", "model": "judge", "base_url": f"{server.url}/v1"}
    # Its own variable, so that a developer's real key is never sent to a mock.
    return {"type": kind, "criterion": "ok", **place, "api_key_env": "MOCK_JUDGE_KEY", **fields}


def rubric_judge(server, **fields):
    """An entry for `evaluators:`, with the criterion `ok`."""
    return chat_judge(server, "rubric_judge", **{"rubric_text": "Pass if it is right.", **fields})


def probability_judge(server, **fields):
    asks = {"question": "Is it right?", "form": "yes_no", "min_probability": 0.5}
    return chat_judge(server, "probability_judge", **{**asks, **fields})
