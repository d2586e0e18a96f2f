"""Whose call is it? The case in hand follows the app into its tasks and thread pools."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oloproof.capture.calls import ModelCall
    from oloproof.capture.tape import Tape


class CallScope:
    """What the running code works on. This base class is our own work, which is not recorded."""

    __slots__ = ()

    def open_tape(self) -> "Tape | None":
        return None


class Strays:
    """How many calls have started in this process that belong to no case."""

    count = 0


OWN_WORK = CallScope()
current_scope: ContextVar[CallScope | None] = ContextVar("oloproof_scope", default=None)
sending: ContextVar[bool | None] = ContextVar("oloproof_sending", default=None)
"""While a model call is being sent: whether it can be replayed."""

on_model_call: list[Callable[[bool], None]] = []
"""Each is called as a system starts a model call, with whether the call can be replayed."""
stray_listeners: list[Callable[["ModelCall"], None]] = []
if hasattr(os, "register_at_fork"):  # a forked child must not read the parent's store
    os.register_at_fork(after_in_child=stray_listeners.clear)


def in_replayable_call() -> bool:
    return sending.get() is True


def watching() -> bool:
    """Whether a request sent from here may be a system's, and is not part of one already seen."""
    return bool(stray_listeners) and current_scope.get() is not OWN_WORK and sending.get() is None


@contextmanager
def capturing(on_stray: Callable[["ModelCall"], None]) -> Iterator[None]:
    """Watch the app's HTTP clients. `on_stray` is given each call that belongs to no case."""
    from oloproof.capture.hooks import install

    install()
    stray_listeners.append(on_stray)
    try:
        yield
    finally:
        with suppress(ValueError):  # in a forked child
            stray_listeners.remove(on_stray)
