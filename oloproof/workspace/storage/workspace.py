"""One workspace's store, open twice: a long write never keeps a page from reading."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cachetools import LRUCache

from oloproof.store.project import ProjectStore
from oloproof.workspace.errors import (
    NotFound,
    Refusal,
)
from oloproof.workspace.storage import (
    credentials_table,
    erased_table,
    job_files,
    jobs_table,
    leases_table,
    members_table,
    review_table,
    tokens_table,
)
from oloproof.workspace.storage.ledger import Ledger, Project, RunSummary
from oloproof_events.keys import ProjectKey
from oloproof_events.storage.store import Store
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.state import RunState

_TABLES = (
    members_table,
    tokens_table,
    credentials_table,
    erased_table,
    review_table,
    jobs_table,
    job_files,
    leases_table,
)
"""The ordinary tables that lie beside the log."""
_FOLDS_KEPT, _EVENTS_KEPT = 64, 20_000_000


def _weight(state: RunState) -> int:
    """A fold counts by its events, but at least for its share, and never for more than fits."""
    return min(max(state.length, _EVENTS_KEPT // _FOLDS_KEPT), _EVENTS_KEPT)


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

    def __init__(self, folder: Path) -> None:
        self.name, self.folder = folder.name, folder
        self.writer = _WriterStore(folder)
        for table in _TABLES:
            self.writer.query(table.SCHEMA)
        self.store = Store(folder)
        self._ledger = Ledger(Journal(self.store))
        self._folds: LRUCache[tuple[str, int], RunState] = LRUCache(_EVENTS_KEPT, _weight)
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

    def project(self, name: str) -> Project:
        with self.reading() as ledger:
            if name in ledger.projects:
                return ledger.projects[name]
        raise NotFound(f"No run of a project '{name}' has been pushed.")

    def project_names(self) -> list[str]:
        with self.reading() as ledger:
            return sorted(ledger.projects)

    def evidence(self, run: str) -> Evidence:
        with self.reading() as ledger:
            return ledger.journal.evidence(self.summary(run).id)

    def fold(self, run: str) -> RunState:
        """Shared between requests, so it must not be changed."""
        changes = self.summary(run).content_changes
        with self._folds_lock:
            state = self._folds.get((run, changes))
        return state or self.keep_fold(self.evidence(run).fold(), changes)

    def keep_fold(self, state: RunState, content_changes: int = 0) -> RunState:
        with self._folds_lock:
            self._folds[state.run, content_changes] = state
        return state


def no_such_run(run: str) -> Refusal:
    return NotFound(f"The workspace has no run {run}. Send it with `oloproof push`.")
