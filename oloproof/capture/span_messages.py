"""The chat messages in a span's attributes, in either convention."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from oloproof.capture.protocols.base import Json, ToolCall, ToolResult, objects
from oloproof.values.json import NotJson, from_json

_ITEM = re.compile(r"(\d{1,9})\.(.+)")
HIDDEN = "__REDACTED__"
"""What OpenInference writes where it is told to hide content."""


class Message(Struct, frozen=True):
    role: str
    content: str | list[Json]
    """Its text or, if it has an image or the like, its parts as the span gives them."""
    tool_calls: list[ToolCall] = []
    tool_results: list[ToolResult] = []


def decoded(value: Any) -> Any:
    """An attribute holds an object or a list as JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(NotJson):
            return from_json(value.encode(errors="replace"))
    return value


def flattened(attributes: Mapping[str, Any], prefix: str, item: str) -> list[Json]:
    """OpenInference writes a list of objects as attributes named `PREFIX.N.ITEM.FIELD`."""
    items: dict[int, Json] = {}
    for name, value in attributes.items():
        if name.startswith(prefix) and (match := _ITEM.fullmatch(name, len(prefix) + 1)):
            items.setdefault(int(match[1]), {})[match[2].removeprefix(f"{item}.")] = value
    return [items[index] for index in sorted(items)]


def messages_of(attributes: Mapping[str, Any], side: Literal["input", "output"]) -> list[Message]:
    listed = attributes.get(f"gen_ai.{side}.messages")
    if listed is None and side == "input":
        listed = attributes.get("pydantic_ai.all_messages")  # a failed call records no other
    if listed is not None:
        return list(map(_genai_message, objects(decoded(listed))))
    return list(map(_flat_message, flattened(attributes, f"llm.{side}_messages", "message")))


def _genai_message(message: Json) -> Message:
    calls, results, said = [], [], []
    for part in objects(message.get("parts")):
        match part.get("type"):
            case "tool_call":
                calls.append(_call(part.get("name"), part.get("arguments"), part.get("id")))
            case "tool_call_response":
                result = part.get("response", part.get("result"))
                results.append(ToolResult(result, _text(part.get("id")), _text(part.get("name"))))
            case "text" | "blob" | "uri" | "file":
                said.append(part)
    content = _content(said, "content") or _text(message.get("content")) or ""
    return Message(str(message.get("role")), content, calls, results)


def _flat_message(fields: Json) -> Message:
    role, text = str(fields.get("role")), _text(fields.get("content"))
    if role == "tool":
        result = ToolResult(text, _text(fields.get("tool_call_id")), _text(fields.get("name")))
        return Message(role, "", tool_results=[result])
    calls = [
        _call(call.get("function.name"), call.get("function.arguments"), call.get("id"))
        for call in flattened(fields, "tool_calls", "tool_call")
    ]
    parts = flattened(fields, "contents", "message_content")
    said = [part for part in parts if part.get("type") in ("text", "image", "audio")]
    return Message(role, text or _content(said, "text"), calls)


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value != HIDDEN else None


def _call(name: Any, arguments: Any, call_id: Any) -> ToolCall:
    return ToolCall(str(name), {} if arguments == "" else decoded(arguments), _text(call_id))


def _content(parts: list[Json], field: str) -> str | list[Json]:
    if any(part["type"] != "text" for part in parts):
        return parts
    return "".join(_text(part.get(field)) or "" for part in parts)
