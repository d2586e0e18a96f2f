"""Hosts on the workers of a Dask cluster. Dask carries batches of calls, and replaces lost ones."""

import secrets
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import structs

from oloproof.cache.dependencies import Dependency
from oloproof.config.location import project_file
from oloproof.engine.remote.host import Host
from oloproof.engine.remote.messages import CallRequest, CallResult, LoadRequest
from oloproof.errors import ConfigError

_BATCH_S = 0.2
"""Calls are batched up to about this much work, which hides Dask's cost for each task."""
_LARGEST_BATCH = 64
_MOST_IN_FLIGHT = 1024
_CONNECT_S = 10
_NO_WORKER_S = 15.0
"""How long a run waits for a worker to restart or join, after the last one has gone."""

HostReply = tuple[CallResult, str, Sequence[Dependency]]
_hosts: dict[tuple[str, int], tuple[Host, str]] = {}
"""On a worker: a host for each run and thread, so each run loads the code afresh."""


def _work(
    run: str, order: LoadRequest, asks: list[CallRequest]
) -> tuple[list[CallResult], str, list[Dependency]]:
    from distributed import get_worker

    seat = run, threading.get_ident()
    if seat not in _hosts:
        # A worker that was started in a copy of the project uses it; any other, the run's own path.
        own = project_file()
        root = str(own.parent) if own.exists() or not Path(order.root).is_dir() else order.root
        name = f"the worker {get_worker().address}#{secrets.token_hex(8)}"
        _hosts[seat] = Host(structs.replace(order, root=root), root), name
    host, name = _hosts[seat]
    return [host.ask(ask) for ask in asks], name, host.used


def _release(run: str) -> None:
    for seat in [seat for seat in list(_hosts) if seat[0] == run]:
        _hosts.pop(seat)[0].close()


class Cluster:
    def __init__(self, order: LoadRequest, address: str) -> None:
        try:
            distributed = import_module("distributed")
        except ImportError:
            raise ConfigError(
                "--cluster needs the `cluster` extra. Install Oloproof as `PATH[cluster]`."
            ) from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
            self._client.wait_for_workers(1, timeout=_CONNECT_S)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask scheduler with a worker answers at {address} ({error}). Start "
                "`dask scheduler`, and `dask worker ADDRESS`."
            ) from None
        # Twice the threads, so that a worker has its next batch when it finishes one.
        lanes = min(2 * sum(self._client.nthreads().values()), _MOST_IN_FLIGHT)
        self.concurrency = min(lanes * _LARGEST_BATCH, _MOST_IN_FLIGHT)
        self._order, self._run = order, secrets.token_hex(8)
        self._waiting: SimpleQueue[tuple[CallRequest, Future[HostReply]]] = SimpleQueue()
        self._size, self._largest = 1, self.concurrency // lanes
        self._worker_seen_at = time.monotonic()
        threading.Thread(target=self._watch_workers, daemon=True).start()
        for _ in range(lanes):
            threading.Thread(target=self._carry, daemon=True).start()

    def ask(self, ask: CallRequest) -> HostReply:
        reply: Future[HostReply] = Future()
        self._waiting.put((ask, reply))
        return reply.result()

    def _watch_workers(self) -> None:
        """In a thread of its own, since a scheduler that hangs never answers."""
        while self._client.status != "closed":
            with suppress(Exception):
                if self._client.nthreads():
                    self._worker_seen_at = time.monotonic()
            time.sleep(1)

    @property
    def _deserted(self) -> bool:
        return time.monotonic() > self._worker_seen_at + _NO_WORKER_S

    def _result(self, task: Any) -> Any:
        """Dask itself would wait for ever for another worker."""
        while True:
            try:
                return task.result(timeout=1)
            except TimeoutError:
                if task.status == "error":  # the task's own
                    raise
            if self._deserted:
                raise ConnectionError(f"it has had no worker for {_NO_WORKER_S:g} s")

    def _carry(self) -> None:
        while True:
            batch = [self._waiting.get()]
            with suppress(Empty):
                while len(batch) < self._size:
                    batch.append(self._waiting.get_nowait())
            asks = [ask for ask, _ in batch]
            try:
                task = self._client.submit(_work, self._run, self._order, asks, pure=False)
                answers, host, used = self._result(task)
            except BaseException as error:
                lost = ConfigError(
                    f"The cluster failed ({type(error).__name__}: {error}). Check that its "
                    "workers are up and have Oloproof; `oloproof resume` keeps the finished work."
                )
                for _, reply in batch:
                    reply.set_exception(lost)
                continue
            each = sum(answer.seconds for answer in answers) / len(answers)
            self._size = max(1, min(int(_BATCH_S / (each + 1e-6)), self._largest))
            for (_, reply), answer in zip(batch, answers, strict=True):
                reply.set_result((answer, host, used))

    def close(self) -> None:
        if self._client.status == "running" and not self._deserted:
            self._client.run(_release, self._run, on_error="ignore")
        self._client.close()
