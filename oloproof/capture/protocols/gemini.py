"""Gemini's generateContent and its embeddings, also on Vertex AI."""

import re
from collections.abc import Iterator

from msgspec import structs

from oloproof.capture.protocols.base import (
    Json,
    ParsedReply,
    ToolCall,
    ToolResult,
    WireFormat,
    count,
    error_status,
    latest_turn,
    objects,
)
from oloproof_events.model_calls import ModelProtocol, TokenUsage

# The API takes each field in either spelling.
_SERVER_STATE = ("cachedContent", "cached_content", "continuationToken", "continuation_token")
_CLIENT_TOOLS = frozenset({"functionDeclarations", "function_declarations"})
_FILES = frozenset({"fileData", "file_data"})
_CALLS, _RESULTS = ("functionCall", "function_call"), ("functionResponse", "function_response")


class Gemini(WireFormat):
    protocol = ModelProtocol.gemini
    path = re.compile(
        r"/models/(?P<model>[^/:]+):"
        r"(generateContent|streamGenerateContent|embedContent|batchEmbedContents)$"
    )
    one_of = ("contents", "content", "requests")

    def is_stateful(self, request: Json) -> bool:
        return (
            any(map(request.get, _SERVER_STATE))
            or any(tool.keys() - _CLIENT_TOOLS for tool in objects(request.get("tools")))
            or any(part.keys() & _FILES for part in _parts(request.get("contents")))
        )

    def tool_results(self, request: Json) -> list[ToolResult]:
        return [
            ToolResult(result.get("response"), result.get("id"), result.get("name"))
            for result in _fields(latest_turn(request.get("contents"), "model"), _RESULTS)
        ]

    def call_ids(self, request: Json) -> Iterator[tuple[Json, str]]:
        return ((field, "id") for field in _fields(request.get("contents"), _CALLS + _RESULTS))

    def read(self, frames: list[Json]) -> ParsedReply:
        reply = ParsedReply()
        for frame in frames:
            reply.served_model = frame.get("modelVersion") or reply.served_model
            if frame.get("error"):
                reply.error_status = error_status(frame["error"])
            if "promptTokenCount" in (usage := frame.get("usageMetadata") or {}):
                reply.usage = _usage(usage)
            blocked = (frame.get("promptFeedback") or {}).get("blockReason")
            reply.complete |= bool(blocked) or "embedding" in frame or "embeddings" in frame
            for candidate in objects(frame.get("candidates"))[:1]:
                reply.complete |= "finishReason" in candidate
                for part in _parts([candidate.get("content")]):
                    reply.text += "" if part.get("thought") else part.get("text", "")
                    if call := part.get("functionCall"):
                        _join(reply.tool_calls, call)
        return reply

    def implied_model(self, requested: str) -> str | None:
        return requested if re.search(r"embedding.*-\d{3}$", requested) else None


def _parts(contents: object) -> Iterator[Json]:
    for content in objects(contents):
        yield from objects(content.get("parts"))


def _fields(contents: object, names: tuple[str, ...]) -> Iterator[Json]:
    return (part[name] for part in _parts(contents) for name in names if part.get(name))


def _join(calls: list[ToolCall], fragment: Json) -> None:
    """A named fragment starts a call. Streamed arguments are kept by their path."""
    if fragment.get("name"):
        calls.append(ToolCall(fragment["name"], fragment.get("args") or {}, fragment.get("id")))
    for piece in objects(fragment.get("partialArgs")):
        arguments, path = calls[-1].arguments, piece["jsonPath"].removeprefix("$.")
        if "stringValue" in piece:
            value = arguments.get(path, "") + piece["stringValue"]
        else:
            value = piece.get("numberValue", piece.get("boolValue", arguments.get(path)))
        calls[-1] = structs.replace(calls[-1], arguments=arguments | {path: value})


def _usage(usage: Json) -> TokenUsage:
    thoughts = count(usage, "thoughtsTokenCount")
    return TokenUsage(
        count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
        count(usage, "candidatesTokenCount") + thoughts,
        count(usage, "cachedContentTokenCount"),
        reasoning=thoughts,
    )
