"""Carries the current case into thread pools, which copy no context themselves."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from oloproof.capture.scope import current_scope, sending

_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def _following(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only our own variables are carried, so the app's behave as they do without us."""
    scope, in_call = current_scope.get(), sending.get()
    if scope is None:
        return function

    def follow(*args: Any, **options: Any) -> Any:
        scope_token, call_token = current_scope.set(scope), sending.set(in_call)
        try:
            return function(*args, **options)
        finally:
            sending.reset(call_token)
            current_scope.reset(scope_token)

    return follow


def _wrap(pool_class: type, name: str) -> None:
    plain = getattr(pool_class, name)

    @wraps(plain)
    def submit(pool: Any, /, *args: Any, **options: Any) -> Any:
        # A subclass may pickle the function, to run it in another interpreter.
        if args and "Interpreter" not in type(pool).__name__:
            args = _following(args[0]), *args[1:]
        return plain(pool, *args, **options)

    setattr(pool_class, name, submit)


def hook(module: ModuleType) -> None:
    if hasattr(module, "ThreadPoolExecutor"):
        _wrap(module.ThreadPoolExecutor, "submit")
    else:
        for name in _POOL_METHODS:
            _wrap(module.ThreadPool, name)
