"""Anthropic's Messages, also on Vertex AI."""

import re
from collections.abc import Iterator

from oloproof.capture.protocols.base import (
    Json,
    ParsedReply,
    ToolCall,
    ToolResult,
    WireFormat,
    content_blocks,
    count,
    error_status,
    latest_turn,
    objects,
    parsed_arguments,
)
from oloproof_events.model_calls import ModelProtocol, TokenUsage

_SERVER_STATE = ("container", "mcp_servers", "thread", "resumption")
_CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "memory_")


class AnthropicMessages(WireFormat):
    protocol = ModelProtocol.anthropic
    path = re.compile(r"/v1/messages$|/anthropic/models/(?P<model>[^/]+):(raw|streamRaw)Predict$")
    one_of = ("max_tokens",)

    def is_stateful(self, request: Json) -> bool:
        kinds = (tool.get("type") or "custom" for tool in objects(request.get("tools")))
        return (
            any(map(request.get, _SERVER_STATE))
            or not all(kind.startswith(_CLIENT_TOOLS) for kind in kinds)
            or any(map(_is_linked, content_blocks(request.get("messages"))))
        )

    def tool_results(self, request: Json) -> list[ToolResult]:
        return [
            ToolResult(
                block.get("content"), block["tool_use_id"], None, bool(block.get("is_error"))
            )
            for block in content_blocks(latest_turn(request.get("messages")))
            if block.get("type") == "tool_result"
        ]

    def call_ids(self, request: Json) -> Iterator[tuple[Json, str]]:
        for block in content_blocks(request.get("messages")):
            yield block, "id"
            yield block, "tool_use_id"

    def read(self, frames: list[Json]) -> ParsedReply:
        reply = ParsedReply()
        usage: Json = {}
        blocks: dict[int, Json] = {}
        for frame in frames:
            kind = frame.get("type")
            message = frame["message"] if kind == "message_start" else frame
            reply.served_model = message.get("model") or reply.served_model
            usage |= {k: v for k, v in (message.get("usage") or {}).items() if v is not None}
            if "content" in message:
                reply.ids = [message["id"]] if message.get("id") else []
                blocks |= enumerate(message["content"])
            if kind == "content_block_start":
                blocks[frame["index"]] = frame["content_block"]
            elif kind == "content_block_delta":
                block = blocks[frame["index"]]
                for field in ("text", "partial_json"):
                    block[field] = block.get(field, "") + frame["delta"].get(field, "")
            elif kind == "error":
                reply.error_status = error_status(frame.get("error"))
            reply.complete |= kind == "message_stop" or "content" in frame
        for block in blocks.values():
            reply.text += block.get("text", "")
            if block["type"].endswith("tool_use"):
                arguments = parsed_arguments(block.get("partial_json") or block["input"])
                reply.tool_calls.append(ToolCall(block["name"], arguments, block["id"]))
        if reply.complete and "output_tokens" in usage:
            reply.usage = _usage(usage)
        return reply


def _is_linked(block: Json) -> bool:
    source = block.get("source")
    return (
        (isinstance(source, dict) and source.get("type") in ("url", "file"))
        or "file_id" in block
        or any(map(_is_linked, objects(block.get("content"))))
    )


def _usage(usage: Json) -> TokenUsage:
    # Tokens spent on compacting the conversation are left out of the top-level counts.
    compactions = [u for u in objects(usage.get("iterations")) if u.get("type") == "compaction"]

    def total(name: str) -> int:
        return sum(count(part, name) for part in (usage, *compactions))

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    thinking = count(usage.get("output_tokens_details"), "thinking_tokens")
    return TokenUsage(
        total("input_tokens") + read + written, total("output_tokens"), read, written, thinking
    )
