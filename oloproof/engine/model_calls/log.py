"""A run's side of recording: it sets up each case's tape, and turns the calls into events."""

from collections.abc import Sequence
from typing import Any

from msgspec import json

from oloproof.cache.recordings import Recordings
from oloproof.capture.calls import ModelCall
from oloproof.capture.repeats import EarlierRequest, RequestPacker
from oloproof.capture.replay import ReplayRules, ServedModels
from oloproof.capture.tape import TapeResult, TapeSetup
from oloproof.config.pricing import PriceList
from oloproof.engine.budget import Meter
from oloproof.engine.model_calls.usage import account, price
from oloproof.engine.workers.outbox import Outbox
from oloproof.masking import without_credentials
from oloproof.store.writer import Batch
from oloproof.systems.base import Execution
from oloproof_events.content import Piece, keep_value
from oloproof_events.model_calls import ModelCallStatus, StoredRequest, keep_call_content
from oloproof_events.run import ModelCalled, ReplayMissed, RunEvent, Stage
from oloproof_events.vocabulary import Category

_encode = json.Encoder().encode


class CallLog:
    """One for each system of a run. Its workers share it."""

    def __init__(
        self,
        rules: ReplayRules,
        served: ServedModels,
        recordings: Recordings,
        *,
        timeout_s: float,
        prices: PriceList,
        meter: Meter,
        outbox: Outbox,
    ) -> None:
        self.rules, self.served, self.recordings = rules, served, recordings
        self._timeout_s, self._prices = timeout_s, prices
        self._meter, self._outbox = meter, outbox
        self._packer = RequestPacker()
        self._uncovered: dict[bytes, str] = {}
        """The host of each live call that only `system.replay` kept from being looked up."""

    def tape_setup(self, slot: bytes) -> TapeSetup:
        return TapeSetup(
            rules=self.rules,
            served=self.served,
            slot=slot,
            recordings=self.recordings.under,
            recorded_keys=self.recordings.keys_of,
            timeout_s=self._timeout_s,
        )

    def write(
        self,
        execution: Execution,
        tape: TapeResult,
        first: tuple[int, int],
        *,
        case: int,
        replicate: int,
        stage: Stage | None,
    ) -> None:
        """Count the calls and queue their events. `first` is the unit, and how many it has had."""
        reports_usage = execution.usage.input_tokens is not None
        account(execution, tape, self._prices)
        events: list[RunEvent] = []
        pieces: list[Piece] = []
        own: list[EarlierRequest] = []
        whole: list[EarlierRequest] = []
        for number, call in enumerate(tape.calls, first[1]):
            if not call.source:
                self._spend(call, must_count=not (call.discarded or reports_usage))
            fields = {} if call.discarded else self._content(call, own, pieces)
            events.append(_event(call, case=case, replicate=replicate, stage=stage, **fields))
            if fields:
                own.append(EarlierRequest((first[0], number), call.request))
                whole += [] if fields["base"] else own[-1:]
            if call.key and not call.replayable and self.rules.may_replay:
                self._uncovered[call.key] = call.host
        self._outbox.put((events, pieces), costly=False)
        for request in whole:
            self._packer.share(request)

    def _content(
        self, call: ModelCall, own: Sequence[EarlierRequest], pieces: list[Piece]
    ) -> dict[str, Any]:
        """A replayed call names the content of its source, wherever that is the same."""
        parts, base = self._packer.pack(call.request, own)
        data = _encode(StoredRequest(call.url, parts))
        if not call.source:
            request = keep_call_content(data, pieces)
            reply = keep_call_content(_encode(call.reply), pieces)
            return {"request": request, "base": base, "reply": reply}
        source, content = self.recordings.stored(call.source)
        if content.data(source.request) == data:
            return {"request": source.request, "base": base, "reply": source.reply}
        return {"request": keep_call_content(data, pieces), "base": base, "reply": source.reply}

    def _spend(self, call: ModelCall, *, must_count: bool) -> None:
        """A call that failed may report no tokens, and that need not stop a run with a budget."""
        answered = (call.reply.http_status or 300) < 300 and call.status in _ANSWERED
        self._meter.spend_call(
            call.model, call.parsed.usage, call.cost_usd, must_count=must_count and answered
        )

    def strays(self, calls: Sequence[ModelCall]) -> Batch:
        """They keep no content, since erasing a case could not tell whether they are its own."""
        for call in calls:
            price(call, self._prices)
            self._spend(call, must_count=True)
        return list(map(_event, calls)), []

    def missed(self) -> Batch:
        """How many calls a wider `system.replay` would have saved."""
        pieces: list[Piece] = []
        keys = self.recordings.recorded(list(self._uncovered))
        if not keys:
            return [], pieces
        named = () if isinstance(self.rules.hosts, str) else self.rules.hosts
        hosts = [*named, *sorted({self._uncovered[key] for key in keys})]
        return [ReplayMissed(len(keys), keep_value(Category.system_config, hosts, pieces))], pieces


_ANSWERED = (ModelCallStatus.OK, ModelCallStatus.ABANDONED)


def _name(model: str | None) -> str | None:
    return model and without_credentials(model)[:300]


def _event(call: ModelCall, **fields: Any) -> ModelCalled:
    return ModelCalled(
        protocol=call.protocol,
        model=_name(call.model),
        served_model=_name(call.parsed.served_model),
        status=call.status,
        http_status=call.reply.http_status,
        started_ms=call.started_ms,
        latency_ms=call.latency_ms,
        tokens=call.parsed.usage,
        cost_usd=call.cost_usd,
        route=call.route or None,
        key=None if call.source else call.key,
        source=call.source,
        discarded=call.discarded,
        voids_route=call.voids_route,
        **fields,
    )
