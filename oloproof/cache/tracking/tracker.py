"""Follows one system through a run: from its loading, through its calls, into the log."""

import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from oloproof.cache.dependencies import ACTS, Dependency, Kind, standing
from oloproof.cache.tracking.hooks import first_seen, listening, unheard
from oloproof.cache.tracking.packages import NATIVE_CLIENTS
from oloproof.cache.tracking.places import LIBRARIES, SITE, package_of
from oloproof.cache.tracking.project_files import walk
from oloproof.cache.tracking.record import UsageRecord, source_files
from oloproof.cache.tracking.sources import reachable, read_module
from oloproof.cache.tracking.watcher import Watcher
from oloproof.systems.base import System
from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.run import OnlyFor

_OUR_NATIVE_PACKAGES = frozenset({"apsw", "jsonschema_rs", "_cffi_backend"})
_REMEMBERED = frozenset(Kind) - {Kind.data, Kind.scanned_variable, Kind.rewrite}
_earlier_uses: dict[tuple[Path, str], list[Dependency]] = {}
"""By project and system: what it used in this process before, and may have kept in memory."""


class Tracker:
    """The thread that makes it is ours, and is watched only while it runs the user's code."""

    def __init__(
        self, root: Path, keyed: Callable[[bytes], bytes], not_data: Collection[Path] = ()
    ) -> None:
        self.record = UsageRecord(root, keyed, not_data)
        self.at_load: list[Dependency] = []
        """What the system used before its first call. An earlier run must have used all of it."""
        self._watcher = Watcher(self.record)
        self._system = System()
        self._scanned: set[str] = set()
        self._taken = 0

    def name_of(self, path: str | Path) -> str:
        return self.record.name_of(path)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with listening(self._watcher):
            yield

    def pause(self, paused: bool) -> None:
        """While another system of the run is called."""
        self._watcher.paused = paused

    @contextmanager
    def running_user_code(self, *, of_evaluator: bool = False) -> Iterator[None]:
        watcher = self._watcher
        watcher.own_thread, watcher.callers.loading_evaluator = None, of_evaluator
        try:
            yield
        finally:
            watcher.own_thread, watcher.callers.loading_evaluator = threading.get_ident(), False

    def load(self, make: Callable[[], System], sharing: Collection["Tracker"] = ()) -> System:
        """Make a system, and note all that is known of it before its first call. The trackers of
        systems that will be `sharing` its modules hear its loading too."""
        record, watcher = self.record, self._watcher
        with ExitStack() as heard:
            for tracker in (self, *sharing):
                heard.enter_context(tracker.running_user_code())
            system = self._system = make()
        files = [file for file, _ in system.sources]
        watcher.callers.app = tuple(
            os.path.join(folder, package)
            for package in filter(None, map(package_of, map(str, files)))
            for folder in SITE
        )
        self._scan_modules()
        if not system.not_reusable:
            self._use_what_was_loaded_unwatched()
        watcher.callers.system_files = set(watcher.modules)
        watcher.imports_are_known = not watcher.callers.packages and not any(
            text.imports_late for text in watcher.modules.values()
        )
        for file, stage in system.sources:
            if stage:  # the module that only puts the stages together has to name it
                self.narrow(file, OnlyFor.generate, named_by=set(files[:1]) - set(files[1:]))
        for file in system.code_paths:
            record.use_declared(self.name_of(file))
        if system.starts_process:
            watcher.use_process()
            # A child's imports cannot be watched, and Python files do not count as data.
            for entry in walk(record.root):
                if entry.name.endswith(".py"):
                    record.use(Kind.file, self.name_of(entry.path))
        if system.runs_here or system.starts_process:
            self.at_load = [d for d in standing(record.seen) if d.state and d.kind not in ACTS]
        for old in _earlier_uses.get((record.root, system.name), ()):
            record.use(old.kind, old.name, old.reach)
        return system

    def _own_modules(self) -> set[str]:
        return reachable((str(file) for file, _ in self._system.sources), self._watcher.modules)

    def _use_what_was_loaded_unwatched(self) -> None:
        """By us, or in the SDK by the user's program."""
        watcher = self._watcher
        for path in sorted(self._own_modules()):
            watcher.use_text(watcher.modules[path])
        if not (named := watcher.callers.packages):
            return
        for name, file in _module_files(sys.modules.copy()):
            if name in NATIVE_CLIENTS:
                self.record.use(Kind.network)
            package = package_of(file)
            only_ours = package in _OUR_NATIVE_PACKAGES and package not in named
            if file.endswith(tuple(EXTENSION_SUFFIXES)) and not only_ours:
                watcher.use_native(name, file)

    @property
    def modules(self) -> Collection[str]:
        """The paths of the project's modules that are loaded."""
        return self._watcher.modules

    def shares_code(self, other: "Tracker") -> bool:
        return not self._own_modules().isdisjoint(other._own_modules())

    def leave_out(self, other: "Tracker") -> None:
        """Before the run: drop the modules that only a compared system imports."""
        theirs = other._own_modules() - self._own_modules()
        subjects = {(Kind.file, self.name_of(path)) for path in theirs}
        if self._own_modules():
            self.record.forget(subjects)
            self.at_load = [d for d in self.at_load if d.subject not in subjects]

    def leave_out_data(self, paths: Collection[Path]) -> None:
        """Before the run: these files are parts of cases, and count for those cases alone."""
        self.record.leave_out_data(paths)
        self.at_load = [d for d in self.at_load if d.subject in self.record.latest]

    def narrow(self, path: Path, reach: OnlyFor, named_by: Collection[Path] = ()) -> None:
        """Before the run: this module counts only for `reach`, unless another might import it."""
        record, word = self.record, re.compile(rb"\b%b\b" % re.escape(os.fsencode(path.stem)))
        others = source_files(record.root, record.seen) - {path, *named_by}
        known = record.latest.get((Kind.file, self.name_of(path)))
        if (
            known
            and path.stem != "__init__"
            and not any(word.search(file.read_bytes()) for file in others if file.is_file())
        ):
            record.forget([known.subject])
            record.note(known._replace(reach=reach))

    def _scan_modules(self) -> None:
        """Note the project's modules that are loaded but did not pass through our loader."""
        if len(self._scanned) == len(sys.modules):
            return
        watcher, loaded = self._watcher, sys.modules.copy()
        for name, path in _module_files({n: loaded[n] for n in loaded.keys() - self._scanned}):
            is_library = path.startswith(LIBRARIES) and not path.startswith(watcher.callers.app)
            if is_library or path in watcher.modules or _is_launcher(name, path):
                continue
            spec = vars(loaded[name]).get("__spec__")
            with unheard(), suppress(OSError):
                if path not in first_seen or first_seen[path][0] is not spec:
                    first_seen[path] = spec, read_module(Path(path).read_bytes())
                watcher.use_module(path, first_seen[path][1])
        self._scanned = set(loaded)

    def take_new(self) -> list[Dependency]:
        """Those not yet taken. They must be logged no later than the results that rest on them."""
        self._scan_modules()
        self.record.poll()
        new = self.record.seen[self._taken :]
        self._taken += len(new)
        if new and not (self._system.runs_here or self._system.starts_process):
            declared = set(map(self.name_of, self._system.code_paths))
            return [d if d.name in declared else d._replace(reach=OnlyFor.judgment) for d in new]
        return new

    def void(self, name: str) -> None:
        """Note a state that never recurs, so that no later run reuses or resumes these outputs."""
        self.record.note(Dependency(Kind.file, name, os.urandom(DIGEST_BYTES)))

    def finish(self) -> None:
        """After the last call."""
        self.record.settle()
        _earlier_uses[self.record.root, self._system.name] = [
            d
            for d in standing(self.record.seen)
            if d.kind in _REMEMBERED and not d.name.endswith(".py")
        ]


def _module_files(modules: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for name, module in modules.items():
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            yield name, os.path.abspath(file)


def _is_launcher(name: str, file: str) -> bool:
    """The script that an installer wrote to start a command is no part of any system."""
    return name in ("__main__", "__mp_main__") and not file.endswith(".py")
