"""A model call as it was captured, and as an earlier run offers it for replay."""

from msgspec import Struct, field

from oloproof.capture.protocols.base import ParsedReply, ToolResult
from oloproof_events.model_calls import ModelCallStatus, ModelProtocol, StoredReply
from oloproof_events.run import Source


class Recording(Struct, frozen=True, kw_only=True):
    source: Source
    route: bytes
    status: ModelCallStatus
    reply: StoredReply | None
    """None if it was erased from a case that did not pass."""
    served_model: str | None
    """For a call that failed, the model that answered the same run's other calls, if any did."""
    started_ms: float
    latency_ms: float

    @property
    def ended_ms(self) -> float:
        return self.started_ms + self.latency_ms


class ModelCall(Struct, kw_only=True):
    """It holds no credential and no header, and can be sent between processes."""

    protocol: ModelProtocol
    url: str
    host: str
    model: str | None
    request: str
    route: bytes = b""
    """Digest of the server and the requested model, which one served-model check speaks for."""
    key: bytes | None = None
    """None if it may never be replayed."""
    replayable: bool = False
    """Whether this run's `system.replay` covers it."""
    voids_route: bool = False
    """No call of this run on its route may be replayed, or only the unlucky ones would be."""
    discarded: bool = False
    """The app's result does not rest on it, as with a served-model check."""
    offers_tools: bool = False
    tool_results: list[ToolResult] = []
    span_id: str | None = None
    sent_ms: float = 0.0
    """Since the function was called."""
    started_ms: float = 0.0
    """The same, had each earlier call been live."""
    latency_ms: float = 0.0
    status: ModelCallStatus = ModelCallStatus.ABANDONED
    reply: StoredReply = StoredReply()
    parsed: ParsedReply = field(default_factory=ParsedReply)
    source: Source | None = None
    cost_usd: float | None = None
