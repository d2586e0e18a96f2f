"""The process-wide hooks through which watchers hear of files, variables, modules and children.

They are in place only while some watcher listens.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from types import FrameType
from typing import Any, Protocol

from oloproof.cache.dependencies import LIBRARIES

CHILDREN = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"})
_AUDITED = CHILDREN | {"open", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect"}


class Listener(Protocol):
    own_thread: int | None
    paused: bool

    def saw_event(self, event: str, args: tuple[Any, ...], frame: FrameType | None) -> None: ...
    def saw_variable(self, name: str | None, frame: FrameType | None) -> None: ...
    def saw_module(self, path: str, digest: bytes) -> None: ...


_Environ: Any = type(os.environ)
_stat, _get_code = os.stat, SourceFileLoader.get_code
_variable, _variables = _Environ.__getitem__, _Environ.__iter__
_listeners: list[Listener] = []
_guard = threading.Lock()
_busy = threading.local()

first_seen: dict[str, tuple[object, bytes]] = {}
"""Each module's spec and digest, which is what keeps running when its file is edited."""


@contextmanager
def unheard() -> Iterator[None]:
    """For a listener's own reading."""
    was, _busy.now = getattr(_busy, "now", False), True
    try:
        yield
    finally:
        _busy.now = was


def _notify(method: str, *args: Any) -> None:
    if not getattr(_busy, "now", False):
        with unheard():
            for listener in _listeners:
                if threading.get_ident() != listener.own_thread and not listener.paused:
                    getattr(listener, method)(*args)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _AUDITED and _listeners:
        _notify("saw_event", event, args, sys._getframe().f_back)


def _heard_variable(environment: Any, name: str) -> Any:
    if isinstance(name, str):
        _notify("saw_variable", name, sys._getframe().f_back)
    return _variable(environment, name)


def _heard_variables(environment: Any) -> Any:
    _notify("saw_variable", None, sys._getframe().f_back)
    return _variables(environment)


def _heard_stat(path: Any, **options: Any) -> os.stat_result:
    try:
        return _stat(path, **options)
    except FileNotFoundError:
        if options.get("dir_fd") is None:
            _notify("saw_event", "absent", (path,), sys._getframe().f_back)
        raise


def _fresh_code(loader: SourceFileLoader, name: str) -> Any:
    """Run the very bytes that are hashed: a same-size edit within a second fools a .pyc file."""
    path = os.path.abspath(loader.path)
    if path.startswith(LIBRARIES):
        return _get_code(loader, name)
    source = loader.get_data(path)
    digest = sha256(source).digest()
    first_seen[path] = getattr(sys.modules.get(name), "__spec__", None), digest
    for listener in _listeners:
        listener.saw_module(path, digest)
    return loader.source_to_code(source, path)


_PATCHES = (
    (_Environ, "__getitem__", _variable, _heard_variable),
    (_Environ, "__iter__", _variables, _heard_variables),
    (os, "stat", _stat, _heard_stat),
    (SourceFileLoader, "get_code", _get_code, _fresh_code),
)
_installed: list[bool] = []


def _patch() -> None:
    if not _installed:
        _installed.append(True)
        sys.addaudithook(_audit)
        for able in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
            if _stat in able:
                able.add(_heard_stat)
    for owner, name, plain, heard in _PATCHES:
        setattr(owner, name, heard if _listeners else plain)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    with _guard:
        _listeners.append(listener)
        _patch()
    try:
        yield
    finally:
        with _guard:
            _listeners.remove(listener)
            _patch()
