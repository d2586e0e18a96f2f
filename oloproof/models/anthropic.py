"""Anthropic's Messages."""

from typing import Any

from oloproof.models.chat import Chat, Completion, Question, Stop, text_blocks, text_of, token_count
from oloproof.models.messages import (
    Message,
    Tool,
    media_of,
    parts_of,
    requested_calls,
    split_system,
    texts_of,
)
from oloproof.network.http import HttpError
from oloproof.values.paths import lookup

_STOPS = {
    "end_turn": Stop.finished,
    "stop_sequence": Stop.finished,
    "refusal": Stop.refused,
    "max_tokens": Stop.capped,
    "tool_use": Stop.called_tool,
}


def _block(part: dict[str, Any]) -> dict[str, Any]:
    if not (media := media_of(part)):
        return part
    inline = {"type": "base64", "media_type": media.media_type, "data": media.data}
    return {
        "type": "image" if media.media_type.startswith("image/") else "document",
        "source": inline if media.data else {"type": "url", "url": media.url},
    }


def _turn(message: Message) -> Message:
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": "".join(texts_of(message))}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in requested_calls(message)
    ]
    if isinstance(message.get("content"), str) and not calls:
        return {"role": message["role"], "content": message["content"]}
    return {"role": message["role"], "content": [*map(_block, parts_of(message)), *calls]}


def _tool(tool: Tool) -> dict[str, Any]:
    fields = {name: value for name, value in tool.items() if name != "parameters"}
    return fields | {"input_schema": tool.get("parameters", {"type": "object"})}


class AnthropicChat(Chat):
    DEFAULT_MAX_TOKENS = 8192
    """This API needs a cap, and thinking counts against it."""

    def path(self) -> str:
        return "messages"

    def headers(self, key: str) -> dict[str, str]:
        """A gateway may look for a token in either header."""
        bearer = super().headers(key) if self.access.key.is_token else {}
        return {"anthropic-version": "2023-06-01", **bearer} | ({"x-api-key": key} if key else {})

    def conversation(self, messages: list[Message]) -> dict[str, Any]:
        system, turns = split_system(messages)
        fields = {"model": self.access.model, "messages": list(map(_turn, turns))}
        return fields | ({"system": system} if system else {})

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        """A judge's schema is only an aid, and not every model takes one, so it is left out."""
        sent: dict[str, Any] = {"max_tokens": question.max_tokens or self.DEFAULT_MAX_TOKENS}
        if question.temperature is not None and "temperature" not in refused:
            sent["temperature"] = question.temperature
        if question.schema and question.verbatim:
            sent["output_config"] = {"format": {"type": "json_schema", "schema": question.schema}}
        if question.tools:
            sent["tools"] = list(map(_tool, question.tools))
        return sent

    def read(self, body: Any) -> Completion:
        content, usage = lookup(body, "content"), lookup(body, "usage")
        if not isinstance(content, list):
            raise HttpError("the reply is not a message: it has no `content`")
        fresh = token_count(usage, "input_tokens")
        cached = (
            token_count(usage, f"cache_{how}_input_tokens") or 0 for how in ("creation", "read")
        )
        reason = str(body.get("stop_reason") or "end_turn")
        return Completion(
            text=text_blocks(content),
            stop=_STOPS.get(reason, Stop.broken),
            stop_name=reason,
            served_model=text_of(body.get("model")),
            input_tokens=None if fresh is None else fresh + sum(cached),
            output_tokens=token_count(usage, "output_tokens"),
        )
