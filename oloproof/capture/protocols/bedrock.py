"""Amazon Bedrock: Converse, and InvokeModel, whose body is in the model's own format."""

import re
from collections.abc import Iterator

from oloproof.capture.protocols.anthropic import AnthropicMessages
from oloproof.capture.protocols.base import (
    Json,
    ParsedReply,
    ToolCall,
    ToolResult,
    WireFormat,
    content_blocks,
    count,
    latest_turn,
    objects,
    parsed_arguments,
)
from oloproof.capture.protocols.openai_chat import OpenAIChat
from oloproof_events.model_calls import ModelProtocol, TokenUsage

_SERVER_STATE = ("guardrailConfig", "promptVariables")
_VERSIONED = re.compile(r"[\w.-]+-v?\d+:\d+")
_STREAM_OUTAGES = {"throttlingException": 429, "serviceUnavailableException": 503}
_ANTHROPIC = AnthropicMessages()


class Bedrock(WireFormat):
    protocol = ModelProtocol.bedrock
    path = re.compile(
        r"/model/(?P<model>.+)/(converse|converse-stream|invoke|invoke-with-response-stream)$"
    )
    one_of = ("messages", "prompt", "promptVariables", "inputText", "texts")

    def is_stateful(self, request: Json) -> bool:
        media = (
            value for block in content_blocks(request.get("messages")) for value in block.values()
        )
        return (
            any(map(request.get, _SERVER_STATE))
            or any("systemTool" in tool for tool in _tools(request))
            or any(isinstance(one, dict) and "s3Location" in one.get("source", ()) for one in media)
            or _ANTHROPIC.is_stateful(request)
        )

    def offers_tools(self, request: Json) -> bool:
        return bool(_tools(request) or request.get("tools"))

    def tool_results(self, request: Json) -> list[ToolResult]:
        return _ANTHROPIC.tool_results(request) + [
            ToolResult(
                result.get("content"), result["toolUseId"], None, result.get("status") == "error"
            )
            for block in content_blocks(latest_turn(request.get("messages")))
            if (result := block.get("toolResult"))
        ]

    def call_ids(self, request: Json) -> Iterator[tuple[Json, str]]:
        yield from _ANTHROPIC.call_ids(request)
        for block in content_blocks(request.get("messages")):
            if use := block.get("toolUse") or block.get("toolResult"):
                yield use, "toolUseId"

    def read(self, frames: list[Json]) -> ParsedReply:
        if frames[0].get("type") in ("message", "message_start"):
            reply = _ANTHROPIC.read(frames)
        elif "choices" in frames[0]:
            reply = OpenAIChat().read(frames)
        elif {"output", "messageStart"} & frames[0].keys():
            reply = _converse(frames)
        else:
            reply = _other_model(frames)
        for name in frames[-1]:
            if name.endswith("Exception"):
                reply.error_status = _STREAM_OUTAGES.get(name, 500)
        return reply

    def implied_model(self, requested: str) -> str | None:
        return requested if _VERSIONED.fullmatch(requested) else None


def _tools(request: Json) -> list[Json]:
    return objects((request.get("toolConfig") or {}).get("tools"))


def _converse(frames: list[Json]) -> ParsedReply:
    reply = ParsedReply()
    uses: dict[int, Json] = {}
    for frame in frames:
        for place, block in enumerate(content_blocks([frame.get("output", {}).get("message")])):
            reply.text += block.get("text", "")
            if "toolUse" in block:
                uses[place] = block["toolUse"]
        if (start := frame.get("contentBlockStart")) and "toolUse" in start["start"]:
            uses[start["contentBlockIndex"]] = start["start"]["toolUse"] | {"input": ""}
        if delta := frame.get("contentBlockDelta"):
            reply.text += delta["delta"].get("text", "")
            if "toolUse" in delta["delta"]:
                uses[delta["contentBlockIndex"]]["input"] += delta["delta"]["toolUse"]["input"]
        reply.complete |= "stopReason" in frame or "messageStop" in frame
        if usage := frame.get("metadata", frame).get("usage"):
            read = count(usage, "cacheReadInputTokens")
            written = count(usage, "cacheWriteInputTokens")
            prompt = count(usage, "inputTokens") + read + written
            reply.usage = TokenUsage(prompt, count(usage, "outputTokens"), read, written)
    reply.tool_calls = [
        ToolCall(use["name"], parsed_arguments(use["input"]), use["toolUseId"])
        for use in uses.values()
    ]
    return reply


def _other_model(frames: list[Json]) -> ParsedReply:
    """Only the counts that Bedrock adds to a stream, and those of Titan and Llama, are read."""
    last = frames[-1]
    metrics = last.get("amazon-bedrock-invocationMetrics")
    reply = ParsedReply(complete=len(frames) == 1 or bool(metrics))
    if metrics:
        reply.usage = TokenUsage(metrics["inputTokenCount"], metrics["outputTokenCount"])
    elif "embedding" in last and "inputTextTokenCount" in last:
        reply.usage = TokenUsage(last["inputTextTokenCount"], 0)
    elif last.get("prompt_token_count") is not None:
        reply.usage = TokenUsage(last["prompt_token_count"], last["generation_token_count"])
    return reply
