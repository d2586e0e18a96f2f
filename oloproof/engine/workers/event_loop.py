"""Runs awaitables for worker threads, on one event loop, since apps share clients across calls."""

import asyncio
import os
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from math import inf
from time import monotonic
from typing import Any

from oloproof.calls.steps import CallTimeout
from oloproof.engine.control import Control
from oloproof.engine.workers.call_board import CallSlot
from oloproof.processes.lifetime import end_fork

_SLICE_S = 0.05
_PATIENCE_S = 10.0
"""How long a call waits, beyond its own time-out, for a loop that another call is blocking."""

_guard = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []


def _own_loop(stuck: asyncio.AbstractEventLoop | None = None) -> asyncio.AbstractEventLoop:
    with _guard:
        if not _loops or _loops[-1] is stuck:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(
                target=_loops[-1].run_forever, name="oloproof-loop", daemon=True
            ).start()
        return _loops[-1]


class _Awaited:
    def __init__(self, awaitable: Awaitable[Any], slot: CallSlot | None) -> None:
        self.slot = slot
        self.unstarted = [awaitable]
        self.task: asyncio.Task[None] | None = None
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = threading.Lock()
        self.done.acquire()

    def start(self) -> None:
        try:
            awaitable = self.unstarted.pop()
        except IndexError:
            return  # another loop has it, or it was given up
        self.task = asyncio.get_running_loop().create_task(self._run(awaitable))

    async def _run(self, awaitable: Awaitable[Any]) -> None:
        ours = os.getpid()
        try:
            self.result = await (self._posted(awaitable) if self.slot else awaitable)
        except BaseException as error:  # SystemExit in a task would end the loop
            self.error = error
        if os.getpid() != ours:
            end_fork(self.error)
        self.done.release()

    @types.coroutine
    def _posted(self, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Await it, showing in the slot when it is this call that occupies the loop."""
        steps, thread = awaitable.__await__(), threading.get_native_id()
        resume: Callable[[Any], Any] = steps.send
        value = None
        while True:
            self.move_to(thread)
            try:
                awaited = resume(value)
            except StopIteration as done:
                return done.value
            finally:
                self.move_to(0)
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:
                resume, value = steps.throw, error

    def move_to(self, thread: int) -> None:
        if slot := self.slot:
            slot.move_to(thread)


def wait_for(
    awaitable: Awaitable[Any],
    timeout_s: float,
    control: Control,
    slot: CallSlot | None = None,
    is_hung: Callable[[], bool] = lambda: False,
) -> Any:
    """Time in which another call blocks the loop is not charged to this one."""
    loop, task = control.loop or _own_loop(), _Awaited(awaitable, slot)
    task.move_to(0)
    loop.call_soon_threadsafe(task.start)
    charged = excused = 0.0
    while True:
        before = monotonic()
        finished = task.done.acquire(timeout=_SLICE_S)
        running = None if finished else asyncio.current_task(loop)
        if task.unstarted or running not in (None, task.task):
            excused += monotonic() - before
        else:
            charged += monotonic() - before
        if not finished and is_hung():
            timeout_s, charged = charged, inf
        if finished and charged <= timeout_s:
            if task.error:
                raise task.error
            return task.result
        stuck = excused > timeout_s + _PATIENCE_S
        if stuck and task.unstarted and not control.loop:
            loop, excused = _own_loop(loop), 0
            loop.call_soon_threadsafe(task.start)
        elif finished or stuck or charged > timeout_s or control.ended:
            task.unstarted.clear()
            task.slot = None  # the worker goes on to use it for other calls
            if task.task and not loop.is_closed():
                loop.call_soon_threadsafe(task.task.cancel)
            raise CallTimeout(timeout_s)
