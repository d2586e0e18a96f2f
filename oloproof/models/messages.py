"""Messages and tools as OpenAI's chat completions write them. Other protocols translate them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import DecodeError, json

from oloproof.errors import ConfigError
from oloproof.values.paths import lookup

Message = dict[str, Any]
"""A `role` and its `content`, which is text or a list of parts; or a tool's call or result."""
Tool = dict[str, Any]
"""A function's `name`, `description` and `parameters`."""

ROLES = ("system", "developer", "user", "assistant", "tool")
_DATA_URL = re.compile(r"data:([^;,]+);base64,")


class Media(NamedTuple):
    """A file within a message. `data` is base64, or empty if the file is only linked by `url`."""

    media_type: str
    data: str
    url: str


class RequestedCall(NamedTuple):
    id: str
    name: str
    arguments: Any


def is_conversation(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(one, dict) and one.get("role") in ROLES for one in value)
    )


def check_message(message: Message) -> None:
    """Refuse what could not be translated."""
    if message.get("role") not in ROLES:
        raise ConfigError(f"a message needs a `role`: one of {', '.join(ROLES)}.")
    content, calls = message.get("content"), message.get("tool_calls") or []
    has_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    if not (isinstance(content, str) or has_parts or (content is None and calls)):
        raise ConfigError("a message needs a `content`, which is text or a list of parts.")
    if not (isinstance(calls, list) and all(_names_function(call) for call in calls)):
        raise ConfigError("each of `tool_calls` needs an `id`, and a `function` with a `name`.")
    if message["role"] == "tool" and not isinstance(message.get("tool_call_id"), str):
        raise ConfigError("a message with the role `tool` needs a `tool_call_id`.")


def _names_function(call: Any) -> bool:
    return all(isinstance(lookup(call, path), str) for path in ("id", "function.name"))


def parts_of(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def texts_of(message: Message) -> Iterator[str]:
    return (part["text"] for part in parts_of(message) if isinstance(part.get("text"), str))


def media_of(part: dict[str, Any]) -> Media | None:
    if isinstance(sound := part.get("input_audio"), dict):
        return Media(f"audio/{sound.get('format')}", sound.get("data", ""), "")
    for url in lookup(part, "image_url.url"), lookup(part, "file.file_data"):
        if isinstance(url, str):
            inline = _DATA_URL.match(url)
            return (
                Media(inline[1], url[inline.end() :], url) if inline else Media("image/*", "", url)
            )
    return None


def requested_calls(message: Message) -> Iterator[RequestedCall]:
    for call in message.get("tool_calls") or ():
        arguments = call["function"].get("arguments") or {}
        try:
            arguments = json.decode(arguments) if isinstance(arguments, str) else arguments
        except DecodeError:
            arguments = {"arguments": arguments}
        yield RequestedCall(call["id"], call["function"]["name"], arguments)


def split_system(messages: Iterable[Message]) -> tuple[str, list[Message]]:
    """The instructions, for a protocol that takes them apart, and the turns."""
    instructions: list[str] = []
    turns = []
    for message in messages:
        if message["role"] in ("system", "developer"):
            instructions += texts_of(message)
        else:
            turns.append(message)
    return "\n\n".join(instructions), turns


def is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode takes it: each object is closed and requires all its keys."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        if not closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return False
    return all(map(is_strict, schema.values()))
