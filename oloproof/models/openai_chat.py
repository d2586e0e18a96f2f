"""OpenAI's chat completions, which Azure and most other servers speak too."""

from typing import Any

from oloproof.models.chat import (
    MOST_LOGPROBS,
    SHORT_ANSWER_TOKENS,
    Chat,
    Completion,
    Question,
    Stop,
    named_schema,
    text_blocks,
    text_of,
    token_count,
)
from oloproof.models.messages import Message
from oloproof.network.http import HttpError
from oloproof.values.paths import lookup

_STOPS = {
    "content_filter": Stop.filtered,
    "length": Stop.capped,
    "tool_calls": Stop.called_tool,
    "function_call": Stop.called_tool,
    "error": Stop.broken,
    "abort": Stop.broken,
}


class OpenAiChat(Chat):
    ADAPTABLE = ("temperature", "max_tokens", "response_format", "logprobs")

    def path(self) -> str:
        return "chat/completions"

    def conversation(self, messages: list[Message]) -> dict[str, Any]:
        return {"model": self.access.model, "messages": messages}

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        sent: dict[str, Any] = {}
        if "temperature" not in refused and question.steady_temperature is not None:
            sent["temperature"] = question.steady_temperature
        shortest = SHORT_ANSWER_TOKENS if "one_token" in refused else 1
        if cap := shortest if question.logprobs else question.max_tokens:
            sent["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = cap
        if question.logprobs:
            count = self.limits.top_logprobs if "top_logprobs" in refused else MOST_LOGPROBS
            sent |= {"logprobs": True, "top_logprobs": count}
            if "logprobs" in refused:
                sent["reasoning_effort"] = "none"
        if question.schema and "response_format" not in refused:
            sent["response_format"] = {"type": "json_schema", "json_schema": named_schema(question)}
        if question.tools:
            sent["tools"] = [{"type": "function", "function": tool} for tool in question.tools]
        return sent

    def read(self, body: Any) -> Completion:
        choice, usage = lookup(body, "choices.0"), lookup(body, "usage")
        if not isinstance(choice, dict):
            said = text_of(lookup(body, "error.message")) or "it has no `choices`"
            raise HttpError(f"the reply is not a chat completion: {said[:300]}")
        read, written, total = (
            token_count(usage, f"{n}_tokens") for n in ("prompt", "completion", "total")
        )
        if read is not None and total is not None and total > read:
            written = max(written or 0, total - read)  # Gemini counts thinking only in the total
        reason, content = str(choice.get("finish_reason")), lookup(choice, "message.content")
        refusal = text_of(lookup(choice, "message.refusal"))
        return Completion(
            text=refusal or text_of(content) or text_blocks(content),
            stop=Stop.refused if refusal else _STOPS.get(reason, Stop.finished),
            stop_name=reason,
            first_token=lookup(choice, "logprobs.content.0.top_logprobs"),
            served_model=text_of(body.get("model")),
            input_tokens=read,
            output_tokens=written,
        )


class AzureChat(OpenAiChat):
    def headers(self, key: str) -> dict[str, str]:
        return super().headers(key) if self.access.key.is_token or not key else {"api-key": key}
