"""What we need to know of each model protocol."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from msgspec import DecodeError, Struct, json

from oloproof_events.model_calls import ModelProtocol, TokenUsage

Json = dict[str, Any]


class ToolCall(Struct, frozen=True):
    name: str
    arguments: Any
    id: str | None = None


class ToolResult(Struct, frozen=True):
    """It answers the call with this `id`, or without one the oldest open call of this `name`."""

    result: Any
    id: str | None = None
    name: str | None = None
    failed: bool = False


class ParsedReply(Struct, kw_only=True):
    served_model: str | None = None
    usage: TokenUsage | None = None
    text: str = ""
    tool_calls: list[ToolCall] = []
    ids: list[str] = []
    """The ids under which the server may keep this reply for later requests."""
    complete: bool = False
    """Whether the reply ran to the protocol's own end."""
    error_status: int | None = None
    """Set when the reply reports an error despite its HTTP status."""


class WireFormat:
    """One protocol. A reply is a list of frames: one JSON object, or each event of a stream.

    The readers assume well-formed JSON of the protocol, and their callers catch what they raise.
    """

    protocol: ClassVar[ModelProtocol]
    path: ClassVar[re.Pattern[str]]
    """Matches the end of the path. A group named `model` overrides the body's `model`."""
    one_of: ClassVar[tuple[str, ...]]
    """A request has at least one of these fields."""

    def is_stateful(self, request: Json) -> bool:
        """Whether the reply may depend on a server's state or tools, or on a linked file."""
        return False

    def offers_tools(self, request: Json) -> bool:
        return bool(request.get("tools"))

    def tool_results(self, request: Json) -> list[ToolResult]:
        """Those that the request brings since the model last spoke."""
        return []

    def call_ids(self, request: Json) -> Iterator[tuple[Json, str]]:
        """Each object and field that may hold the id of a tool call."""
        return iter(())

    def read(self, frames: list[Json]) -> ParsedReply:
        raise NotImplementedError

    def implied_model(self, requested: str) -> str | None:
        """The served model, where replies do not name it and the requested name cannot move."""
        return None


def parsed_arguments(text: Any) -> Any:
    """Tool arguments come as JSON text. Text that is no JSON is kept as the model wrote it."""
    try:
        return json.decode(text or "{}") if isinstance(text, str) else text
    except DecodeError:
        return text


def objects(value: Any) -> list[Json]:
    """The objects in a field that may also be absent or plain text."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def content_blocks(messages: Any) -> Iterator[Json]:
    for message in objects(messages):
        yield from objects(message.get("content"))


def latest_turn(messages: Any, model_role: str = "assistant") -> list[Json]:
    """The messages after the model's last one."""
    turn: list[Json] = []
    for message in reversed(objects(messages)):
        if message.get("role") == model_role:
            break
        turn.append(message)
    return turn[::-1]


def is_link(url: Any) -> bool:
    return isinstance(url, str) and not url.startswith("data:")


def count(fields: Json | None, name: str) -> int:
    return int((fields or {}).get(name) or 0)


def error_status(error: Any) -> int:
    """The HTTP status that an error inside a successful reply stands for."""
    fields = error if isinstance(error, dict) else {}
    if isinstance(code := fields.get("code"), int) and code >= 300:  # a lower one is no status
        return code
    kind = f"{fields.get('type')} {code}"
    return 429 if "rate_limit" in kind else 503 if "overloaded" in kind else 500
