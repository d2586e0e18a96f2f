"""The model calls of one attempt at a case, or at one stage of it."""

import threading
from collections.abc import Callable, Iterable
from hashlib import blake2b
from time import perf_counter
from typing import Any, Protocol

from msgspec import Struct, structs

from oloproof.capture.calls import ModelCall, Recording
from oloproof.capture.keys import HALF_KEY, short_digest
from oloproof.capture.replay import ReplayRules, ServedModels
from oloproof.capture.scope import Strays
from oloproof.capture.spans import Span, from_sdk
from oloproof_events.model_calls import ModelCallStatus
from oloproof_events.run import Source

Interval = tuple[float, float]


class ReplayInterrupt(BaseException):
    """Unwinds the app's function when the tape has settled how its attempt ends. It is no
    `Exception`, so that a client's retry loop lets it through."""


class OpenCall(Protocol):
    def cut_off(self, timed_out: bool) -> None: ...


class TapeResult(Struct, kw_only=True):
    """One attempt at a case, as the tape saw it. It can be sent between processes."""

    calls: list[ModelCall] = []
    spans: list[Span] = []
    added_ms: float = 0.0
    """What turns the measured latency into the one that live calls would have given."""
    timed_out: bool = False
    """It overran its limit, or would have if the replayed calls had taken their time."""
    failure_stands: bool = False
    """The case did not pass and its recording was erased, so a live call would be a redraw."""
    repeat: bool = False
    """Replay got in the app's way, so the function must be called again."""
    complete: bool = True
    """False if a call that belongs to no case started meanwhile, since it may be this case's."""

    @property
    def met_outage(self) -> bool:
        """Whether some request met an outage on its last try."""
        last = {(call.url, call.request): call.status for call in self.calls}
        return ModelCallStatus.OUTAGE in last.values()


class TapeMemory(Struct):
    """What one attempt passes on to the next."""

    keys: set[bytes] = set()
    refused_sources: set[Source] = set()
    refused_routes: set[bytes] = set()
    standing_sources: set[Source] = set()
    """Recorded time-outs that are replayed although their limit has been raised."""


class TapeSetup(Struct, frozen=True, kw_only=True):
    rules: ReplayRules
    served: ServedModels
    slot: bytes
    """The digest of the case's input, which copy of it, the replicate and the stage."""
    recordings: Callable[[bytes], Iterable[Recording]]
    """Those under a key, in the order in which they are to be tried."""
    recorded_keys: Callable[[bytes], list[bytes]]
    """The keys that a slot has recordings under."""
    timeout_s: float


class Tape:
    def __init__(
        self, setup: TapeSetup, memory: TapeMemory, started: float, strays_before: int
    ) -> None:
        self.rules, self.served, self.recordings = setup.rules, setup.served, setup.recordings
        self.timeout_s, self.memory = setup.timeout_s, memory
        self.result = TapeResult()
        self.closed = False
        self.open_calls: list[OpenCall] = []
        self.spans: list[Any] = []
        self.reply_ids: dict[str, ModelCall] = {}
        self.skipped: list[Interval] = []
        """When each replayed call began and ended in its recording, unless it was waited out."""
        self.timers: dict[Any, list[Interval]] = {}
        """Of those, the ones that were skipped under each timer of the app's event loop."""
        self.checking: list[Interval] = []
        """When the case waited for us: for recordings to be read, or for a served-model check."""
        self.redrawn: list[tuple[ModelCall, Recording]] = []
        """Live calls that count only if they outlast the time-out that each replaces."""
        self._slot, self._started, self._strays_before = setup.slot, started, strays_before
        self._keys = set(memory.keys)
        self._lock = threading.Lock()

    def now_ms(self) -> float:
        return (perf_counter() - self._started) * 1000

    def added_ms(self) -> float:
        return covered_ms(self.skipped) - covered_ms(self.checking)

    def key_for(self, request: bytes) -> bytes:
        """Each call takes the lowest number that no equal request has, and so a draw of its own."""
        request = blake2b(request, digest_size=32).digest()
        with self._lock:
            number = 0
            while (key := self._key(request, number)) in self._keys:
                number += 1
            self._keys.add(key)
        return key

    def _key(self, request: bytes, number: int) -> bytes:
        data = b"%b %d %b" % (self._slot, number, request)
        return self._slot[:HALF_KEY] + short_digest(self.rules.salt, data)

    def give_back(self, key: bytes) -> None:
        """After an outage, the client's next try is the same draw."""
        self._keys.discard(key)

    def notice_ids(self, text: str) -> None:
        """A live request that names an earlier reply needs the server to have sent that reply."""
        for reply_id, call in list(self.reply_ids.items()):
            if reply_id not in text:
                continue
            call.voids_route = True
            if call.source:
                self.memory.refused_routes.add(call.route)
                self.result.repeat = True
                raise ReplayInterrupt

    def close(self, *, timed_out: bool) -> TapeResult:
        result, self.closed = self.result, True
        result.timed_out |= timed_out
        for unfinished in self.open_calls[:]:
            unfinished.cut_off(timed_out)
        result.added_ms = self.added_ms()
        result.complete &= Strays.count == self._strays_before
        limit_ms = self.timeout_s * 1000
        if timed_out:
            self._blame_the_time_limit(limit_ms)
            # Our own waits must not be what makes a case time out.
            result.repeat |= covered_ms(self.checking) > limit_ms / 10
        elif self.skipped and self.now_ms() + result.added_ms > limit_ms:
            result.timed_out = True
        for call, earlier in self.redrawn:
            if call.status is ModelCallStatus.OK and call.latency_ms < earlier.latency_ms:
                self.memory.standing_sources.add(earlier.source)
                result.repeat = True
        if result.repeat:
            result.calls = [call for call in result.calls if not call.source]
            for call in result.calls:
                call.key, call.discarded = None, True
        else:
            self.memory.keys = self._keys
        if self.spans:
            result.spans = from_sdk(self.spans, self._started)
        return result

    def _blame_the_time_limit(self, limit_ms: float) -> None:
        """We cancel an async case that times out, which its calls took for the app's own doing."""
        for call in self.result.calls:
            at_the_limit = call.sent_ms + call.latency_ms > limit_ms * 0.9
            if call.status is ModelCallStatus.ABANDONED and not call.source and at_the_limit:
                call.status = ModelCallStatus.TIMEOUT
                call.reply = structs.replace(call.reply, timeout_s=self.timeout_s)


def covered_ms(intervals: list[Interval]) -> float:
    """The time that the intervals cover, counting overlaps once."""
    total = reached = 0.0
    for start, end in sorted(intervals):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
