"""Turns what the hooks hear into one system's dependencies."""

import os
import stat
import threading
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import FrameType

from oloproof.cache.dependencies import OWN_OUTPUT, Dependency, Kind
from oloproof.cache.tracking.callers import (
    Caller,
    Callers,
    asks_about_machine,
    file_of,
    first_outside_standard,
    frames,
    looks_for_packages,
    standard_frames,
)
from oloproof.cache.tracking.packages import (
    NATIVE_CLIENTS,
    STANDARD_READERS,
    is_in_project,
    may_open_files,
)
from oloproof.cache.tracking.places import LIBRARIES, OURS, SITE, is_standard, package_of
from oloproof.cache.tracking.record import UsageRecord
from oloproof.cache.tracking.sources import ModuleText, attaches
from oloproof.cache.tracking.variables import is_ambient
from oloproof.capture.scope import in_replayable_call
from oloproof.systems.media import is_case_file
from oloproof.systems.recorder import current_stage
from oloproof_events.run import OnlyFor

Frame = FrameType | None
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_KERNEL = ("/proc/", "/sys/")
_MEASURES = ("stat", "lstat", "getsize", "getmtime")
"""A caller of these wants more than to know that the file is there."""


def _stage_reach() -> OnlyFor | None:
    """What retrieval reads may be kept and used by generation, but hardly the other way round."""
    return OnlyFor.generate if current_stage() == "generate" else None


