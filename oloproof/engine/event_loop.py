"""Runs awaitables for worker threads, on one event loop, since apps share clients across calls."""

import asyncio
import threading
from collections.abc import Awaitable
from time import monotonic
from typing import Any

from oloproof.calls import CallTimeout
from oloproof.engine.control import Control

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


class _Task:
    def __init__(self, awaitable: Awaitable[Any]) -> None:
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
        try:
            self.result = await awaitable
        except BaseException as error:  # SystemExit in a task would end the loop
            self.error = error
        self.done.release()


def wait_for(awaitable: Awaitable[Any], timeout_s: float, control: Control) -> Any:
    """Time in which another call blocks the loop is not charged to this one."""
    loop, task = control.loop or _own_loop(), _Task(awaitable)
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
            if task.task and not loop.is_closed():
                loop.call_soon_threadsafe(task.task.cancel)
            raise CallTimeout(timeout_s)
