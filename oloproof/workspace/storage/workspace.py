"""One workspace's store, open twice: a long write never keeps a page from reading."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from oloproof.store.project import ProjectStore
from oloproof.workspace.protocol.messages import Refusal
from oloproof.workspace.storage.ledger import Ledger, RunSummary
from oloproof_events.keys import ProjectKey
from oloproof_events.storage.store import Store
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.state import RunState

_FOLDS_KEPT, _EVENTS_KEPT = 64, 20_000_000


class _WriterStore(ProjectStore):
    """It takes no project key from the environment, and seals no run by looking at a lock."""

    def __init__(self, folder: Path) -> None:
        Store.__init__(self, folder)
        # A restored backup is not in WAL mode; and what is acknowledged must outlast a power cut.
        self.query("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        self.key = ProjectKey(self.secret)
        self.journal = Journal(self)


class Workspace:
    """`store` is for reading; every write goes through `writing`."""

    def __init__(self, folder: Path, schemas: Iterable[str]) -> None:
        self.name, self.folder = folder.name, folder
        self.writer = _WriterStore(folder)
        for schema in schemas:
            self.writer.query(schema)
        self.store = Store(folder)
        self._ledger = Ledger(Journal(self.store))
        self._folds: dict[tuple[str, int], RunState] = {}
        self._folds_lock, self._write_lock = threading.Lock(), threading.RLock()

    def close(self) -> None:
        self.store.close()
        self.writer.close()

    @contextmanager
    def alone(self) -> Iterator[ProjectStore]:
        """For work that makes its own transactions."""
        with self._write_lock:
            yield self.writer

    @contextmanager
    def reading(self) -> Iterator[Ledger]:
        """The ledger, up to date and held still. Keep it short: other readers wait."""
        with self.store.snapshot():
            self._ledger.catch_up()
            yield self._ledger

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """All or nothing, and alone among writers, here and in other processes.

        What was recorded is read back before it commits: msgspec checks nothing as it writes, and
        one event that cannot be read would close the whole journal.
        """
        with self.alone() as store, store.transaction():
            yield store
            store.journal.check()

    def summary(self, run: str) -> RunSummary:
        with self.reading() as ledger:
            if run in ledger.runs:
                return ledger.runs[run]
        raise no_such_run(run)

    def evidence(self, run: str) -> Evidence:
        with self.reading() as ledger:
            return ledger.journal.evidence(self.summary(run).id)

    def fold(self, run: str) -> RunState:
        """Shared between requests, so it must not be changed."""
        changes = self.summary(run).content_changes
        with self._folds_lock:
            state = self._folds.get((run, changes))
        return self.keep_fold(state or self.evidence(run).fold(), changes)

    def keep_fold(self, state: RunState, content_changes: int = 0) -> RunState:
        """The latest stay, up to a number of runs and of events in all."""
        folds = self._folds
        with self._folds_lock:
            folds.pop((state.run, content_changes), None)
            while folds and (
                len(folds) >= _FOLDS_KEPT
                or state.length + sum(kept.length for kept in folds.values()) > _EVENTS_KEPT
            ):
                del folds[next(iter(folds))]
            folds[state.run, content_changes] = state
        return state


def no_such_run(run: str) -> Refusal:
    return Refusal(404, f"The workspace has no run {run}. Send it with `oloproof push`.")
