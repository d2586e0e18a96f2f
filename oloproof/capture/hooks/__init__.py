"""Hooks a library when the app imports it, or at once if it already has. We import none of them.

Outside a run the hooks stay in place, and pass everything through.
"""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOOKS = {
    "httpx": "httpx_clients",
    "httpx2": "httpx_clients",
    "aiohttp": "aiohttp_sessions",
    "urllib3": "urllib3_pools",
    "concurrent.futures.thread": "thread_pools",
    "multiprocessing.pool": "thread_pools",
    "opentelemetry.sdk.trace": "tracer_spans",
}
_hooked: set[ModuleType] = set()
_installing = threading.Lock()


def _hook(name: str, module: ModuleType) -> None:
    if module not in _hooked:  # httpx2 can stand in for httpx, under both names
        _hooked.add(module)
        with suppress(AttributeError):  # a version without the method that we wrap
            import_module(f"{__name__}.{_HOOKS[name]}").hook(module)


class _HookingLoader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self._loader
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _hook(self._spec.name, sys.modules.get(self._spec.name, module))


class _ImportWatcher:
    def __init__(self) -> None:
        self._searching = threading.local()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another library's import hook may search again, and so come back to us.
        if name not in _HOOKS or getattr(self._searching, "now", False):
            return None
        self._searching.now = True
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path)
            spec: Any = next(filter(None, specs), None)
        finally:
            self._searching.now = False
        if spec and spec.loader:
            spec.loader = _HookingLoader(spec)
        return spec  # type: ignore[no-any-return]


_WATCHER = _ImportWatcher()


def can_see_calls() -> bool:
    """Whether a library is loaded through which an app could call a model or emit spans."""
    return any(_HOOKS[name] != "thread_pools" for name in _HOOKS.keys() & sys.modules.keys())


def install() -> None:
    with _installing:
        if _WATCHER not in sys.meta_path:
            sys.meta_path.insert(0, _WATCHER)
        for name in _HOOKS.keys() & sys.modules.keys():
            _hook(name, sys.modules[name])
