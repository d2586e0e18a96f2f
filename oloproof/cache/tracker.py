"""Keeps what a system is seen to use: modules, files, folders, variables, child processes.

It cannot see what C extensions or child processes read, nor what was read before it began.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from oloproof.cache.callers import Callers
from oloproof.cache.dependencies import (
    LIBRARIES,
    OWN_PACKAGES,
    SITE,
    VARIABLE_NAMES,
    WORKING_FOLDER,
    Dependency,
    file_state,
    project_path,
    state_of,
)
from oloproof.cache.hooks import CHILDREN, first_seen, unheard
from oloproof.systems.base import System
from oloproof.systems.recorder import current_stage
from oloproof_events.run import DependencyKind, Reach

_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_WIDTH = {"judgment": 0, "generate": 1, None: 2}
_VOLATILE = ("/proc/", "/sys/", "/dev/")

_earlier_reads: dict[tuple[Path, str], list[Dependency]] = {}
"""By project and system: what it used in this process before, and may have kept in memory."""


class Tracker:
    """`seen` only grows once a run has begun. The thread that made it is ours, and is not watched
    unless it imports."""

    def __init__(self, root: Path, store: Path, keyed: Callable[[bytes], bytes]) -> None:
        self.seen: list[Dependency] = []
        self.at_load: list[Dependency] = []
        """What the system used before its first call. An earlier run must have used all of it."""
        self.own_thread: int | None = threading.get_ident()
        self.paused = False
        """Another system of the run is being called."""
        self.trusts_children = False
        self._root, self.keyed = root, keyed
        self._inside = os.path.join(root, "")
        self._unwatched = (*LIBRARIES, *_VOLATILE, os.path.join(store, ""))
        with unheard():
            self._environment = os.environ.copy()
        self._environment[VARIABLE_NAMES] = " ".join(sorted(self._environment))
        self._environment[WORKING_FOLDER] = self.name_of(os.getcwd())
        self._latest: dict[tuple[DependencyKind, str], Dependency] = {}
        self._present: dict[tuple[DependencyKind, str], bytes] = {}
        self._stamps: dict[str, object] = {}
        self._made: set[str] = set()
        self._callers = Callers()
        self._earlier = set(sys.modules)
        self._scanned: set[str] = set()

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Watch our own thread too, while it runs the user's code."""
        self.own_thread = None
        try:
            yield
        finally:
            self.own_thread = threading.get_ident()

    def load(self, make: Callable[[], System]) -> System:
        """Make a system, and note all that is known of it before its first call."""
        with self.importing():
            system = make()
        files = [file for file, _ in system.sources]
        self._callers.app += tuple(
            folder + Path(os.path.relpath(file, folder)).parts[0]
            for file in files
            for folder in SITE
            if str(file).startswith(folder)
        )
        self.scan_modules()
        for file, stage in system.sources:
            if stage:  # the module that only puts the stages together has to name it
                self.narrow(file, "generate", named_by=set(files[:1]) - set(files[1:]))
        for file in system.code_paths:
            self._use("file", self.name_of(file))
        self.trusts_children = bool(system.code_paths)
        self.at_load = [d for d in self._latest.values() if d.state and d.kind != "process"]
        for old in _earlier_reads.get((self._root, system.name), ()):
            self.note(old._replace(state=self.state(old.kind, old.name)))
        return system

    def remember(self, system: System) -> None:
        kept = [d for d in self._latest.values() if d.state and d.kind in ("file", "variable")]
        _earlier_reads[self._root, system.name] = kept

    def narrow(self, path: Path, reach: Reach, named_by: Collection[Path] = ()) -> None:
        """Before the run: this module counts only for `reach`, unless another might import it."""
        name, word = self.name_of(path), re.compile(rb"\b%b\b" % re.escape(path.stem.encode()))
        others = {n for kind, n in self._latest if kind == "file" and n.endswith(".py")}
        others -= {name, *map(self.name_of, named_by)}
        files = [file for other in others if (file := self._root / other).is_file()]
        known = self._latest.get(("file", name))
        if (
            known
            and path.stem != "__init__"
            and not any(word.search(f.read_bytes()) for f in files)
        ):
            self.seen = [d for d in self.seen if (d.kind, d.name) != ("file", name)]
            del self._latest["file", name]
            self.note(known._replace(reach=reach))

    def name_of(self, path: str | Path) -> str:
        return project_path(self._root, path)

    def state(self, kind: DependencyKind, name: str) -> bytes:
        """As the running system has it, or else as it now is."""
        latest = self._latest.get((kind, name))
        if latest and latest.state and kind != "process":
            return latest.state
        if (kind, name) not in self._present:
            with unheard():
                found = state_of(kind, name, self._root, self._environment)
            self._present[kind, name] = self.keyed(found)
        return self._present[kind, name]

    def note(self, new: Dependency) -> None:
        old = self._latest.get((new.kind, new.name))
        if old is None or old.state != new.state or _WIDTH[old.reach] < _WIDTH[new.reach]:
            self._latest[new.kind, new.name] = new
            self.seen.append(new)

    def _use(self, kind: DependencyKind, name: str) -> None:
        # What retrieval reads may be kept and used by generation, but hardly the other way round.
        reach: Reach | None = "generate" if current_stage() == "generate" else None
        self.note(Dependency(kind, name, self.state(kind, name), reach))

    def scan_modules(self) -> None:
        """Note what is loaded but did not pass through our loader."""
        if len(self._scanned) == len(sys.modules):
            return
        loaded = dict(sys.modules)
        for name in loaded.keys() - self._scanned:
            fields = getattr(loaded[name], "__dict__", {})
            file, top = fields.get("__file__"), name.partition(".")[0]
            if not isinstance(file, str) or top in OWN_PACKAGES or _is_launcher(name, file):
                continue
            path = os.path.abspath(file)
            if path.startswith(self._callers.app) or not path.startswith(LIBRARIES):
                spec, digest = first_seen.get(path, (False, b""))
                if spec is not fields.get("__spec__"):
                    first_seen[path] = spec, digest = fields.get("__spec__"), file_state(path)
                if ("file", self.name_of(path)) not in self._latest:
                    self.saw_module(path, digest)
            elif path.startswith(SITE) and top not in self._earlier:
                self._use("package", top)
            elif name.startswith("multiprocessing.popen_") and name not in self._earlier:
                self._use("process", "")
        self._scanned = set(loaded)

    def saw_module(self, path: str, digest: bytes) -> None:
        self.note(Dependency("file", self.name_of(path), self.keyed(digest)))

    def saw_variable(self, name: str | None, frame: FrameType | None) -> None:
        key = VARIABLE_NAMES if name is None else name.upper() if os.name == "nt" else name
        known = self._latest.get(("variable", key))
        if (not known or known.reach) and self._callers.reads_variable(name, frame):
            self._use("variable", key)

    def saw_event(self, event: str, args: tuple[Any, ...], frame: FrameType | None) -> None:
        if frame and "importlib._bootstrap" in frame.f_code.co_filename:
            return
        if event in CHILDREN:
            if self._callers.starts_child(frame):
                self._saw_child(args)
            return
        given = "." if args[0] is None else args[0]
        if not isinstance(given, str | bytes | os.PathLike):
            return
        target = _database(os.fsdecode(given)) if event == "sqlite3.connect" else os.fsdecode(given)
        path = os.path.abspath(target)
        unwatched = f"{path}{os.sep}".startswith(self._unwatched)
        if (unwatched and not path.startswith(self._callers.app)) or not path.isprintable():
            return
        if event == "os.mkdir" or (event == "open" and args[2] & _WRITES):
            if event == "open" or not os.path.exists(path):
                self._saw_write(path)
            return
        if path in self._made or os.path.dirname(path) in self._made or target == ":memory:":
            return
        lists, inside = (
            event in ("os.listdir", "os.scandir"),
            f"{path}{os.sep}".startswith(self._inside),
        )
        if (lists or event == "absent") and not (inside or self._callers.project(frame)):
            return
        if lists:
            self._use("folder", self.name_of(path))
        else:
            self._saw_read(path)
        if event == "sqlite3.connect":
            self._use("file", self.name_of(f"{path}-wal"))
        if not os.path.isabs(target):
            self._use("variable", WORKING_FOLDER)

    def _saw_write(self, path: str) -> None:
        self._made.add(path)
        if path in self._stamps:
            self.note(Dependency("file", self.name_of(path), None))

    def _saw_read(self, path: str) -> None:
        try:
            found = os.stat(path)
            stamp: object = found.st_mtime_ns, found.st_size
        except OSError:
            stamp = None
        if self._stamps.setdefault(path, stamp) != stamp:
            # Edited during the run: two states are recorded, and no later run can match both.
            self._stamps[path] = stamp
            self.saw_module(path, state_of("file", path, self._root, {}))
        self._use("file", self.name_of(path))

    def _saw_child(self, args: Iterable[Any]) -> None:
        words = [word for arg in args for word in (arg if isinstance(arg, list | tuple) else [arg])]
        for word in words:
            if isinstance(word, str | bytes | os.PathLike):
                for part in (os.fsdecode(word), *os.fsdecode(word).split()):
                    if os.path.abspath(part).startswith(self._inside) and os.path.isfile(part):
                        self.saw_event("open", (part, "r", 0), None)
        self._use("process", "")


def _database(name: str) -> str:
    from urllib.parse import unquote, urlsplit

    return unquote(urlsplit(name).path) if name.startswith("file:") else name


def _is_launcher(name: str, file: str) -> bool:
    """The script that an installer wrote to start a command is no part of any system."""
    return name in ("__main__", "__mp_main__") and not file.endswith(".py")
