"""The bounded queue between the workers and the one writer."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from oloproof.store.writer import Batch
from oloproof_events.chain import BLOCK_BYTES

_BATCH_BYTES = 1024


class _Owed(threading.local):
    weight = 0
    receipt: threading.Event | None = None


class Outbox:
    """A worker may be one costly result, or one block of cheap ones, ahead of the disk. That
    bounds memory, and a kill loses at most two paid calls for each worker."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Batch | threading.Event] = SimpleQueue()
        self._owed = _Owed()
        self._closed = False
        self.post = self._queue.put
        """Queue a batch without ever waiting."""

    def put(self, batch: Batch, *, costly: bool) -> None:
        self.post(batch)
        owed = self._owed
        weight = owed.weight + _BATCH_BYTES
        for piece in batch[1]:
            weight += len(piece)
        owed.weight = weight
        if costly or weight >= BLOCK_BYTES:
            earlier, owed.receipt, owed.weight = owed.receipt, threading.Event(), 0
            self.post(owed.receipt)
            while earlier and not self._closed and not earlier.wait(0.5):
                pass

    def wake(self) -> None:
        self.post(([], []))

    @contextmanager
    def taken(self, patience_s: float) -> Iterator[list[Batch]]:
        """All that is waiting. Its workers go on once the caller has committed it."""
        items = []
        with suppress(Empty):
            items.append(self._queue.get(timeout=patience_s))
            items += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
        yield [item for item in items if isinstance(item, tuple) and item[0]]
        for item in items:
            if not isinstance(item, tuple):
                item.set()

    @property
    def empty(self) -> bool:
        return self._queue.empty()

    def close(self) -> None:
        self._closed = True
