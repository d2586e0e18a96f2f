"""One question and one answer, over OpenAI's chat completions or Anthropic's messages."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from oloproof.calls import Steps
from oloproof.errors import OloproofError
from oloproof.models.endpoint import Endpoint, ModelAccess, Tally
from oloproof.models.truncation import was_truncated
from oloproof.network.http import HttpError, Reply
from oloproof.outages import NO_CREDIT
from oloproof.values.paths import lookup

ANTHROPIC_MAX_TOKENS = 8192
"""That API needs a cap, and thinking counts against it."""

_MOST_LOGPROBS, _FEWER_LOGPROBS = 20, 5
_SHORT_ANSWER_TOKENS = 16
"""The lowest cap that OpenAI's reasoning models accept."""

_STATUS_OF_ERROR = {"rate_limit": 429, "overloaded": 529, "insufficient_quota": 402}
_UPPER_BOUND = re.compile(r"(?:or equal to|at most|max allowed:|between 0 and|<=) ?(\d{1,2})\b")
_CAP = re.compile(r"max_(completion_|output_)?tokens")
_NO_MODEL = re.compile(
    r"model_not_found|invalid.model|unknown.model|not a valid model"
    r"|model \S+ (was |is )?(not found|does not exist)",
    re.IGNORECASE,
)


class Refused(OloproofError):
    """The model, or a filter in front of it, declined to answer."""


class CutOff(OloproofError):
    """The model did not finish its answer."""


class PromptTruncated(OloproofError):
    """The server dropped part of the prompt before the model read it."""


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

    def with_true_status(self, reply: Reply) -> Reply:
        """Gateways such as OpenRouter send status 200 at once, and then the provider's error."""
        if reply.status != 200 or b'"error"' not in reply.body:
            return reply
        body = reply.json()
        error = lookup(body, "choices.0.error")
        if not isinstance(error, dict):
            error = lookup(body, "0.error" if isinstance(body, list) else "error")
        if not (error and isinstance(error, dict)):
            return reply
        code = str(error.get("code"))
        if re.fullmatch(r"[45]\d\d", code):
            return structs.replace(reply, status=int(code))
        kind = f"{code} {error.get('type')}"
        statuses = (status for name, status in _STATUS_OF_ERROR.items() if name in kind)
        return structs.replace(reply, status=next(statuses, 500))

    def setup_fault(self, reply: Reply) -> str | None:
        text = reply.text
        if reply.status == 402 or (reply.status in (400, 403, 429) and NO_CREDIT.search(text)):
            return (
                "is on an account with no credit left, or past its usage limit. See to its billing"
            )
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
            if reply.status not in (400, 403, 422):
                break
            name = self._refused_parameter(reply, sent, refused, question)
            if name is None:
                break
            limits.refused |= {name}
            limits.warn(f"The {self.role} {self.name} refuses {_ADAPTATIONS[name]}.")
        reply.check()
        text, first_token = self.read(reply.json(), question, tally)
        adapted = refused and sent != self.parameters(question, frozenset())
        return Completion(text, first_token, sent if adapted else None)

    def _refused_parameter(
        self, reply: Reply, sent: dict[str, Any], refused: frozenset[str], question: Question
    ) -> str | None:
        """The adaptation that this error calls for, of those that the request had not yet made."""
        try:
            param = _named(lookup(reply.json(), "error.param"))
        except HttpError:
            return None
        blamed = param or reply.text
        if question.logprobs and "logprobs" in blamed and "top_logprobs" not in refused:
            bound = _UPPER_BOUND.search(reply.text)
            if bound or "top_logprobs" in blamed:
                self.limits.top_logprobs = int(bound[1]) if bound else _FEWER_LOGPROBS
                return "top_logprobs"
        for name in self.ADAPTABLE:
            # An error may quote the case, and the case may speak of the temperature.
            quoted = not param and name in question.prompt and self.limits.has_answered
            # A cap may also be refused for its size, which another name would not mend.
            renamed = b"max_completion_tokens" in reply.body or b"unsupported_p" in reply.body
            mends = name not in refused and (name != "max_tokens" or renamed)
            if name in sent and name in blamed and mends and not quoted:
                return name
        if question.logprobs and _CAP.search(blamed) and "one_token" not in refused:
            return "one_token"
        return None

    def check_whole_prompt(self, question: Question, read_tokens: int | None, body: Any) -> None:
        is_ollama = body.get("system_fingerprint") == "fp_ollama"
        if read_tokens and was_truncated(question.prompt, read_tokens, is_ollama=is_ollama):
            fault = (
                f"The {self.role} {self.name} cut a prompt to {read_tokens:,} tokens, so its "
                "answer is not used. Give the server a longer context (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH and restart it), and run again."
            )
            self.limits.warn(fault)
            raise PromptTruncated(fault)

    def capped(self, max_tokens: int | None) -> CutOff:
        cap = f"max_tokens ({max_tokens})" if max_tokens else "the server's own cap on tokens"
        return CutOff(
            f"the {self.role}'s reply was cut off at {cap}, which a model's thinking counts "
            "against. Set a higher `max_tokens`."
        )


