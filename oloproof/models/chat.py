"""One question and one answer, over OpenAI's chat completions or Anthropic's messages."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from oloproof.calls import Steps
from oloproof.errors import OloproofError
from oloproof.models.endpoint import Endpoint, ModelAccess, Tally
from oloproof.network.http import HttpError, Reply
from oloproof.values.paths import lookup

ANTHROPIC_MAX_TOKENS = 8192
"""That API needs a cap, and thinking counts against it."""

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance( is too low|_exhausted)|"
    r"spend_limit_exceeded|usage_limit_exceeded|billing_error"
)
_NO_MODEL = re.compile(
    r"model_not_found|invalid.model|unknown.model|not a valid model"
    r"|model \S+ (was |is )?(not found|does not exist)",
    re.IGNORECASE,
)


class Refused(OloproofError):
    """The model, or a filter in front of it, declined to answer."""


class CutOff(OloproofError):
    """The model did not finish its answer."""


class Question(Struct, frozen=True, kw_only=True):
    prompt: str
    temperature: float | None = None
    max_tokens: int | None = None
    schema: dict[str, Any] | None = None
    """The shape to hold the answer to, where the server can."""
    logprobs: bool = False
    """Ask for the odds of the first token, and for no more of the answer."""


class Completion(Struct, frozen=True):
    text: str
    first_token: Any
    """The `top_logprobs` of the first token, as they came."""
    sent: dict[str, Any] | None
    """The request's parameters, if the server made us change them."""


def _error_text(reply: Reply) -> str:
    return reply.body[:4096].decode(errors="replace")


def _tokens(usage: Any, name: str) -> int | None:
    count = lookup(usage, name)
    return count if type(count) is int and 0 <= count < 2**40 else None


