"""What the systems of one run share to record and replay their model calls."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oloproof.capture.replay import ReplayRules, ServedModels
from oloproof.engine.budget import Meter
from oloproof.engine.setup.prepare import Prepared
from oloproof.engine.setup.request import RunRequest
from oloproof.engine.workers.outbox import Outbox
from oloproof.store.project import ProjectStore
from oloproof.store.writer import Batch
from oloproof.systems.base import System
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof.cache.recordings import Recordings
    from oloproof.capture.calls import ModelCall
    from oloproof.engine.model_calls.log import CallLog


class RunCapture:
    """It loads the rest of recording only once a system calls a model."""

    def __init__(
        self,
        request: RunRequest,
        store: ProjectStore,
        prepared: Prepared,
        meter: Meter,
        strays: "deque[ModelCall]",
    ) -> None:
        self._request, self._store, self._prepared = request, store, prepared
        self._meter, self._strays = meter, strays
        self._served = ServedModels()
        self._recordings: Recordings | None = None
        self._logs: dict[Outbox, CallLog] = {}
        self._lock = threading.Lock()

    def log(self, system: System, outbox: Outbox) -> "CallLog":
        if outbox not in self._logs:
            with self._lock:
                if outbox not in self._logs:
                    self._logs[outbox] = self._new_log(system, outbox)
        return self._logs[outbox]

    def _new_log(self, system: System, outbox: Outbox) -> "CallLog":
        from oloproof.cache.recordings import Recordings
        from oloproof.engine.model_calls.log import CallLog

        rules, metrics = self._request.policy.value.rules, self._prepared.definitions.metrics
        timed = {name for name, metric in metrics.items() if metric.source == "latency_ms"}
        self._recordings = self._recordings or Recordings(
            self._store,
            self._prepared.suite.fingerprints,
            prefers_passes=all(rule.max is None for rule in rules),
            for_part=bool(self._request.part),
        )
        replay = ReplayRules(
            hosts=system.replay,
            reads_recordings=self._request.uses_cache,
            paced=any(rule.metric in timed for rule in rules),
            salt=self._store.key.digest(b"model calls"),
        )
        return CallLog(
            replay,
            self._served,
            self._recordings,
            timeout_s=system.timeout_s,
            prices=self._prepared.prices,
            meter=self._meter,
            outbox=outbox,
        )

    def strays(self, system: System, outbox: Outbox) -> Sequence[Batch]:
        """The calls outside any case that have ended since this was last asked."""
        calls = [self._strays.popleft() for _ in range(len(self._strays))]
        return [self.log(system, outbox).strays(calls)] if calls else ()

    def missed(self, outbox: Outbox) -> Sequence[Batch]:
        return [self._logs[outbox].missed()] if outbox in self._logs else ()

    def share(self, state: RunState) -> None:
        """Systems that are compared share the draws of the requests that they have in common."""
        if self._recordings and len(self._prepared.systems) > 1:
            self._recordings.share(state)
