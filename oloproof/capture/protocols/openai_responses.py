"""OpenAI's Responses, also on Azure."""

import re
from collections.abc import Iterator

from oloproof.capture.protocols.base import (
    Json,
    ParsedReply,
    ToolCall,
    ToolResult,
    WireFormat,
    count,
    error_status,
    is_link,
    objects,
    parsed_arguments,
)
from oloproof_events.model_calls import ModelProtocol, TokenUsage

_SERVER_STATE = ("previous_response_id", "conversation", "background", "prompt")
_CLIENT_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(WireFormat):
    protocol = ModelProtocol.openai_responses
    path = re.compile(r"/responses$")
    one_of = ("input", "prompt", "previous_response_id")

    def is_stateful(self, request: Json) -> bool:
        return (
            any(map(request.get, _SERVER_STATE))
            or any(tool.get("type") not in _CLIENT_TOOLS for tool in objects(request.get("tools")))
            or any(map(_needs_server, objects(request.get("input"))))
        )

    def offers_tools(self, request: Json) -> bool:
        return bool(request.get("tools") or request.get("prompt"))

    def tool_results(self, request: Json) -> list[ToolResult]:
        return [
            ToolResult(item.get("output"), item.get("call_id"))
            for item in objects(request.get("input"))
            if str(item.get("type")).endswith("_call_output")
        ]

    def call_ids(self, request: Json) -> Iterator[tuple[Json, str]]:
        for item in objects(request.get("input")):
            yield item, "call_id"
            yield item, "id"

    def read(self, frames: list[Json]) -> ParsedReply:
        reply, output = ParsedReply(), []
        for frame in frames:
            response = frame.get("response", frame)
            reply.served_model = response.get("model") or reply.served_model
            if frame.get("type") == "error" or response.get("error"):
                reply.error_status = error_status(response.get("error") or frame)
            if frame.get("type") == "response.output_item.done":
                output.append(frame["item"])
            if frame.get("type") in _LAST_EVENTS or "output" in frame:
                reply.complete, reply.usage = True, _usage(response.get("usage"))
                output = response.get("output") or output
            if "output" in response and response.get("id"):
                reply.ids = [response["id"]]
        for item in output:
            kind = item["type"]
            reply.ids += [item["id"]] if item.get("id") else []
            if kind == "message":
                reply.text += "".join(part.get("text", "") for part in objects(item["content"]))
            elif kind.endswith("_call"):
                arguments = item.get("arguments", item.get("input", item.get("action")))
                name = item.get("name") or kind.removesuffix("_call")
                call_id = item.get("call_id") or item.get("id")
                reply.tool_calls.append(ToolCall(name, parsed_arguments(arguments), call_id))
        return reply


def _needs_server(item: Json) -> bool:
    if item.get("type") == "item_reference" or item.keys() == {"id"}:
        return True
    if item.get("type") == "reasoning":
        return not (item.get("encrypted_content") or item.get("content"))
    return any(
        part.get("file_id") or is_link(part.get("image_url")) or is_link(part.get("file_url"))
        for part in (*objects(item.get("content")), *objects(item.get("output")))
    )


def _usage(usage: Json | None) -> TokenUsage | None:
    if not usage:
        return None
    cache = usage.get("input_tokens_details")
    return TokenUsage(
        int(usage["input_tokens"]),
        int(usage["output_tokens"]),
        count(cache, "cached_tokens"),
        count(cache, "cache_write_tokens"),
        count(usage.get("output_tokens_details"), "reasoning_tokens"),
    )