def _named(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


class Chat(Endpoint):
    PATH: str
    ADAPTABLE: tuple[str, ...]

    def __init__(self, access: ModelAccess) -> None:
        super().__init__(access)
        self._url = self.url(self.PATH)

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        raise NotImplementedError

    def read(self, body: Any, question: Question, tally: Tally) -> tuple[str, Any]:
        """The text and the first token's odds. The tokens are tallied before anything may fail."""
        raise NotImplementedError

    def setup_fault(self, reply: Reply) -> str | None:
        text = _error_text(reply)
        if reply.status == 402 or (reply.status in (400, 403, 429) and _NO_CREDIT.search(text)):
            return "is on an account with no credit left. See to its billing"
        doubted = reply.status in (400, 403) and not self.limits.has_answered
        if reply.status == 404 or (doubted and _NO_MODEL.search(text)):
            return "was not found. Check its `model` and `base_url`"
        if reply.status == 403 and "logprobs" in text:
            return None  # the key is good, and the parameter is what it forbids
        return super().setup_fault(reply)

    def ask(self, question: Question, tally: Tally) -> Steps[Completion]:
        """A parameter that the server refuses is changed for the rest of the run."""
        limits, refused = self.limits, frozenset[str]()
        sent: dict[str, Any] = {}

        def body() -> dict[str, Any]:
            nonlocal sent, refused
            refused = limits.refused
            sent = self.parameters(question, refused)
            message = {"role": "user", "content": question.prompt}
            return {"model": self.access.model, "messages": [message], **sent}

        while True:
            reply = yield from self.exchange(self._url, body, tally)
            name = self._refused_parameter(reply, sent, question.prompt)
            if name is None or name in refused:
                break
            limits.refused |= {name}
            limits.warn(f"The judge {self.name} refuses `{name}`, so {_INSTEAD[name]}.")
        reply.check()
        text, first_token = self.read(reply.json(), question, tally)
        adapted = refused and sent != self.parameters(question, frozenset())
        return Completion(text, first_token, sent if adapted else None)

    def _refused_parameter(self, reply: Reply, sent: dict[str, Any], prompt: str) -> str | None:
        if reply.status not in (400, 403, 422):
            return None
        try:
            error = lookup(reply.json(), "error")
        except HttpError:
            return None
        param = _named(lookup(error, "param"))
        for name in self.ADAPTABLE:
            # An error may quote the case, and the case may speak of the temperature.
            quoted = not param and name in prompt and self.limits.has_answered
            if name in sent and name in (param or _error_text(reply)) and not quoted:
                # A cap may also be refused for its size, which another name would not mend.
                renamed = b"max_completion_tokens" in reply.body or b"unsupported_p" in reply.body
                return name if name != "max_tokens" or renamed else None
        return None


_INSTEAD = {
    "temperature": "it is left out and the model's own applies",
    "max_tokens": "`max_completion_tokens` is sent instead",
    "response_format": "it is left out",
    "logprobs": "it is asked again with reasoning turned off",
}


class OpenAiChat(Chat):
    PATH = "chat/completions"
    ADAPTABLE = tuple(_INSTEAD)

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        sent: dict[str, Any] = {}
        if "temperature" not in refused:
            sent["temperature"] = question.temperature or 0
        if cap := 1 if question.logprobs else question.max_tokens:
            sent["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = cap
        if question.logprobs:
            sent |= {"logprobs": True, "top_logprobs": 20}
            if "logprobs" in refused:
                sent["reasoning_effort"] = "none"
        if question.schema and "response_format" not in refused:
            shape = {"name": "verdict", "strict": True, "schema": question.schema}
            sent["response_format"] = {"type": "json_schema", "json_schema": shape}
        return sent

    def read(self, body: Any, question: Question, tally: Tally) -> tuple[str, Any]:
        choice, usage = lookup(body, "choices.0"), lookup(body, "usage")
        if not isinstance(choice, dict):
            said = _named(lookup(body, "error.message")) or "it has no `choices`"
            raise HttpError(f"the reply is not a chat completion: {said[:300]}")
        tally.answered(
            _named(body.get("model")) or self.access.model,
            _tokens(usage, "prompt_tokens"),
            _tokens(usage, "completion_tokens"),
        )
        stop = choice.get("finish_reason")
        if refusal := _named(lookup(choice, "message.refusal")):
            raise Refused(f"the judge's reply is a refusal: {refusal[:300]}")
        if stop == "content_filter":
            raise Refused("the judge's reply is a refusal by the provider's content filter")
        if stop == "length" and not question.logprobs:
            raise _capped(question.max_tokens)
        if stop in ("tool_calls", "function_call", "error", "abort"):
            raise CutOff(f"the judge stopped without finishing its reply ({stop})")
        content = lookup(choice, "message.content")
        text = _text_blocks(content) if isinstance(content, list) else _named(content) or ""
        return text, lookup(choice, "logprobs.content.0.top_logprobs")


class AnthropicChat(Chat):
    PATH = "messages"
    ADAPTABLE = ("temperature",)

    def headers(self) -> Mapping[str, str]:
        return {"x-api-key": self.access.key or "", "anthropic-version": "2023-06-01"}

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        sent: dict[str, Any] = {"max_tokens": question.max_tokens or ANTHROPIC_MAX_TOKENS}
        if question.temperature is not None and "temperature" not in refused:
            sent["temperature"] = question.temperature
        return sent

    def read(self, body: Any, question: Question, tally: Tally) -> tuple[str, Any]:
        content, usage = lookup(body, "content"), lookup(body, "usage")
        if not isinstance(content, list):
            raise HttpError("the reply is not a message: it has no `content`")
        fresh = _tokens(usage, "input_tokens")
        cached = (_tokens(usage, f"cache_{how}_input_tokens") or 0 for how in ("creation", "read"))
        tally.answered(
            _named(body.get("model")) or self.access.model,
            None if fresh is None else fresh + sum(cached),
            _tokens(usage, "output_tokens"),
        )
        stop = body.get("stop_reason")
        if stop == "refusal":
            raise Refused("the judge's reply is a refusal")
        if stop == "max_tokens":
            raise _capped(question.max_tokens or ANTHROPIC_MAX_TOKENS)
        if stop not in (None, "end_turn", "stop_sequence"):
            raise CutOff(f"the judge stopped without finishing its reply ({str(stop)[:60]})")
        return _text_blocks(content), None


def _text_blocks(blocks: list[Any]) -> str:
    return "".join(_named(lookup(b, "text")) or "" for b in blocks if lookup(b, "type") == "text")


def _capped(max_tokens: int | None) -> CutOff:
    cap = f"max_tokens ({max_tokens})" if max_tokens else "the server's own cap on tokens"
    return CutOff(
        f"the judge's reply was cut off at {cap}, which a model's thinking counts against. "
        "Set a higher `max_tokens`."
    )
