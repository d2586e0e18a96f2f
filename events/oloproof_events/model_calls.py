"""The words and the content of a recorded call to a model. The event is `run.ModelCalled`."""

from enum import StrEnum, auto
from typing import Annotated

from msgspec import Meta

from oloproof_events.content import Piece, Ref, keep
from oloproof_events.vocabulary import Category, Record

TokenCount = Annotated[int, Meta(ge=0, le=2**53)]
CALL_CATEGORIES = (
    Category.raw_inputs,
    Category.raw_outputs,
    Category.artifacts,
    Category.system_config,
)
"""A request holds prompts, inputs, outputs and tool results at once, and a reply may echo them."""


class ModelProtocol(StrEnum):
    openai_chat = auto()
    openai_responses = auto()
    openai_embeddings = auto()
    anthropic = auto()
    gemini = auto()
    ollama = auto()
    bedrock = auto()
    other = auto()
    """A paid endpoint of a model vendor that we cannot read, such as one for images."""


class ModelCallStatus(StrEnum):
    OK = "OK"
    ERROR = "ERROR"
    TIMEOUT = "TIMEOUT"
    OUTAGE = "OUTAGE"
    """The only failure that a later run tries again."""
    ABANDONED = "ABANDONED"
    """The app cancelled the call, or stopped reading the reply."""


class TokenUsage(Record, frozen=True, array_like=True):
    """`input` includes the tokens read from and written to the provider's prompt cache, and
    `output` includes those spent on reasoning."""

    input: TokenCount
    output: TokenCount
    cache_read: TokenCount = 0
    cache_write: TokenCount = 0
    reasoning: TokenCount = 0


class StoredRequest(Record, frozen=True):
    """The body is its parts joined. A pair stands for that slice of an earlier request's body."""

    url: str
    parts: tuple[str | tuple[TokenCount, TokenCount], ...]


class StoredReply(Record, frozen=True, kw_only=True):
    """What the app received, which is enough to give it the same again."""

    http_status: int | None = None
    media_type: str | None = None
    should_retry: str | None = None
    """The server's advice to the client, which decides whether an SDK sends the request again."""
    first_byte_ms: float | None = None
    body: str = ""
    binary: bool = False
    """The body is not UTF-8, so each of its characters stands for one byte."""
    error: tuple[str, str] | None = None
    """The class and the message of the HTTP client's exception."""
    timeout_s: float | None = None
    """The limit that ended the call: the client's if there is an `error`, otherwise the case's."""

    @property
    def data(self) -> bytes:
        return self.body.encode("latin-1" if self.binary else "utf-8")


def keep_call_content(data: bytes, pieces: list[Piece]) -> Ref:
    return Ref(
        CALL_CATEGORIES[0], keep(CALL_CATEGORIES[0], data, pieces).digest, CALL_CATEGORIES[1:]
    )
