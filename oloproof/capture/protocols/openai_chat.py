"""OpenAI's Chat Completions and the older Completions, also on Azure and compatible servers."""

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
    latest_turn,
    objects,
    parsed_arguments,
)
from oloproof.capture.protocols.framing import DONE
from oloproof_events.model_calls import ModelProtocol, TokenUsage

AZURE_DEPLOYMENT = r"(/deployments/(?P<model>[^/]+))?"
_SERVER_FEATURES = frozenset({"web_search_options", "data_sources", "search_parameters", "plugins"})
_SEARCHING_MODEL = re.compile(r"-search|sonar|compound|:online$")


class OpenAIChat(WireFormat):
    protocol = ModelProtocol.openai_chat
    path = re.compile(AZURE_DEPLOYMENT + r"(/chat)?/completions$")
    one_of = ("messages", "prompt")

    def is_stateful(self, request: Json) -> bool:
        if not _SERVER_FEATURES.isdisjoint(request):
            return True
        if _SEARCHING_MODEL.search(request.get("model") or ""):
            return True
        for tool in request.get("tools") or ():
            if tool.get("type", "function") not in ("function", "custom"):
                return True
        for message in request.get("messages") or ():
            if message.get("audio") or any(map(_is_linked, objects(message.get("content")))):
                return True
        return False

    def offers_tools(self, request: Json) -> bool:
        return bool(request.get("tools") or request.get("functions"))

    def tool_results(self, request: Json) -> list[ToolResult]:
        return [
            ToolResult(message.get("content"), message.get("tool_call_id"), message.get("name"))
            for message in latest_turn(request.get("messages"))
            if message.get("role") in ("tool", "function")
        ]

    def call_ids(self, request: Json) -> Iterator[tuple[Json, str]]:
        for message in request.get("messages") or ():
            if "tool_call_id" in message:
                yield message, "tool_call_id"
            for call in message.get("tool_calls") or ():
                yield call, "id"

    def read(self, frames: list[Json]) -> ParsedReply:
        reply = ParsedReply()
        calls: dict[object, Json] = {}
        for frame in frames:
            reply.served_model = frame.get("model") or reply.served_model
            reply.complete |= DONE in frame
            if frame.get("error"):
                reply.error_status = error_status(frame["error"])
            if usage := frame.get("usage"):
                reply.usage = _usage(usage)
            for choice in frame.get("choices") or ():
                if choice.get("index"):
                    continue
                message = choice.get("message") or choice.get("delta") or {}
                reply.complete |= "message" in choice or bool(choice.get("finish_reason"))
                text = message.get("content") or choice.get("text")
                reply.text += text if isinstance(text, str) else ""
                if message.get("function_call"):
                    _join(calls, "function_call", {"function": message["function_call"]})
                for place, call in enumerate(message.get("tool_calls") or ()):
                    whole = "message" in choice
                    _join(calls, place if whole else call.get("index"), call)
        reply.tool_calls = [
            ToolCall(call["name"], parsed_arguments(call["arguments"]), call["id"])
            for call in calls.values()
        ]
        return reply


def _is_linked(part: Json) -> bool:
    media = part.get(str(part.get("type")))
    if isinstance(media, dict):
        return is_link(media.get("url")) or bool(media.get("file_id"))
    return str(part.get("type")).endswith("_url") and is_link(media)


def _join(calls: dict[object, Json], index: object, fragment: Json) -> None:
    """Add a streamed fragment to its call. Some servers give every call the same index, so a new
    id starts a new call."""
    function, call_id = fragment.get("function") or fragment.get("custom") or {}, fragment.get("id")
    if index in calls and call_id and calls[index]["id"] not in (None, call_id):
        calls[object()] = calls.pop(index)
    call = calls.setdefault(index, {"id": None, "name": "", "arguments": ""})
    call["id"] = call["id"] or call_id
    call["name"] = call["name"] or function.get("name") or ""
    arguments = function.get("arguments") or function.get("input") or ""
    call["arguments"] = call["arguments"] + arguments if isinstance(arguments, str) else arguments


def _usage(usage: Json) -> TokenUsage | None:
    if usage.get("prompt_tokens") is None or usage.get("completion_tokens") is None:
        return None
    prompt, cache = count(usage, "prompt_tokens"), usage.get("prompt_tokens_details")
    # Gemini's compatible endpoint counts its thinking only in the total.
    output = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt)
    return TokenUsage(
        prompt,
        output,
        count(cache, "cached_tokens"),
        count(cache, "cache_write_tokens"),
        count(usage.get("completion_tokens_details"), "reasoning_tokens"),
    )
