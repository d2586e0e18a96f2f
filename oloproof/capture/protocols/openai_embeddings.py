"""OpenAI's embeddings, also on Azure and compatible servers."""

import re

from oloproof.capture.protocols.base import Json, ParsedReply, WireFormat
from oloproof.capture.protocols.openai_chat import AZURE_DEPLOYMENT
from oloproof_events.model_calls import ModelProtocol, TokenUsage


class OpenAIEmbeddings(WireFormat):
    protocol = ModelProtocol.openai_embeddings
    path = re.compile(AZURE_DEPLOYMENT + r"/embeddings$")
    one_of = ("input",)

    def read(self, frames: list[Json]) -> ParsedReply:
        [frame] = frames
        usage = frame.get("usage") or {}
        tokens = usage.get("prompt_tokens", usage.get("total_tokens"))
        return ParsedReply(
            served_model=frame.get("model"),
            usage=None if tokens is None else TokenUsage(int(tokens), 0),
            complete="data" in frame,
        )
