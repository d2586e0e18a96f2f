"""Hands out tasks to the workers, looking the cache up for many at a time."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from oloproof.cache.lookup import Hit
from oloproof.cache.policy import Miss, Use
from oloproof.engine.resume import ResumedWork
from oloproof.engine.task import CaseTask, TaskContext

_TASKS = 256
_BYTES = 4 << 20


class Feed:
    """`scope` is the digest of the system, or None if its outputs may never be reused."""

    def __init__(
        self,
        context: TaskContext,
        replicates: int,
        scope: bytes | None,
        resumed: ResumedWork | None,
        unfound: Miss,
    ) -> None:
        self._context, self._replicates = context, replicates
        self._scope, self._resumed, self._unfound = scope, resumed, unfound
        self._ready: deque[CaseTask] = deque()
        self._tasks: Iterator[CaseTask] = iter(())
        self._lock = threading.Lock()

    def offer(self, cases: Iterable[int]) -> None:
        replicates = range(self._replicates)
        self._tasks = self._make((case, at) for case in cases for at in replicates)

    def take(self) -> CaseTask | None:
        while True:
            try:
                return self._ready.popleft()
            except IndexError:
                with self._lock:
                    if not self._ready and not self._refill():
                        return None

    def _refill(self) -> bool:
        tasks, size = [], 0
        for task in islice(self._tasks, _TASKS):
            tasks.append(task)
            size += len(task.row) + (len(task.stored.pieces[0]) if type(task.stored) is Hit else 0)
            if size > _BYTES:
                break
        self._ready += tasks
        return bool(tasks)

    def _make(self, units: Iterator[tuple[int, int]]) -> Iterator[CaseTask]:
        context, suite, scope = self._context, self._context.suite, self._scope
        cache, digest = context.cache if scope else None, context.key.digest
        while batch := list(islice(units, _TASKS)):
            keys = [digest(scope + suite.input_digest(c) + b"%d" % at) for c, at in batch if scope]
            candidates = cache.candidates(keys, Use.execution) if cache else {}
            for place, (case, replicate) in enumerate(batch):
                key = keys[place] if keys else None
                task = CaseTask(
                    context,
                    case,
                    replicate,
                    suite.rows.data(case),
                    suite.excluded.get(case, ()),
                    key,
                    self._unfound,
                )
                if self._resumed:
                    hit, verdicts = self._resumed.results(suite.fingerprint(case), replicate)
                    if hit:
                        task.stored, task.verdicts, task.resumed = hit, verdicts, True
                if cache and key in candidates and not task.resumed:
                    task.stored = cache.take(key, candidates[key], Use.execution)
                yield task
