"""What Ctrl-C does to a command, outside the time in which a run handles it itself."""

import os
import time
from collections.abc import Callable
from types import FrameType

UNFINISHED = 5
_SAME_PRESS_S = 1.0


class Interrupts:
    """A signal handler that raises `KeyboardInterrupt` once for each press, and never in an import.

    A terminal signals every process of the command, and each supervisor passes the signal on too.
    An import would turn the exception into an `ImportError`, or print it and carry on.
    """

    def __init__(self, leave: Callable[[int], object] = os._exit) -> None:
        self._leave, self._quiet_until = leave, 0.0

    def __call__(self, _: int, frame: FrameType | None) -> None:
        if time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + _SAME_PRESS_S
        while frame:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                self._leave(report_interruption())
            frame = frame.f_back
        raise KeyboardInterrupt


def report_interruption() -> int:
    """Returns the exit code."""
    os.write(2, b"oloproof: Interrupted.\n")
    return UNFINISHED