class Watcher:
    """Each public method that takes a frame is called by a hook, before the act takes place."""

    def __init__(self, record: UsageRecord) -> None:
        self.own_thread: int | None = threading.get_ident()
        self.paused = False
        self.callers = Callers()
        self.modules: dict[str, ModuleText] = {}
        """The project's loaded modules, by path."""
        self.imports_are_known = False
        """The system has loaded all that it can, so what an evaluator loads is not its concern."""
        self._record = record
        self._inside = os.path.join(record.root, "")
        self._scratch: set[str] = set()
        self._appended: set[str] = set()
        self._sql_attaches = self._uses_sqlite = False

    def _act(self, frame: Frame, kind: Kind, name: str = "") -> None:
        if not self._record.covers(kind, name, _stage_reach()):
            caller = self.callers.who(frame)
            if caller is not Caller.other:
                reach = OnlyFor.judgment if caller is Caller.evaluator else _stage_reach()
                self._record.use(kind, name, reach)

    # Modules

    def _import_reach(self, caller: Caller) -> OnlyFor | None:
        """A module is loaded once, so whoever loads it may do so for the whole system."""
        return OnlyFor.judgment if caller is Caller.evaluator and self.imports_are_known else None

    def loaded_module(self, frame: Frame, path: str, text: ModuleText) -> None:
        reach = self._import_reach(self.callers.who(frame))
        self.use_module(path, text, reach)
        self.use_text(text, reach)

    def use_module(self, path: str, text: ModuleText, reach: OnlyFor | None = None) -> None:
        record = self._record
        self.modules[path] = text
        record.note(Dependency(Kind.file, record.name_of(path), record.keyed(text.digest), reach))

    def use_text(self, text: ModuleText, reach: OnlyFor | None = None) -> None:
        for name in sorted(text.imports):
            if not is_in_project(name, self._record.root):
                self._use_package(name, reach)
        if text.imports_late:
            self._record.use(Kind.scanned_variable, "PYTHONPATH", reach)
        if text.reads_clock:
            self._record.use(Kind.date, "", reach)
        self._sql_attaches |= text.attaches
        self._check_attached()

    def _use_package(self, name: str, reach: OnlyFor | None) -> None:
        self.callers.packages.add(name)
        self._record.use(Kind.package, name, reach)

    def imported(self, frame: Frame, module: str, path: str) -> None:
        """A library's module, or any native one."""
        package, native = package_of(path), path.endswith(tuple(EXTENSION_SUFFIXES))
        is_plain = not (native or module in NATIVE_CLIENTS or ".popen_" in module)
        if is_plain and self._record.covers(Kind.package, package or "", None):
            return
        if (caller := self.callers.who(frame)) is Caller.other:
            return
        reach = self._import_reach(caller)
        if package:
            self._use_package(package, reach)
        if native:
            self.use_native(module, path, reach)
        if module in NATIVE_CLIENTS:
            self._record.use(Kind.network, "", reach)
        if ".popen_" in module:  # a pool of processes, which on POSIX raises no audit event
            self.use_process(reach)

    def use_native(self, module: str, path: str, reach: OnlyFor | None = None) -> None:
        if is_standard(path) and module not in STANDARD_READERS:
            return
        if not path.startswith(LIBRARIES):
            self._record.use(Kind.file, self._record.name_of(path), reach)
        if may_open_files(name := package_of(path) or module):
            self._record.use(Kind.native, name, reach)

    def loaded_library(self, frame: Frame, *_: object) -> None:
        """Through ctypes, or as an extension of SQLite."""
        by_python_itself = any("ctypes" not in file_of(f) for f in standard_frames(frame))
        loader = package_of(first_outside_standard(frame)) or "ctypes"
        if not by_python_itself and may_open_files(loader):
            self._act(frame, Kind.native, loader)

    # Variables

    def read_variable(self, frame: Frame, name: str) -> None:
        name, reach = name.upper() if os.name == "nt" else name, _stage_reach()
        if self._record.covers(Kind.variable, name, reach):
            return
        if is_ambient(name):
            files = (file for file in map(file_of, frames(frame)) if not file.startswith("<frozen"))
            if not self.callers.is_project(next(files, "")):
                return
        if self.callers.who(frame) is not Caller.other:
            self._record.use(Kind.variable, name, reach)

    def scanned_variables(self, frame: Frame) -> None:
        if not any(f.f_code.co_name == "getproxies_environment" for f in standard_frames(frame)):
            self._act(frame, Kind.scan)

    # The network

    def connected(self, frame: Frame, *_: object) -> None:
        # On Windows, an event loop wakes itself through a pair of connected sockets.
        if not (in_replayable_call() or (frame and frame.f_code.co_name.endswith("socketpair"))):
            self._act(frame, Kind.network)

    def made_socket(self, frame: Frame, *_: object) -> None:
        """On Windows, asyncio goes on to connect it with no audit event."""
        if frame and frame.f_back and frame.f_back.f_code.co_name == "_connect_sock":
            self.connected(frame)

    def called_model(self, _: Frame, replayable: bool) -> None:
        self._record.use(Kind.model_call if replayable else Kind.network, "", _stage_reach())

    # Child processes

    def started_child(self, frame: Frame, *args: object) -> None:
        caller = self.callers.who(frame)
        if caller is Caller.other or asks_about_machine(frame):
            return
        reach = OnlyFor.judgment if caller is Caller.evaluator else _stage_reach()
        for arg in args:
            for word in arg if isinstance(arg, list | tuple) else [arg]:
                if isinstance(word, str | bytes | os.PathLike):
                    self._use_files_named_in(os.fsdecode(word), reach)
        self.use_process(reach)

    def _use_files_named_in(self, command: str, reach: OnlyFor | None) -> None:
        for path in map(os.path.abspath, {command, *command.split()}):
            name = self._record.name_of(path)
            is_own = name in self._record.written or self._is_scratch(path) or is_case_file(path)
            if path.startswith(self._inside) and not is_own and os.path.isfile(path):
                self._record.use_unseen(Kind.file, name, reach)

    def use_process(self, reach: OnlyFor | None = None) -> None:
        """A child inherits every variable."""
        for kind in Kind.process, Kind.scan:
            self._record.use(kind, "", reach)

    # Files

    def _is_scratch(self, path: str) -> bool:
        while self._scratch and path not in self._scratch:
            path, child = os.path.split(path)
            if not child:
                return False
        return bool(self._scratch)

    def _watched(self, frame: Frame, given: object, *, inside_only: bool = False) -> str | None:
        """The name to record for a path, unless it can be no input of the system.

        With `inside_only`, a library's interest in a path outside the project is ignored.
        """
        if not isinstance(given, str | bytes | os.PathLike):
            return None
        spelt = os.fsdecode(given)
        path = os.path.abspath(spelt)
        if ".." in spelt or path.startswith(_KERNEL):  # a link may lead somewhere else
            path = os.path.realpath(spelt)
        as_folder = os.path.join(path, "")
        if as_folder.startswith((*_KERNEL, *OURS)) or is_standard(as_folder):
            return None
        foreign = as_folder.startswith(SITE) or (
            inside_only and not as_folder.startswith(self._inside)
        )
        if (foreign and not self.callers.is_project_call(frame)) or self._is_scratch(path):
            return None
        if is_case_file(path):  # it counts by content, for this case alone
            return None
        if looks_for_packages(frame) or self.callers.who(frame) is Caller.other:
            return None
        return self._record.name_of(path)

    def _use_path(self, kind: Kind, name: str, given: object) -> None:
        record = self._record
        if name in record.written:
            # What the system wrote is an input only as it was left, for a later run may find it
            # there. What it appended to began in a state that is now lost.
            if kind is Kind.file:
                record.note(Dependency(kind, name, None))
                if name in self._appended:
                    record.use(Kind.rewrite, name)
            return
        record.use(kind, name, _stage_reach())
        if not os.path.isabs(given):  # type: ignore[arg-type]
            record.use(Kind.working_folder, "", _stage_reach())

    def opened(self, frame: Frame, given: object, _: object, flags: int) -> None:
        if not (name := self._watched(frame, given)):
            return
        path = os.path.join(self._record.root, name)
        mode = os.stat(path).st_mode if os.path.exists(path) else stat.S_IFREG
        if not stat.S_ISREG(mode):
            if stat.S_ISFIFO(mode) and not flags & os.O_WRONLY:
                self._act(frame, Kind.network)  # another program answers
            return
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._use_path(Kind.file, name, given)
            if name.endswith(".sql") and not self._sql_attaches:
                self._sql_attaches = attaches(Path(path).read_bytes())
                self._check_attached()
        if flags & _WRITES:
            if not flags & (os.O_TRUNC | os.O_EXCL) and name not in self._record.written:
                self._appended.add(name)
            self._record.wrote(name)

    def opened_database(self, frame: Frame, given: object) -> None:
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        if self.callers.who(frame) is Caller.other or not isinstance(
            given, str | bytes | os.PathLike
        ):
            return
        self._uses_sqlite = True
        self._check_attached()
        file = os.fsdecode(given)
        file = url2pathname(urlsplit(file).path) if file.startswith("file:") else file
        if file not in ("", ":memory:") and (name := self._watched(frame, file)):
            self._use_path(Kind.file, name, file)
            if name not in self._record.written:
                for part in name, f"{name}-wal":
                    self._record.use_unseen(Kind.file, part, _stage_reach())

    def _check_attached(self) -> None:
        if self._uses_sqlite and self._sql_attaches:
            self._record.use(Kind.native, "SQLite's ATTACH")

    def listed(self, frame: Frame, given: object) -> None:
        given = "." if given is None else given
        by_pkgutil = any(file_of(f).endswith("pkgutil.py") for f in standard_frames(frame))
        if by_pkgutil and not self.callers.is_project_call(frame):
            return
        if name := self._watched(frame, given, inside_only=True):
            self._use_path(Kind.folder, name, given)

    def probed(self, frame: Frame, given: object, function: str) -> None:
        name = self._watched(frame, given, inside_only=True)
        if not name or name == "." or self._inside.startswith(os.path.join(name, "")):
            return  # the project's folder and those above it are there, wherever it has moved
        asked = [function, *(f.f_code.co_name for f in standard_frames(frame))][-1]
        measures = asked in _MEASURES and self.callers.is_project_call(frame)
        is_file = measures and not os.path.isdir(self._record.root / name)
        self._use_path(Kind.file if is_file else Kind.presence, name, given)

    def made_scratch(self, _: Frame, path: str | bytes) -> None:
        self._scratch.add(os.path.abspath(os.fsdecode(path)))

    def made_folder(self, frame: Frame, given: object, *_: object) -> None:
        name = self._watched(frame, given)
        if name and not os.path.exists(self._record.root / name):
            self._record.note(Dependency(Kind.presence, name, OWN_OUTPUT))

    def removed(self, frame: Frame, given: object, *_: object) -> None:
        if name := self._watched(frame, given):
            self._record.wrote(name)

    def renamed(self, frame: Frame, source: object, target: object, *_: object) -> None:
        self.removed(frame, source)
        self.removed(frame, target)
