"""One question and one answer, whatever the protocol. Each protocol has a module beside this."""

import re
from enum import Enum, auto
from itertools import chain
from typing import Any

from msgspec import Struct, structs

from oloproof.calls.outages import NO_CREDIT
from oloproof.calls.steps import Steps
from oloproof.errors import OloproofError
from oloproof.models.endpoint import Endpoint, ModelAccess, Tally
from oloproof.models.messages import Message, Tool, is_strict, texts_of
from oloproof.models.truncation import was_truncated
from oloproof.network.http import HttpError, Reply
from oloproof.values.paths import lookup

MOST_LOGPROBS, _FEWER_LOGPROBS = 20, 5
SHORT_ANSWER_TOKENS = 16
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
    prompt: str = ""
    messages: list[Message] = []
    """A conversation, in place of `prompt`."""
    temperature: float | None = None
    max_tokens: int | None = None
    schema: dict[str, Any] | None = None
    """The shape to hold the answer to, where the server can."""
    tools: list[Tool] = []
    logprobs: bool = False
    """Ask for the odds of the first token, and for no more of the answer."""
    verbatim: bool = False
    """The request is what is being tested. So no default is added to it, nothing that the server
    refuses is dropped, and a refusal or a cut-off answer is returned like any other."""

    @property
    def conversation(self) -> list[Message]:
        return self.messages or [{"role": "user", "content": self.prompt}]

    @property
    def text(self) -> str:
        return self.prompt or "\n".join(chain.from_iterable(map(texts_of, self.messages)))

    @property
    def steady_temperature(self) -> float | None:
        """For the protocols whose models take 0, which makes a judge's verdicts repeat."""
        return self.temperature if self.verbatim else self.temperature or 0


class Stop(Enum):
    finished = auto()
    refused = auto()
    filtered = auto()
    capped = auto()
    called_tool = auto()
    broken = auto()


class Completion(Struct, frozen=True, kw_only=True):
    text: str
    stop: Stop = Stop.finished
    stop_name: str = ""
    """The provider's word for why it stopped."""
    first_token: Any = None
    """The `top_logprobs` of the first token, as they came."""
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    body: Any = None
    """The whole reply."""
    sent: dict[str, Any] | None = None
    """The request's parameters, if the server made us change them."""


def _overlaid(fields: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Objects are merged at every depth, and a null removes its field."""
    merged = dict(fields)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = _overlaid(merged[name], value)
        else:
            merged[name] = value
    return merged


def token_count(usage: Any, name: str) -> int | None:
    count = lookup(usage, name)
    return count if type(count) is int and 0 <= count < 2**40 else None


def text_of(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


class Chat(Endpoint):
    ADAPTABLE: tuple[str, ...] = ("temperature",)
    DEFAULT_MAX_TOKENS: int | None = None

    def __init__(self, access: ModelAccess) -> None:
        super().__init__(access)
        self.chat_url = self.url(self.path())

    def path(self) -> str:
        raise NotImplementedError

    def conversation(self, messages: list[Message]) -> dict[str, Any]:
        """The fields of a request that name the model and hold the messages."""
        raise NotImplementedError

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        raise NotImplementedError

    def read(self, body: Any) -> Completion:
        """Raises an `HttpError` for a reply of another protocol."""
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
        conversation = self.conversation(question.conversation)

        def body() -> dict[str, Any]:
            nonlocal sent, refused
            refused = limits.refused
            sent = self.parameters(question, refused)
            return _overlaid(conversation | sent, self.access.parameters)

        while True:
            reply = yield from self.exchange(self.chat_url, body, tally)
            if reply.status not in (400, 403, 422):
                break
            name = self._refused_parameter(reply, sent, refused, question)
            if name is None:
                break
            limits.refused |= {name}
            limits.warn(f"The {self.role} {self.name} refuses {_ADAPTATIONS[name]}.")
        reply.check()
        answer = self.read(whole := reply.json())
        served = answer.served_model or self.access.model
        tally.answered(served, answer.input_tokens, answer.output_tokens)
        self._check_whole_prompt(question, answer.input_tokens, whole)
        self._check_finished(question, answer)
        adapted = refused and sent != self.parameters(question, frozenset())
        return structs.replace(answer, body=whole, sent=sent if adapted else None)

    def _check_finished(self, question: Question, answer: Completion) -> None:
        whose, stop = f"the {self.role}'s reply", answer.stop
        if stop is Stop.broken or (stop is Stop.called_tool and not question.verbatim):
            raise CutOff(
                f"the {self.role} stopped without finishing its reply ({answer.stop_name[:60]})"
            )
        if question.verbatim:
            return
        if stop is Stop.refused:
            raise Refused(f"{whose} is a refusal: {answer.text[:300]}".removesuffix(": "))
        if stop is Stop.filtered:
            raise Refused(f"{whose} is a refusal by the provider's content filter")
        if stop is Stop.capped and not question.logprobs:
            most = question.max_tokens or self.DEFAULT_MAX_TOKENS
            cap = f"max_tokens ({most})" if most else "the server's own cap on tokens"
            raise CutOff(
                f"{whose} was cut off at {cap}, which a model's thinking counts against. Set a "
                "higher `max_tokens`."
            )

    def _refused_parameter(
        self, reply: Reply, sent: dict[str, Any], refused: frozenset[str], question: Question
    ) -> str | None:
        """The adaptation that this error calls for, of those that the request had not yet made."""
        try:
            param = text_of(lookup(reply.json(), "error.param"))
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
            quoted = not param and name in question.text and self.limits.has_answered
            # A cap may also be refused for its size, which another name would not mend.
            renamed = b"max_completion_tokens" in reply.body or b"unsupported_p" in reply.body
            mends = name not in refused and (name != "max_tokens" or renamed)
            ours = name not in self.access.parameters and (
                name == "max_tokens" or not question.verbatim
            )
            if name in sent and name in blamed and mends and ours and not quoted:
                return name
        if question.logprobs and _CAP.search(blamed) and "one_token" not in refused:
            return "one_token"
        return None

    def _check_whole_prompt(self, question: Question, read_tokens: int | None, body: Any) -> None:
        is_ollama = body.get("system_fingerprint") == "fp_ollama"
        if read_tokens and was_truncated(question.text, read_tokens, is_ollama=is_ollama):
            fault = (
                f"The {self.role} {self.name} cut a prompt to {read_tokens:,} tokens, so its "
                "answer is not used. Give the server a longer context (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH and restart it), and run again."
            )
            self.limits.warn(fault)
            raise PromptTruncated(fault)


_ADAPTATIONS = {
    "temperature": "`temperature`, so it is left out and the model's own applies",
    "max_tokens": "`max_tokens`, so `max_completion_tokens` is sent instead",
    "response_format": "`response_format`, so it is left out",
    "logprobs": "`logprobs`, so it is asked again with reasoning turned off",
    "top_logprobs": "`top_logprobs: 20`, so it is asked for fewer",
    "one_token": f"a cap of one token, so it is allowed {SHORT_ANSWER_TOKENS}",
}


def text_blocks(blocks: Any, kind: str = "text", field: str = "text") -> str:
    """The text of the blocks of one type."""
    chosen = [b for b in blocks if lookup(b, "type") == kind] if isinstance(blocks, list) else []
    return "".join(text_of(lookup(block, field)) or "" for block in chosen)


def named_schema(question: Question) -> dict[str, Any]:
    """As both of OpenAI's protocols take it."""
    name = "answer" if question.verbatim else "verdict"
    return {"name": name, "strict": is_strict(question.schema), "schema": question.schema}
