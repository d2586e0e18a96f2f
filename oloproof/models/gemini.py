"""Gemini's generateContent, also on Vertex AI."""

from typing import Any
from urllib.parse import quote

from oloproof.models.chat import Chat, Completion, Question, Stop, text_of, token_count
from oloproof.models.messages import (
    Message,
    Tool,
    media_of,
    parts_of,
    requested_calls,
    split_system,
    texts_of,
)
from oloproof.network.http import HttpError
from oloproof.values.paths import lookup

_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_STOPS = {"STOP": Stop.finished, "MAX_TOKENS": Stop.capped} | dict.fromkeys(_FILTERS, Stop.filtered)


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if not (media := media_of(part)):
        return {"text": part.get("text")} if part.get("type") == "text" else part
    if media.data:
        return {"inlineData": {"mimeType": media.media_type, "data": media.data}}
    return {"fileData": {"fileUri": media.url}}


def _contents(turns: list[Message]) -> list[dict[str, Any]]:
    """A result names its function and not its call, and those of one turn must come together."""
    contents: list[dict[str, Any]] = []
    functions: dict[str, str] = {}
    for message in turns:
        role = "model" if message["role"] == "assistant" else "user"
        parts = list(map(_part, parts_of(message)))
        if message["role"] == "tool":
            name, result = functions.get(message["tool_call_id"]), "".join(texts_of(message))
            parts = [{"functionResponse": {"name": name, "response": {"output": result}}}]
        for call in requested_calls(message):
            functions[call.id] = call.name
            parts.append({"functionCall": {"name": call.name, "args": call.arguments}})
        if contents and contents[-1]["role"] == role:
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": role, "parts": parts})
    return contents


def _function(tool: Tool) -> dict[str, Any]:
    """Gemini's own `parameters` field takes only a subset of JSON Schema."""
    schema = {"parametersJsonSchema": tool["parameters"]} if "parameters" in tool else {}
    return {"name": tool["name"], "description": tool.get("description", ""), **schema}


class GeminiChat(Chat):
    def path(self) -> str:
        return (
            f"models/{quote(self.access.model.removeprefix('models/'), safe='@')}:generateContent"
        )

    def headers(self, key: str) -> dict[str, str]:
        if self.access.key.is_token or not key:
            return super().headers(key)
        return {"x-goog-api-key": key}

    def conversation(self, messages: list[Message]) -> dict[str, Any]:
        system, turns = split_system(messages)
        instruction = {"systemInstruction": {"parts": [{"text": system}]}} if system else {}
        return {"contents": _contents(turns), **instruction}

    def parameters(self, question: Question, refused: frozenset[str]) -> dict[str, Any]:
        config: dict[str, Any] = {}
        if question.steady_temperature is not None:
            config["temperature"] = question.steady_temperature
        if question.max_tokens:
            config["maxOutputTokens"] = question.max_tokens
        if question.schema:
            config |= {
                "responseMimeType": "application/json",
                "responseJsonSchema": question.schema,
            }
        sent: dict[str, Any] = {"generationConfig": config} if config else {}
        if question.tools:
            sent["tools"] = [{"functionDeclarations": list(map(_function, question.tools))}]
        return sent

    def read(self, body: Any) -> Completion:
        candidate, usage = lookup(body, "candidates.0"), lookup(body, "usageMetadata")
        blocked = text_of(lookup(body, "promptFeedback.blockReason"))
        if not (blocked or isinstance(candidate, dict)):
            raise HttpError("the reply is not Gemini's: it has no `candidates`")
        parts = lookup(candidate, "content.parts")
        said = (
            [p for p in parts if lookup(p, "thought") is not True]
            if isinstance(parts, list)
            else []
        )
        reason = blocked or text_of(lookup(candidate, "finishReason")) or "STOP"
        read = token_count(usage, "promptTokenCount")
        written = sum(token_count(usage, f"{n}TokenCount") or 0 for n in ("candidates", "thoughts"))
        return Completion(
            text="".join(text_of(lookup(part, "text")) or "" for part in said),
            stop=Stop.filtered if blocked else _STOPS.get(reason, Stop.broken),
            stop_name=reason,
            served_model=text_of(body.get("modelVersion")),
            input_tokens=read,
            output_tokens=None if read is None else written,
        )
