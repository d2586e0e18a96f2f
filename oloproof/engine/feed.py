"""Hands out jobs to the workers, looking the cache up for many at a time."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from oloproof.cache.lookup import Hit
from oloproof.calls import Steps
from oloproof.engine.resume import Inheritance
from oloproof.engine.task import Bench, Job

_JOBS = 256
_BYTES = 4 << 20


class Feed:
    """`scope` is the digest of the system, or None if its outputs may never be reused."""

    def __init__(
        self,
        bench: Bench,
        replicates: int,
        scope: bytes | None,
        inheritance: Inheritance | None,
        no_cache_reason: str | None,
    ) -> None:
        self._bench, self._replicates = bench, replicates
        self._scope, self._inheritance, self._no_cache_reason = scope, inheritance, no_cache_reason
        self._ready: deque[Job] = deque()
        self._jobs: Iterator[Job] = iter(())
        self._lock = threading.Lock()

    def offer(self, cases: Iterable[int]) -> None:
        self._jobs = self._make((case, at) for case in cases for at in range(self._replicates))

    def take(self) -> Steps[None] | None:
        while True:
            try:
                return self._ready.popleft().run()
            except IndexError:
                with self._lock:
                    if not self._ready and not self._refill():
                        return None

    def _refill(self) -> bool:
        jobs, size = [], 0
        for job in islice(self._jobs, _JOBS):
            jobs.append(job)
            size += len(job.row) + (len(job.found.pieces[0]) if isinstance(job.found, Hit) else 0)
            if size > _BYTES:
                break
        self._ready += jobs
        return bool(jobs)

    def _make(self, units: Iterator[tuple[int, int]]) -> Iterator[Job]:
        bench, suite, scope = self._bench, self._bench.suite, self._scope
        reuse, digest = bench.reuse if scope else None, bench.key.digest
        while batch := list(islice(units, _JOBS)):
            keys = [digest(scope + suite.input_digest(c) + b"%d" % at) for c, at in batch if scope]
            candidates = reuse.candidates(keys) if reuse else {}
            for place, (case, replicate) in enumerate(batch):
                key = keys[place] if keys else None
                job = Job(
                    bench,
                    case,
                    replicate,
                    suite.rows.data(case),
                    suite.excluded.get(case, ()),
                    key,
                    self._no_cache_reason,
                )
                if self._inheritance:
                    hit, judgments = self._inheritance.results(suite.ids[case], replicate)
                    if hit:
                        job.found, job.inherited = hit, judgments
                if reuse and key in candidates and job.inherited is None:
                    job.found = reuse.take(key, candidates[key], "execution")
                yield job
