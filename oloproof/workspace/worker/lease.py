"""Holding a lease: renewing it, sending the run as it goes, and stopping when it is lost."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any, Self, TypeVar

from oloproof.engine.control import Control
from oloproof.errors import ConfigError, OloproofError
from oloproof.workspace.client.connection import Connection, Declined, Unanswered
from oloproof.workspace.client.uploading import chunked
from oloproof.workspace.protocol.api import Done
from oloproof.workspace.protocol.jobs import (
    Beat,
    Chunk,
    JobProgress,
    Lease,
    LeaseEnding,
    Renewal,
    Secrets,
    Worker,
    progress_of,
)
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category, StopCause
from oloproof_projections.run.reader import Page
from oloproof_projections.run.redaction import redacted_lines
from oloproof_projections.run.state import RunState

T = TypeVar("T")
_BEAT_S, _RETRY_S = 1.0, 0.25
_LOST = ("lease_lost", "unauthorized")


class LeaseLost(OloproofError):
    """The job may be another worker's by now."""


class HeldLease:
    """Counting from before each renewal was sent, a worker gives a lease up no later than the
    server does, even if it can no longer hear it."""

    def __init__(self, connection: Connection, lease: Lease, worker: Worker) -> None:
        self.lease, self._connection, self._worker = lease, connection, worker
        self._until = monotonic() + worker.lease_s
        self._over = threading.Event()
        self.progress = JobProgress()
        self.on_stop: Callable[[], None] = lambda: None
        """Called, perhaps many times, once the job is cancelled or the lease is lost."""

    def __enter__(self) -> Self:
        for task in (self._keep, self._watch):
            threading.Thread(target=task, name="oloproof-lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def _watch(self) -> None:
        while not self._over.wait(0.02):
            if monotonic() > self._until:
                self.on_stop()

    def _keep(self) -> None:
        with suppress(LeaseLost, ConfigError, RuntimeError):  # the last: a closed connection
            while not self._over.wait(min(_BEAT_S, self._worker.lease_s / 5)):
                self.renew()

    def renew(self) -> None:
        """Once before any work, since a claim may be slow and does not say when its lease began."""
        asked = monotonic()
        renewal = self.call("POST", "/renewal", Renewal, Beat(self._worker, self.progress))
        self._until = asked + self._worker.lease_s
        if renewal.cancelling:
            self.on_stop()

    def call(self, method: str, path: str, kind: type[T], body: Any = None, **query: Any) -> T:
        """It outlasts a restart of the server, for as long as the lease does."""
        while monotonic() < self._until:
            try:
                path_inside = f"/leases/{self.lease.id}{path}"
                return self._connection.inside(method, path_inside, kind, body, **query)
            except Unanswered:
                pass
            except Declined as refusal:
                if refusal.code in _LOST:
                    self._until = 0
                elif refusal.status < 500:
                    raise
            sleep(_RETRY_S)
        raise LeaseLost

    def secrets(self) -> Secrets:
        return self.call("GET", "/secrets", Secrets)

    def download(self, name: str, folder: Path) -> Path:
        with (folder / name).open("wb") as file:
            while data := self.call("GET", "/files", Chunk, name=name, offset=file.tell()).data:
                file.write(data)
        return folder / name

    def end(self, ending: LeaseEnding) -> None:
        self.call("POST", "/ending", Done, ending)


class Streaming(Control):
    """Sends what each commit added before the next one is made. Calls wait for commits, so a
    worker is never more than a few results for each thread ahead of the workspace."""

    def __init__(
        self,
        held: HeldLease,
        store: Store,
        egress: Collection[Category],
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._held, self._store, self._egress, self._say = held, store, egress, say
        self._events = self._bytes = 0
        self._counted_at = 0.0
        held.on_stop = lambda: self.stop(StopCause.interrupted)

    def show_warning(self, message: str) -> None:
        self._say(message)

    def progress(self, state: RunState) -> None:
        if state.length > self._events:
            self.send(state.run)
        if monotonic() > self._counted_at + _RETRY_S:
            self._held.progress, self._counted_at = progress_of(state), monotonic()

    def send(self, run: str) -> None:
        lines = (
            redacted_lines(Page.of(run, block), self._egress)
            for block in self._store.blocks(run, self._events)
        )
        for chunk in chunked(lines):
            self._held.call("PUT", "/lines", Done, chunk, offset=self._bytes)
            self._bytes += len(chunk)
        self._events = self._store.end(run).length
