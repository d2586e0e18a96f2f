"""What a stored run's first event says, without reading the run."""

from contextlib import suppress

from oloproof_events.errors import VerificationError
from oloproof_events.run import RunStarted
from oloproof_events.storage.store import Store
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import READER


def run_start(store: Store, run: str) -> RunStarted | None:
    """The event is unchecked, so it is only for showing and choosing runs."""
    with suppress(VerificationError):
        started = READER.event(run, 1, store.block_at(run, 1).lines[0])
        return started if isinstance(started, RunStarted) else None
    return None


def is_made_without_file(journal: Journal, run: str) -> bool:
    """Whether the SDK or `eval` made it. The first event of a format-1 run does not tell."""
    if journal.entries[run].opened.imported or not (started := run_start(journal.store, run)):
        return False
    return started.checks > 1 and started.system.was_called and not started.written
