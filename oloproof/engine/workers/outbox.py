"""The bounded queue between the workers and the one writer."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from oloproof.store.writer import Batch
from oloproof_events.chain import BLOCK_BYTES

_BATCH_BYTES = 1024


class _Owed(threading.local):
    weight = 0
    receipt: threading.Event | None = None


class Outbox:
    """A worker may be one costly result, or one block of cheap ones, ahead of the disk. That
    bounds memory, and a kill loses at most two paid calls for each worker.

    Cheap results do not wake the writer, which finds them at its next look. Committing each by
    itself would cost more than making it again.
    """

    def __init__(self) -> None:
        self._batches: deque[Batch] = deque()
        self._receipts: deque[threading.Event] = deque()
        self._wanted = threading.Event()
        self._owed = _Owed()
        self._closed = False
        self.post = self._batches.append
        """Queue a batch without ever waiting."""
        self.wake = self._wanted.set

    def put(self, batch: Batch, *, costly: bool) -> None:
        self.post(batch)
        owed = self._owed
        weight = owed.weight + _BATCH_BYTES
        for piece in batch[1]:
            weight += len(piece)
        owed.weight = weight
        if costly or weight >= BLOCK_BYTES:
            earlier, owed.receipt, owed.weight = owed.receipt, threading.Event(), 0
            self._receipts.append(owed.receipt)
            self.wake()
            while earlier and not self._closed and not earlier.wait(0.5):
                pass

    @contextmanager
    def taken(self, patience_s: float) -> Iterator[list[Batch]]:
        """All that is waiting. Its workers go on once the caller has committed it."""
        self._wanted.wait(patience_s)
        self._wanted.clear()
        # Receipts first, since each was queued after the batches that it is for.
        receipts = [self._receipts.popleft() for _ in range(len(self._receipts))]
        batches = [self._batches.popleft() for _ in range(len(self._batches))]
        yield [batch for batch in batches if batch[0]]
        for receipt in receipts:
            receipt.set()

    @property
    def empty(self) -> bool:
        return not self._batches

    def close(self) -> None:
        self._closed = True
