"""The record of what one system uses in one run, and of the state in which it found each thing."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from time import monotonic, time_ns

from oloproof.cache.dependencies import (
    ACTS,
    DONE,
    OWN_OUTPUT,
    PATHS,
    UNSEEN_READERS,
    Dependency,
    Kind,
    Subject,
)
from oloproof.cache.tracking.chroma import is_in_chroma_store
from oloproof.cache.tracking.hooks import unheard
from oloproof.cache.tracking.places import project_path
from oloproof.cache.tracking.project_files import data_files
from oloproof.cache.tracking.states import stamp_of, state_of
from oloproof.cache.tracking.variables import is_ambient, settings_fields, spelt_in
from oloproof_events.run import OnlyFor

_WIDTH = {OnlyFor.judgment: 0, OnlyFor.generate: 1, None: 2}
_POLL_S = 0.05
_POLL_SHARE = 0.02
"""The most of a run's time that is spent on looking at files which are read unseen."""


class UsageRecord:
    """Threads may share it. `seen` only grows once the run has begun."""

    def __init__(
        self, root: Path, keyed: Callable[[bytes], bytes], not_data: Collection[Path] = ()
    ) -> None:
        self.root, self.keyed = root, keyed
        self.seen: list[Dependency] = []
        self.latest: dict[Subject, Dependency] = {}
        self.written: set[str] = set()
        """The names of the files that the system has written through Python."""
        with unheard():
            self.environment = os.environ.copy()
        self._not_data = set(map(self.name_of, not_data))
        self._began = time_ns()
        self._looks: dict[Subject, tuple[object, bytes]] = {}
        self._being_written: dict[Subject, bytes | None] = {}
        """With the state in which the system found each, if it had looked."""
        self._polled: dict[Subject, object] = {}
        self._declared: set[str] = set()
        self._next_poll = 0.0
        self._data_files: list[str] | None = None

    def name_of(self, path: str | Path) -> str:
        return project_path(self.root, path)

    def _stamp(self, name: str) -> tuple[int, int, int] | None:
        with unheard():
            return stamp_of(os.path.join(self.root, name))

    def look(self, kind: Kind, name: str) -> bytes:
        """Its keyed state now. A file is read again only if it has been written since."""
        with unheard():
            stamp = self._stamp(name) if kind in PATHS else None
            known = self._looks.get((kind, name))
            if not known or known[0] != stamp:
                state = self.keyed(state_of(kind, name, self.root, self.environment))
                known = self._looks[kind, name] = stamp, state
        return known[1]

    def state(self, kind: Kind, name: str) -> bytes:
        """As the running system has it, or else as it now is."""
        latest = self.latest.get((kind, name))
        return (latest and latest.state) or self.look(kind, name)

    def covers(self, kind: Kind, name: str, reach: OnlyFor | None) -> bool:
        latest = self.latest.get((kind, name))
        return latest is not None and _WIDTH[latest.reach] >= _WIDTH[reach]

    def note(self, new: Dependency) -> None:
        old = self.latest.get(new.subject)
        if new.subject in self._being_written or (old and old.state == OWN_OUTPUT):
            return
        if old and old.state == new.state and _WIDTH[old.reach] >= _WIDTH[new.reach]:
            return
        if new.state is None:
            self._being_written[new.subject] = old.state if old else None
        self.seen.append(new)
        self.latest[new.subject] = new
        with unheard():
            if new.kind is Kind.scan:
                self._use_every_variable(new.reach)
            elif new.kind in UNSEEN_READERS:
                self.use(Kind.working_folder, "", new.reach)
                self._use_every_data_file(new.reach)

    def forget(self, subjects: Collection[Subject]) -> None:
        """Only before the run has begun."""
        self.seen = [d for d in self.seen if d.subject not in subjects]
        self.latest = {s: d for s, d in self.latest.items() if s not in subjects}

    def use(self, kind: Kind, name: str = "", reach: OnlyFor | None = None) -> None:
        """A path that is edited during the run gets two states, and no later run matches both."""
        if (kind, name) not in self._being_written:
            self.note(
                Dependency(kind, name, DONE if kind in ACTS else self.look(kind, name), reach)
            )

    def use_unseen(self, kind: Kind, name: str, reach: OnlyFor | None = None) -> None:
        """For a file whose reads and writes we do not hear of, and so keep looking at."""
        self._polled.setdefault((kind, name), self._stamp(name))
        self.use(kind, name, reach)

    def use_declared(self, name: str) -> None:
        """A file in `code_paths`. If it changes during the run, that is the user's edit."""
        self._declared.add(name)
        self.use_unseen(Kind.file, name)

    def variables(self, used: Iterable[Dependency]) -> list[str]:
        """All that a scan of the environment depends on, in a system that has `used` these."""
        with unheard():
            fields = settings_fields(source_files(self.root, used))
        return sorted(name for name in self.environment if name in fields or not is_ambient(name))

    def _use_every_variable(self, reach: OnlyFor | None) -> None:
        names = self.variables(self.seen[:])
        settings = spelt_in(source_files(self.root, self.seen[:]), names)
        for name in names:
            self.use(Kind.variable if name in settings else Kind.scanned_variable, name, reach)

    def data_files(self) -> list[str]:
        """All that a child process or native code depends on."""
        if self._data_files is None:
            with unheard():
                self._data_files = data_files(self.root, self._not_data)
        return self._data_files

    def leave_out_data(self, paths: Collection[Path]) -> None:
        """Only before the run has begun. `paths` have their links resolved."""
        with unheard():
            real_root = self.root.resolve()
            self._not_data.update(project_path(real_root, path) for path in paths)
            if (listed := self._data_files) is None:
                return
            self._data_files = None
            gone = {(Kind.data, name) for name in set(listed).difference(self.data_files())}
            self.forget(gone)
            self._polled = {s: stamp for s, stamp in self._polled.items() if s not in gone}
            for reader in [d for d in self.seen if d.kind in UNSEEN_READERS]:
                self._use_every_data_file(reader.reach)

    def _use_every_data_file(self, reach: OnlyFor | None) -> None:
        for name in self.data_files():
            if name in self.written:
                self.note(Dependency(Kind.data, name, OWN_OUTPUT))
                continue
            if self.was_touched(name):  # before our first look, so the next poll must notice it
                self._polled.setdefault((Kind.data, name), None)
            self.use_unseen(Kind.data, name, reach)

    def was_touched(self, name: str) -> bool:
        """Whether the file has been written since this record began."""
        stamp = self._stamp(name)
        return any(self._began < time <= time_ns() for time in stamp[1:]) if stamp else False

    def wrote(self, name: str) -> None:
        """Called just before the system writes, renames or removes this file."""
        if name in self.written:
            return
        self.written.add(name)
        changing = [(Kind.file, name), (Kind.presence, name)]
        if not self._stamp(name):
            changing.append((Kind.folder, os.path.dirname(name) or "."))
        for subject in changing:
            if subject in self.latest:
                self.note(Dependency(*subject, None))
        if self._data_files is not None and not os.path.isabs(name):
            self.note(Dependency(Kind.data, name, OWN_OUTPUT))

    def poll(self) -> None:
        """Look now and then, so that even a killed run's log says what its system was writing."""
        if self._polled and (start := monotonic()) >= self._next_poll:
            self._look_at_polled()
            self._next_poll = start + max(_POLL_S, (monotonic() - start) / _POLL_SHARE)

    def _look_at_polled(self) -> None:
        with unheard():
            for (kind, name), before in list(self._polled.items()):
                stamp, latest = self._stamp(name), self.latest.get((kind, name))
                if stamp == before or not (latest and latest.state):
                    continue
                self._polled[kind, name] = stamp
                touched_by_reading = name.endswith("-wal") or is_in_chroma_store(self.root / name)
                if touched_by_reading and self.look(kind, name) == latest.state:
                    continue
                self.use(Kind.rewrite, name, latest.reach)
                if name in self._declared:
                    self.use(kind, name)
                else:
                    self.note(Dependency(kind, name, None))

    def settle(self) -> None:
        """At the end of the run: note the state in which the system left what it wrote."""
        self._look_at_polled()
        being_written, self._being_written = self._being_written, {}
        for (kind, name), before in list(being_written.items()):
            self.use(kind, name)
            if before and before != self.state(kind, name):
                self.use(Kind.rewrite, name)


def source_files(root: Path, used: Iterable[Dependency]) -> set[Path]:
    return {root / d.name for d in used if d.kind is Kind.file and d.name.endswith(".py")}
