"""A project's store, opened: its log, its journal and its key."""

import os
from contextlib import suppress
from pathlib import Path

from oloproof.errors import ConfigError, VerificationError
from oloproof.files.folders import STORE_FOLDER
from oloproof.store.writer import RunWriter, run_lock
from oloproof_events.keys import ProjectKey
from oloproof_events.storage.store import FILE_NAME, Store
from oloproof_events.vocabulary import RunStatus, StopCause
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.state import RunState

KEY_VARIABLE = "OLOPROOF_PROJECT_KEY"
SHORTEST_KEY = 16


def store_folder(root: Path) -> Path:
    named = os.environ.get("OLOPROOF_HOME")
    return Path(named).expanduser().absolute() if named else root / STORE_FOLDER


def has_store(root: Path) -> bool:
    return (store_folder(root) / FILE_NAME).exists()


class ProjectStore(Store):
    """Opening it seals any run whose process has died, unless it is read-only."""

    def __init__(self, folder: Path) -> None:
        secret = os.environ.get(KEY_VARIABLE, "").strip()
        if 0 < len(secret) < SHORTEST_KEY:
            raise ConfigError(
                f"{KEY_VARIABLE} is shorter than {SHORTEST_KEY} characters, so it could be "
                "guessed. Use what `oloproof key` prints."
            )
        super().__init__(folder)
        ignore = folder / ".gitignore"
        if folder.name == STORE_FOLDER and not (self.read_only or ignore.exists()):
            with suppress(OSError):
                ignore.write_text("*\n", "utf-8")
        self.key = ProjectKey(secret or self.secret)
        self.journal = Journal(self)
        self.seal_abandoned()

    @classmethod
    def of(cls, root: Path, *, create: bool = False) -> "ProjectStore":
        folder = store_folder(root)
        if not create and not has_store(root):
            raise ConfigError(f"There is no store in {folder} yet. Make a run with `oloproof run`.")
        store = cls(folder)
        if create and store.read_only:
            store.close()
            raise store.not_writable()
        return store

    def evidence(self, name: str) -> Evidence:
        return self.journal.evidence(self.journal.resolve(name))

    def fold(self, name: str) -> RunState:
        return self.evidence(name).fold()

    def seal_abandoned(self) -> None:
        if self.read_only:
            return
        for run in [run for run, entry in self.journal.runs.items() if not entry.closed]:
            lock = run_lock(self, run)
            if lock is None:
                continue
            # A damaged run stays open, and fails its check wherever it is read.
            with lock, suppress(VerificationError):
                if not self.journal.runs[run].closed:
                    writer = RunWriter.reopened(self, self.journal.evidence(run))
                    writer.seal(RunStatus.RUN_ERROR, StopCause.killed)
