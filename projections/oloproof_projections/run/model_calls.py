"""A run's model calls: what the fold keeps of them, and each call read back whole."""

from array import array
from collections import defaultdict
from collections.abc import Callable

from msgspec import DecodeError, Struct, json

from oloproof_events.content import Content
from oloproof_events.model_calls import (
    ModelCallStatus,
    ModelProtocol,
    StoredReply,
    StoredRequest,
    TokenUsage,
)
from oloproof_events.run import ModelCalled, Source, Stage

GAP = "\ufffd"
"""Stands for each character of a request that was stored with another, since erased, case."""
_LONGEST_REQUEST = 1 << 28


class ModelCallCounts(Struct):
    live: int = 0
    replayed: int = 0
    discarded: int = 0
    """Live calls whose answers were not used: above all, the checks of the served model."""
    outside_cases: int = 0
    could_replay: int = 0
    """Live calls that had a recording, on hosts that `system.replay` does not cover."""


class RouteSummary(Struct):
    """What one run saw of one model on one server."""

    served: set[str] = set()
    answered: bool = False
    void: bool = False

    @property
    def can_be_replayed(self) -> bool:
        """A name that several models answer to, or whose model is not given, cannot be checked."""
        return not self.void and (len(self.served) == 1 or not (self.served or self.answered))


class ModelCalls:
    def __init__(self) -> None:
        self.counts = ModelCallCounts()
        self.routes: defaultdict[bytes | None, RouteSummary] = defaultdict(RouteSummary)
        self.uncovered_hosts: list[str] = []
        self.seqs, self.units = array("I"), array("I")
        self._by_unit: defaultdict[int, list[int]] = defaultdict(list)
        self._grouped = 0

    def add(self, event: ModelCalled, unit: int | None, seq: int) -> None:
        counts = self.counts
        if unit is None:
            counts.outside_cases += 1
            return
        self.seqs.append(seq)
        self.units.append(unit)
        if event.discarded:
            counts.discarded += 1
            return
        counts.replayed += event.source is not None
        counts.live += event.source is None
        route = self.routes[event.route]
        route.void |= event.voids_route
        route.answered |= (event.http_status or 300) < 300
        if event.served_model:
            route.served.add(event.served_model)

    def of_unit(self, unit: int) -> list[int]:
        """The numbers of its events, in order."""
        for place in range(self._grouped, len(self.seqs)):
            self._by_unit[self.units[place]].append(self.seqs[place])
        self._grouped = len(self.seqs)
        return self._by_unit.get(unit, [])


class ModelCallView(Struct, frozen=True, kw_only=True):
    """`url`, `request` and `reply` are None where they are withheld, erased or were not kept."""

    protocol: ModelProtocol
    stage: Stage | None
    model: str | None
    served_model: str | None
    status: ModelCallStatus
    latency_ms: float
    tokens: dict[str, int] | None
    cost_usd: float | None
    replayed_from: Source | None
    discarded: bool
    url: str | None
    request: str | None
    reply: StoredReply | None


class ModelCallReader:
    """Reads the calls of one run, each request joined from the earlier ones that it quotes."""

    def __init__(self, calls: ModelCalls, read: Callable[[int], tuple[object, Content]]) -> None:
        self._calls, self._read = calls, read
        self._bodies: dict[int, str | None] = {}

    def of_unit(self, unit: int) -> list[ModelCallView]:
        self._bodies.clear()
        return list(map(self._view, self._calls.of_unit(unit)))

    def _stored(self, seq: int) -> tuple[ModelCalled, StoredRequest | None, StoredReply | None]:
        event, content = self._read(seq)
        assert isinstance(event, ModelCalled)
        request, reply = content.data(event.request), content.data(event.reply)
        try:
            return (
                event,
                json.decode(request, type=StoredRequest) if request else None,
                json.decode(reply, type=StoredReply) if reply else None,
            )
        except DecodeError:
            return event, None, None  # an imported run may hold anything

    def _view(self, seq: int) -> ModelCallView:
        event, request, reply = self._stored(seq)
        names = TokenUsage.__struct_fields__
        return ModelCallView(
            protocol=event.protocol,
            stage=event.stage,
            model=event.model,
            served_model=event.served_model,
            status=event.status,
            latency_ms=event.latency_ms,
            tokens={name: getattr(event.tokens, name) for name in names} if event.tokens else None,
            cost_usd=event.cost_usd,
            replayed_from=event.source,
            discarded=event.discarded,
            url=request.url if request else None,
            request=self._body(seq),
            reply=reply,
        )

    def _body(self, wanted: int) -> str | None:
        chain: list[tuple[int, StoredRequest | None]] = []
        seq: int | None = wanted
        while seq is not None and seq not in self._bodies:
            event, request, _ = self._stored(seq)
            chain.append((seq, request))
            unit, place = event.base or (-1, 0)
            earlier = self._calls.of_unit(unit)[place : place + 1]
            seq = earlier[0] if earlier and earlier[0] < seq else None
        body = None if seq is None else self._bodies[seq]
        for seq, request in reversed(chain):
            body = self._bodies[seq] = _joined(request, body or "") if request else None
        return self._bodies[wanted]


def _joined(request: StoredRequest, earlier: str) -> str | None:
    slices = [part for part in request.parts if not isinstance(part, str)]
    if sum(abs(end - start) for start, end in slices) > _LONGEST_REQUEST:
        return None
    return "".join(
        part if isinstance(part, str) else earlier[slice(*part)].ljust(part[1] - part[0], GAP)
        for part in request.parts
    )
