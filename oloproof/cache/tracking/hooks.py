"""The process-wide hooks through which listeners hear of files, variables, modules, child
processes and the network. They are in place only while someone listens."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from types import FrameType
from typing import Any, Protocol

from oloproof.cache.tracking.places import LIBRARIES, SITE
from oloproof.cache.tracking.sources import ModuleText, read_module
from oloproof.capture.scope import on_model_call

_HANDLERS = {
    "open": "opened",
    "sqlite3.connect": "opened_database",
    "os.mkdir": "made_folder",
    "os.rename": "renamed",
    "os.remove": "removed",
    "ctypes.dlopen": "loaded_library",
    "sqlite3.load_extension": "loaded_library",
    "socket.__new__": "made_socket",
    **dict.fromkeys(("os.listdir", "os.scandir"), "listed"),
    **dict.fromkeys(("tempfile.mkstemp", "tempfile.mkdtemp"), "made_scratch"),
    **dict.fromkeys(
        ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"), "connected"
    ),
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"),
        "started_child",
    ),
}
"""By audit event, the listener's method. It is given the frame, then the event's arguments."""
_PROBES = (
    *((os, name) for name in ("stat", "lstat", "access")),
    # From Python 3.12 on Windows, these are native and no longer call `os.stat`.
    *((os.path, name) for name in ("exists", "lexists", "isfile", "isdir")),
)

_CAPABILITIES = (
    os.supports_fd,
    os.supports_dir_fd,
    os.supports_follow_symlinks,
    os.supports_effective_ids,
)


class Listener(Protocol):
    own_thread: int | None
    """The thread that drives the run, which is not listened to."""
    paused: bool
    """Another system of the run is being called."""

    def loaded_module(self, frame: FrameType | None, path: str, text: ModuleText) -> None: ...


_listeners: list[Listener] = []
_guard = threading.Lock()
_patches = ExitStack()


class _ThisThread(threading.local):
    busy = False
    scanned: dict[str, str] = {}
    """The very objects that its last scan of the environment gave as names."""


_thread = _ThisThread()

first_seen: dict[str, tuple[object, ModuleText]] = {}
"""Each module's spec and text, which is what keeps running when its file is edited."""


@contextmanager
def unheard() -> Iterator[None]:
    """For a listener's own reading."""
    was, _thread.busy = _thread.busy, True
    try:
        yield
    finally:
        _thread.busy = was


def _notify(method: str, frame: FrameType | None, *args: Any, even_paused: bool = False) -> None:
    if _thread.busy:
        return
    _thread.busy = True
    try:
        for listener in _listeners:
            if threading.get_ident() != listener.own_thread and (
                even_paused or not listener.paused
            ):
                # An impossible path is the app's to trip over, in its own call.
                with suppress(OSError, ValueError):
                    getattr(listener, method)(frame, *args)
    finally:
        _thread.busy = False


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        if _listeners:
            _notify(_HANDLERS[event], sys._getframe().f_back, *args)
    elif event == "import" and args[1] and _listeners:  # only a native module comes with its path
        _notify("imported", sys._getframe().f_back, args[0], args[1], even_paused=True)


def _heard_model_call(replayable: bool) -> None:
    _notify("called_model", None, replayable)


def _hearing_variable(plain: Callable[..., Any]) -> Callable[..., Any]:
    def getitem(environment: Any, name: Any) -> Any:
        if isinstance(name, str | bytes) and _thread.scanned.get(name) is not name:  # type: ignore[arg-type]
            _notify("read_variable", sys._getframe().f_back, os.fsdecode(name))
        return plain(environment, name)

    return getitem


def _hearing_scan(plain: Callable[..., Any]) -> Callable[..., Any]:
    def iterate(environment: Any) -> Any:
        _notify("scanned_variables", sys._getframe().f_back)
        _thread.scanned = {name: name for name in plain(environment)}
        return iter(_thread.scanned)

    return iterate


class _Probe:
    """Stands in for a function such as `os.stat`. Like a built-in, it can be pickled, and does not
    become a method when a class holds it."""

    def __init__(self, plain: Callable[..., Any]) -> None:
        self._plain = self.__wrapped__ = plain
        self.__name__ = getattr(plain, "__name__", "exists")  # a test's mock has no name
        for able in _CAPABILITIES:
            if plain in able:
                able.add(self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            path = args[0] if args else options.get("path")
            _notify("probed", sys._getframe().f_back, path, self.__name__)
        return self._plain(*args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self._plain,)


_hearing_probe = cache(_Probe)


def _hearing_module(plain: Callable[..., Any]) -> Callable[..., Any]:
    def get_code(loader: SourceFileLoader, name: str) -> Any:
        """Run the very bytes that are hashed: a same-size edit within a second fools a .pyc."""
        path, frame = os.path.abspath(loader.path), sys._getframe().f_back
        if path.startswith(LIBRARIES):
            if path.startswith(SITE) or ".popen_" in name:
                _notify("imported", frame, name, path, even_paused=True)
            return plain(loader, name)
        source = loader.get_data(path)
        text = read_module(source)
        first_seen[path] = getattr(sys.modules.get(name), "__spec__", None), text
        with unheard():
            for listener in _listeners:  # a module is loaded once, however many systems use it
                listener.loaded_module(frame, path, text)
        return loader.source_to_code(source, path)

    return get_code


def _replace(owner: object, name: str, hearing: Callable[[Any], object]) -> None:
    plain = getattr(owner, name)
    setattr(owner, name, hearing(plain))
    _patches.callback(setattr, owner, name, plain)


@cache
def _add_audit_hook() -> None:
    """Python cannot remove one, so it is added once."""
    sys.addaudithook(_audit)


def _install() -> None:
    _add_audit_hook()
    _replace(type(os.environ), "__getitem__", _hearing_variable)
    _replace(type(os.environ), "__iter__", _hearing_scan)
    _replace(SourceFileLoader, "get_code", _hearing_module)
    for owner, name in _PROBES:
        _replace(owner, name, _hearing_probe)
    on_model_call.append(_heard_model_call)
    _patches.callback(on_model_call.remove, _heard_model_call)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    with _guard:
        if not _listeners:
            _install()
        _listeners.append(listener)
    try:
        yield
    finally:
        with _guard:
            _listeners.remove(listener)
            if not _listeners:
                _patches.close()
