"""A server's data folder: one store for each workspace, sharing nothing."""

import re
import threading
from pathlib import Path

from oloproof.errors import ConfigError, nearest
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    Conflict,
)
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.storage.store import FILE_NAME
from oloproof_events.workspace import WorkspaceCreated

_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._workspaces = folder / "workspaces"
        self._open: dict[str, Workspace] = {}
        self._lock = threading.RLock()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    @property
    def address(self) -> str:
        """Where the server last said it was, for the links that `admin` prints."""
        file = self.folder / "address"
        return file.read_text("utf-8") if file.exists() else "http://127.0.0.1:8700"

    @address.setter
    def address(self, url: str) -> None:
        (self.folder / "address").write_text(url, "utf-8")

    def names(self) -> list[str]:
        folders = (store.parent.name for store in self._workspaces.glob(f"*/{FILE_NAME}"))
        return sorted(filter(_NAME.fullmatch, folders))

    def find(self, name: str) -> Workspace | None:
        """It also finds one that another process has just added."""
        if name not in self._open and _NAME.fullmatch(name):
            with self._lock:
                if name not in self._open and (self._workspaces / name / FILE_NAME).exists():
                    self._open[name] = Workspace(self._workspaces / name)
        return self._open.get(name)

    def get(self, name: str) -> Workspace:
        if space := self.find(name.lower()):
            return space
        raise ConfigError(
            f"{self.folder} has no workspace '{name}'.{nearest(name, self.names())} "
            "`oloproof admin workspace add NAME` makes one."
        )

    def add(self, name: str, by: str) -> Workspace:
        name = name.lower()
        if not _NAME.fullmatch(name):
            raise ConfigError("A workspace's name has up to 40 letters, digits and hyphens.")
        with self._lock:
            if self.find(name):
                raise Conflict(f"There is a workspace '{name}' already.")
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            space = self._open[name] = Workspace(self._workspaces / name)
        with space.writing() as store:
            store.record(WorkspaceCreated(at=now(), by=by))
        return space

    def back_up(self, target: Path) -> None:
        """A data folder of its own, with each workspace as of one moment. Pushes go on."""
        if target.exists() and any(target.iterdir()):
            raise ConfigError(f"{target} is not empty. Name a new folder for the backup.")
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in self.names():
            draft = target / "workspaces" / name / "unfinished"
            draft.parent.mkdir(mode=0o700, parents=True)
            self.get(name).store.query("VACUUM INTO ?", str(draft))
            draft.replace(draft.with_name(FILE_NAME))
