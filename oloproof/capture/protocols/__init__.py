"""The model protocols, one module each: telling a model call from other traffic, and reading it."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from msgspec import structs

from oloproof.capture.protocols.anthropic import AnthropicMessages
from oloproof.capture.protocols.base import Json, ParsedReply, WireFormat
from oloproof.capture.protocols.bedrock import Bedrock
from oloproof.capture.protocols.framing import frames
from oloproof.capture.protocols.gemini import Gemini
from oloproof.capture.protocols.ollama import Ollama
from oloproof.capture.protocols.openai_chat import OpenAIChat
from oloproof.capture.protocols.openai_embeddings import OpenAIEmbeddings
from oloproof.capture.protocols.openai_responses import OpenAIResponses
from oloproof.masking import is_credential, register_credential
from oloproof_events.model_calls import ModelProtocol, StoredReply

_VENDOR_HOSTS = re.compile(
    r"(\w+\.)?api\.openai\.com|api\.anthropic\.com|generativelanguage\.googleapis\.com"
    r"|([\w-]+-)?aiplatform\.googleapis\.com|bedrock-runtime(-fips)?\.[\w-]+\.amazonaws\.com"
    r"|[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com"
    r"|api\.(mistral\.ai|groq\.com|deepseek\.com|x\.ai|cohere\.com|cohere\.ai)"
)
_DATED = re.compile(r"20\d\d-?\d\d-?\d\d")


class OtherEndpoints(WireFormat):
    """A vendor's other paid endpoints. They are counted, so that their cost shows as unknown."""

    protocol = ModelProtocol.other
    path = re.compile(
        r"/(images|audio)/\w+$|/(rerank|embed|chat|ocr|decisions|interactions|compact|runs)$"
        r"|:predict$"
    )
    one_of = ()

    def is_stateful(self, request: Json) -> bool:
        return True

    def read(self, frames: list[Json]) -> ParsedReply:
        return ParsedReply(complete=True)


WIRE_FORMATS = {
    wire.protocol: wire
    for wire in (
        OpenAIChat(),
        OpenAIResponses(),
        OpenAIEmbeddings(),
        AnthropicMessages(),
        Gemini(),
        Ollama(),
        Bedrock(),
        OtherEndpoints(),
    )
}


class ModelAddress(NamedTuple):
    wire: WireFormat
    url: str
    """Without a login, and without credentials in its query."""
    base: str
    """The part of the address before the protocol's own path."""
    host: str
    port: int
    is_vendor: bool
    model: str | None

    def echoes(self, requested: str | None, served: str) -> bool:
        """Whether a reply only repeats a name that is known to move from one model to another."""
        if served != requested or _DATED.search(served):
            return False
        is_alias = self.host.endswith((".azure.com", ".deepseek.com")) or "latest" in served
        return is_alias and self.wire.protocol is not ModelProtocol.openai_embeddings


@lru_cache(maxsize=1024)
def model_address(url: str) -> ModelAddress | None:
    """What a POST to this address would be, if it can be a call to a model."""
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    is_vendor = secure and bool(_VENDOR_HOSTS.fullmatch(host))
    for wire in WIRE_FORMATS.values():
        if (match := wire.path.search(parts.path)) and (wire.one_of or is_vendor):
            break
    else:
        return None
    query = []
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if name == "key" or is_credential(name, value):
            register_credential(value)
        else:
            query.append((name, value))
    port = parts.port or (443 if secure else 80)
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return ModelAddress(
        wire,
        f"{origin}{parts.path}?{urlencode(query)}".removesuffix("?"),
        origin + parts.path[: match.start()],
        host,
        port,
        is_vendor,
        unquote(match.groupdict().get("model") or "") or None,
    )


def parse_reply(protocol: ModelProtocol, reply: StoredReply) -> ParsedReply:
    """Nothing is known of a reply that does not follow its protocol."""
    try:
        parsed = WIRE_FORMATS[protocol].read(frames(reply.data, reply.media_type))
    except Exception:
        return ParsedReply()
    if parsed.usage and not all(
        type(n) is int and 0 <= n < 2**40 for n in structs.astuple(parsed.usage)
    ):
        parsed.usage = None
    if not isinstance(parsed.served_model, str):
        parsed.served_model = None
    parsed.ids = [name for name in parsed.ids if isinstance(name, str)]
    return parsed