_ADAPTATIONS = {
    "temperature": "`temperature`, so it is left out and the model's own applies",
    "max_tokens": "`max_tokens`, so `max_completion_tokens` is sent instead",
    "response_format": "`response_format`, so it is left out",
    "logprobs": "`logprobs`, so it is asked again with reasoning turned off",
    "top_logprobs": "`top_logprobs: 20`, so it is asked for fewer",
    "one_token": f"a cap of one token, so it is allowed {_SHORT_ANSWER_TOKENS}",
}


class OpenAiChat(Chat):
    PATH = "chat/completions"
    ADAPTABLE = ("temperature", "max_tokens", "response_format", "logprobs")

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        sent: dict[str, Any] = {}
        if "temperature" not in refused:
            sent["temperature"] = question.temperature or 0
        shortest = _SHORT_ANSWER_TOKENS if "one_token" in refused else 1
        if cap := shortest if question.logprobs else question.max_tokens:
            sent["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = cap
        if question.logprobs:
            count = self.limits.top_logprobs if "top_logprobs" in refused else _MOST_LOGPROBS
            sent |= {"logprobs": True, "top_logprobs": count}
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
        read, written, total = (
            _tokens(usage, f"{n}_tokens") for n in ("prompt", "completion", "total")
        )
        if read is not None and total is not None and total > read:
            written = max(written or 0, total - read)  # Gemini counts thinking only in the total
        tally.answered(_named(body.get("model")) or self.access.model, read, written)
        self.check_whole_prompt(question, read, body)
        stop = choice.get("finish_reason")
        if refusal := _named(lookup(choice, "message.refusal")):
            raise Refused(f"the {self.role}'s reply is a refusal: {refusal[:300]}")
        if stop == "content_filter":
            raise Refused(f"the {self.role}'s reply is a refusal by the provider's content filter")
        if stop == "length" and not question.logprobs:
            raise self.capped(question.max_tokens)
        if stop in ("tool_calls", "function_call", "error", "abort"):
            raise CutOff(f"the {self.role} stopped without finishing its reply ({stop})")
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
        read = None if fresh is None else fresh + sum(cached)
        served = _named(body.get("model")) or self.access.model
        tally.answered(served, read, _tokens(usage, "output_tokens"))
        self.check_whole_prompt(question, read, body)
        stop = body.get("stop_reason")
        if stop == "refusal":
            raise Refused(f"the {self.role}'s reply is a refusal")
        if stop == "max_tokens":
            raise self.capped(question.max_tokens or ANTHROPIC_MAX_TOKENS)
        if stop not in (None, "end_turn", "stop_sequence"):
            raise CutOff(f"the {self.role} stopped without finishing its reply ({str(stop)[:60]})")
        return _text_blocks(content), None


def _text_blocks(blocks: list[Any]) -> str:
    return "".join(_named(lookup(b, "text")) or "" for b in blocks if lookup(b, "type") == "text")
