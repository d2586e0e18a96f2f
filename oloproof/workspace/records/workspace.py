"""One workspace's store, open twice: a long write never keeps a page from reading."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from oloproof.engine.home import Home
from oloproof.workspace.protocol import Refusal
from oloproof.workspace.records.ledger import Ledger, RunSummary
from oloproof_events.keys import ProjectKey
from oloproof_events.store import Store
from oloproof_projections.evidence import Evidence
from oloproof_projections.journal import Journal
from oloproof_projections.run_state import RunState

_FOLDS_KEPT = 24


class _OwnHome(Home):
    """It takes no project key from the environment, and seals no run by looking at a lock."""

    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        # A restored backup is not in WAL mode; and what is acknowledged must outlast a power cut.
        self.store.query("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        self.key = ProjectKey(self.store.secret)
        self.journal = Journal(self.store)


class Workspace:
    """`store` is for reading; every write goes through `writing`."""

    def __init__(self, folder: Path, schemas: Iterable[str]) -> None:
        self.name, self.folder = folder.name, folder
        self.home = _OwnHome(folder)
        for schema in schemas:
            self.home.store.query(schema)
        self.store = Store(folder)
        self._ledger = Ledger(Journal(self.store))

    def close(self) -> None:
        self.store.close()
        self.home.store.close()

    @contextmanager
    def reading(self) -> Iterator[Ledger]:
        """The ledger, up to date and held still. Keep it short: other readers wait."""
        with self.store.snapshot():
            self._ledger.refresh()
            yield self._ledger

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """All or nothing, and alone among writers, here and in other processes."""
        home = self.home
        with home.store.transaction():
            if len(home.journal.events) > home.store.end(home.store.journal).length:
                home.journal = Journal(home.store)  # it had read a write that was then undone
            yield home.store

    def summary(self, run: str) -> RunSummary:
        with self.reading() as ledger:
            if run in ledger.runs:
                return ledger.runs[run]
        raise no_such_run(run)

    def evidence(self, run: str) -> Evidence:
        with self.reading() as ledger:
            return Evidence.stored(ledger.journal, run)

    def fold(self, run: str) -> RunState:
        """Shared between requests, so it must not be changed."""
        return _folded(self, run, self.summary(run).content_changes)


def no_such_run(run: str) -> Refusal:
    return Refusal(404, f"The workspace has no run {run}. Send it with `oloproof push`.")


@lru_cache(_FOLDS_KEPT)
def _folded(space: Workspace, run: str, _content_changes: int) -> RunState:
    return space.evidence(run).fold()
