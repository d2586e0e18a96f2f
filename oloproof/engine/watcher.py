"""Sees what a system really uses, process-wide: modules, files, folders, variables, children.

It cannot see what C extensions or child processes read, nor what was read before it began.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FrameType
from typing import Any, Self

from oloproof.engine.dependencies import (
    LIBRARIES,
    OWN_PACKAGES,
    SITE,
    STANDARD,
    Dependency,
    file_state,
    state_of,
)
from oloproof.systems.base import System
from oloproof.systems.recording import current_stage
from oloproof_events.run_events import DependencyKind, Stage

_CHILDREN = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"})
_AUDITED = _CHILDREN | {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_VOLATILE = ("/proc/", "/sys/", "/dev/")
_BY_NAME = ("get", "getenv", "__contains__", "setdefault", "expandvars")

_Environ: Any = type(os.environ)
_watchers: list["Watcher"] = []
_guard = threading.Lock()
_busy = threading.local()
_originals: dict[str, Any] = {}
_loaded: dict[str, tuple[object, bytes]] = {}
"""Each module as first seen, which is what keeps running when its file is edited."""


def _notify(method: str, *args: Any) -> None:
    if getattr(_busy, "now", False):
        return
    _busy.now = True
    try:
        for watcher in _watchers:
            if threading.get_ident() != watcher.own_thread:
                getattr(watcher, method)(*args)
    finally:
        _busy.now = False


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _AUDITED and _watchers:
        _notify("saw_event", event, args, sys._getframe().f_back)


def _read_variable(environment: Any, name: str) -> Any:
    if isinstance(name, str):
        _notify("saw_variable", name, sys._getframe().f_back)
    return _originals["variable"](environment, name)


def _get_code(loader: SourceFileLoader, name: str) -> Any:
    """Run the very bytes that are hashed: a same-size edit within a second fools a .pyc file."""
    path = os.path.abspath(loader.path)
    if path.startswith(LIBRARIES):
        return _originals["code"](loader, name)
    source = loader.get_data(path)
    digest = sha256(source).digest()
    _loaded[path] = getattr(sys.modules.get(name), "__spec__", None), digest
    for watcher in _watchers:
        watcher.note_file(path, None, digest)
    return loader.source_to_code(source, path)


def _patch(on: bool) -> None:
    if not _originals:
        _originals.update(variable=_Environ.__getitem__, code=SourceFileLoader.get_code)
        sys.addaudithook(_audit)
    _Environ.__getitem__ = _read_variable if on else _originals["variable"]
    SourceFileLoader.get_code = _get_code if on else _originals["code"]  # type: ignore[method-assign,assignment]


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


class Watcher:
    """`seen` only grows. The thread that made it is ours, and is not watched unless it imports."""

    def __init__(self, root: Path, store: Path, keyed: Callable[[bytes], bytes]) -> None:
        self.seen: list[Dependency] = []
        self.own_thread: int | None = threading.get_ident()
        self.trusts_children = False
        self._root, self.keyed = root, keyed
        self._inside = os.path.join(root, "")
        self._unwatched = (*LIBRARIES, *_VOLATILE, os.path.join(store, ""))
        self._environment = os.environ.copy()
        self._latest: dict[tuple[DependencyKind, str], Dependency] = {}
        self._present: dict[tuple[DependencyKind, str], bytes] = {}
        self._stamps: dict[str, object] = {}
        self._written: set[str] = set()
        self._app: tuple[str, ...] = ()
        self._earlier = {name.partition(".")[0] for name in list(sys.modules)}
        self._scanned: set[str] = set()

    def __enter__(self) -> Self:
        with _guard:
            _patch(True)
            _watchers.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        with _guard:
            _watchers.remove(self)
            _patch(bool(_watchers))

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Watch our own thread too, while it loads the user's code."""
        self.own_thread = None
        try:
            yield
        finally:
            self.own_thread = threading.get_ident()

    def state(self, kind: DependencyKind, name: str) -> bytes:
        """As the running system has it, or else as it now is."""
        latest = self._latest.get((kind, name))
        if latest and latest.state and kind != "process":
            return latest.state
        if (kind, name) not in self._present:
            was, _busy.now = getattr(_busy, "now", False), True
            try:
                found = state_of(kind, name, self._root, self._environment)
            finally:
                _busy.now = was
            self._present[kind, name] = self.keyed(found)
        return self._present[kind, name]

    def note(self, new: Dependency) -> None:
        old = self._latest.get((new.kind, new.name))
        if old is None or old.state != new.state or (old.stage and not new.stage):
            self._latest[new.kind, new.name] = new
            self.seen.append(new)

    def _use(self, kind: DependencyKind, name: str) -> None:
        self.note(Dependency(kind, name, self.state(kind, name), self._stage()))

    @staticmethod
    def _stage() -> Stage | None:
        # What retrieval reads may be kept and used by generation, but hardly the other way round.
        return "generate" if current_stage() == "generate" else None

    def name_of(self, path: str | Path) -> str:
        path = os.path.abspath(path)
        return Path(
            os.path.relpath(path, self._root)
            if f"{path}{os.sep}".startswith(self._inside)
            else path
        ).as_posix()

    def note_file(self, path: str | Path, stage: Stage | None, digest: bytes | None = None) -> None:
        name = self.name_of(path)
        state = self.keyed(digest) if digest else self.state("file", name)
        self.note(Dependency("file", name, state, stage))

    def narrow(self, path: Path, stage: Stage | None) -> None:
        """Before the run: the module at `path` serves only `stage`, or with None not the system."""
        name = self.name_of(path)
        known = self._latest.pop(("file", name), None)
        self.seen = [d for d in self.seen if (d.kind, d.name) != ("file", name)]
        if stage and known:
            self.note(known._replace(stage=stage))

    def load(self, make: Callable[[], System]) -> System:
        """Make a system, and note all that is known of it before its first call."""
        with self.importing():
            system = make()
        # An installed package that holds the system is the project's code too.
        self._app += tuple(
            folder + Path(os.path.relpath(file, folder)).parts[0]
            for file, _ in system.sources
            for folder in SITE
            if str(file).startswith(folder)
        )
        self.scan_modules()
        for file, stage in system.sources:
            if stage:
                self.narrow(file, stage)
        for file in system.code_paths:
            self.note_file(file, None)
        self.trusts_children = bool(system.code_paths)
        return system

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
            if path.startswith(self._app) or not path.startswith(LIBRARIES):
                spec, digest = _loaded.get(path, (False, b""))
                if spec is not fields.get("__spec__"):
                    _loaded[path] = spec, digest = fields.get("__spec__"), file_state(path)
                if ("file", self.name_of(path)) not in self._latest:
                    self.note_file(path, None, digest)
            elif path.startswith(SITE) and top not in self._earlier and name == top:
                self._use("package", top)
        self._scanned = set(loaded)

    def _is_project(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file.startswith(self._app) or not file.startswith((*LIBRARIES, "<frozen", "<string"))

    def _by_project(self, frame: FrameType | None) -> bool:
        """Whether the nearest caller outside the standard library is the project's own code."""
        for caller in _callers(frame):
            file = caller.f_code.co_filename
            if file.startswith(SITE) or not file.startswith((*STANDARD, "<frozen")):
                return self._is_project(caller)
        return False

    def saw_variable(self, name: str, frame: FrameType | None) -> None:
        known = self._latest.get(("variable", name))
        if frame is None or (known and not known.stage):
            return
        # A library that reads one variable for the project counts; one that copies them all, or
        # reads its own settings while it is imported, does not.
        if not self._by_project(frame):
            if frame.f_code.co_name not in _BY_NAME and "<frozen" in frame.f_code.co_filename:
                return
            stack = (
                f for f in _callers(frame) if self._is_project(f) or f.f_code.co_name == "<module>"
            )
            nearest = next(stack, None)
            if nearest is None or not self._is_project(nearest):
                return
        self._use("variable", name.upper() if os.name == "nt" else name)

    def saw_event(self, event: str, args: tuple[Any, ...], frame: FrameType | None) -> None:
        if frame and "importlib._bootstrap" in frame.f_code.co_filename:
            return
        if event in _CHILDREN:
            if self._by_project(frame):
                self._saw_child(args)
            return
        target = "." if args[0] is None else args[0]
        if not isinstance(target, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(target))
        if f"{path}{os.sep}".startswith(self._unwatched) and not path.startswith(self._app):
            return
        if "\0" in path or not path.isprintable():
            return
        if event in ("os.listdir", "os.scandir"):
            if self._by_project(frame) or f"{path}{os.sep}".startswith(self._inside):
                self._use("folder", self.name_of(path))
        elif event == "open" and args[2] & _WRITES:
            self._saw_write(path)
        elif path not in self._written:
            self._saw_read(path)

    def _saw_write(self, path: str) -> None:
        self._written.add(path)
        if path in self._stamps:
            self.note(Dependency("file", self.name_of(path), None))

    def _saw_read(self, path: str) -> None:
        try:
            found = os.stat(path)
            stamp: object = found.st_mtime_ns, found.st_size
        except OSError:
            stamp = None
        name = self.name_of(path)
        if self._stamps.setdefault(path, stamp) != stamp:
            # Edited during the run: two states are recorded, and no later run can match both.
            self._stamps[path] = stamp
            self.note_file(path, None, state_of("file", name, self._root, {}))
        self._use("file", name)

    def _saw_child(self, args: Iterable[Any]) -> None:
        words = [word for arg in args for word in (arg if isinstance(arg, list | tuple) else [arg])]
        for word in words:
            if isinstance(word, str | bytes | os.PathLike):
                for part in (os.fsdecode(word), *os.fsdecode(word).split()):
                    path = os.path.abspath(part)
                    if path.startswith(self._inside) and os.path.isfile(path):
                        self.saw_event("open", (path, "r", 0), None)
        if ("process", "") not in self._latest:
            self.note(Dependency("process", "", self.keyed(os.urandom(16)), self._stage()))


def _is_launcher(name: str, file: str) -> bool:
    """The script that an installer wrote to start a command is no part of any system."""
    return name in ("__main__", "__mp_main__") and not file.endswith(".py")
