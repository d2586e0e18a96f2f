"""Ollama's own chat, generate and embed endpoints."""

import re

from oloproof.capture.protocols.base import (
    Json,
    ParsedReply,
    ToolCall,
    ToolResult,
    WireFormat,
    count,
    latest_turn,
    objects,
)
from oloproof_events.model_calls import ModelProtocol, TokenUsage


class Ollama(WireFormat):
    protocol = ModelProtocol.ollama
    path = re.compile(r"/api/(chat|generate|embed)$")
    one_of = ("model",)

    def tool_results(self, request: Json) -> list[ToolResult]:
        return [
            ToolResult(message.get("content"), name=message.get("tool_name"))
            for message in latest_turn(request.get("messages"))
            if message.get("role") == "tool"
        ]

    def read(self, frames: list[Json]) -> ParsedReply:
        reply = ParsedReply()
        for frame in frames:
            message = frame.get("message") or {}
            reply.served_model = frame.get("model") or reply.served_model
            reply.text += message.get("content") or frame.get("response") or ""
            reply.complete |= bool(frame.get("done")) or "embeddings" in frame
            if frame.get("error"):
                reply.error_status = 500
            if "prompt_eval_count" in frame:
                reply.usage = TokenUsage(
                    count(frame, "prompt_eval_count"), count(frame, "eval_count")
                )
            for call in objects(message.get("tool_calls")):
                function = call["function"]
                reply.tool_calls.append(ToolCall(function["name"], function.get("arguments")))
        return reply
