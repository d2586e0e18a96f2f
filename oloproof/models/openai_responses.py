"""OpenAI's Responses."""

from collections.abc import Iterator
from typing import Any

from msgspec import json

from oloproof.models.chat import (
    Chat,
    Completion,
    Question,
    Stop,
    named_schema,
    text_blocks,
    text_of,
    token_count,
)
from oloproof.models.messages import Message, media_of, parts_of, requested_calls, texts_of
from oloproof.network.http import HttpError
from oloproof.values.paths import lookup

_STOPS = {
    "completed": Stop.finished,
    "max_output_tokens": Stop.capped,
    "content_filter": Stop.filtered,
}


def _part(part: dict[str, Any]) -> dict[str, Any]:
    match part.get("type"):
        case "text":
            return {"type": "input_text", "text": part.get("text")}
        case "image_url" if media := media_of(part):
            return {"type": "input_image", "image_url": media.url}
        case "file" if isinstance(part.get("file"), dict):
            return {"type": "input_file", **part["file"]}
    return part


def _items(message: Message) -> Iterator[dict[str, Any]]:
    role, text = message["role"], "".join(texts_of(message))
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
    elif role != "assistant" and isinstance(message["content"], list):
        yield {"role": role, "content": list(map(_part, parts_of(message)))}
    elif text or not message.get("tool_calls"):
        yield {"role": role, "content": text}
    for call in requested_calls(message):
        arguments = json.encode(call.arguments).decode()
        yield {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments,
        }


class ResponsesChat(Chat):
    def path(self) -> str:
        return "responses"

    def conversation(self, messages: list[Message]) -> dict[str, Any]:
        """Unless told not to, the provider stores every request."""
        items = [item for message in messages for item in _items(message)]
        return {"model": self.access.model, "input": items, "store": False}

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        sent: dict[str, Any] = {}
        if "temperature" not in refused and question.steady_temperature is not None:
            sent["temperature"] = question.steady_temperature
        if question.max_tokens:
            sent["max_output_tokens"] = question.max_tokens
        if question.schema:
            sent["text"] = {"format": {"type": "json_schema", **named_schema(question)}}
        if question.tools:
            sent["tools"] = [{"type": "function", "strict": False, **t} for t in question.tools]
        return sent

    def read(self, body: Any) -> Completion:
        output, usage = lookup(body, "output"), lookup(body, "usage")
        if not isinstance(output, list):
            raise HttpError("the reply is not a response: it has no `output`")
        contents = [lookup(item, "content") for item in output if lookup(item, "type") == "message"]
        refusal = "".join(text_blocks(content, "refusal", "refusal") for content in contents)
        status = text_of(body.get("status")) or "completed"
        reason = text_of(lookup(body, "incomplete_details.reason")) or status
        return Completion(
            text=refusal or "".join(text_blocks(content, "output_text") for content in contents),
            stop=Stop.refused if refusal else _STOPS.get(reason, Stop.broken),
            stop_name=reason,
            served_model=text_of(body.get("model")),
            input_tokens=token_count(usage, "input_tokens"),
            output_tokens=token_count(usage, "output_tokens"),
        )
