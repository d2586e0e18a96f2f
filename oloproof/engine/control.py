"""How a run is stopped from outside, and how it reports to whoever started it."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import TYPE_CHECKING, Any

from oloproof_events.chain import Block
from oloproof_events.vocabulary import StopCause
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from oloproof.engine.workers.call_board import CallBoard


def cases_done(state: RunState, verdicts_held: int = 0) -> int:
    """The cases that have run, less those that the judges are still working on."""
    judges = sum(evaluator.judge for evaluator in state.started.evaluators)
    return max(state.executed - ceil((state.judgments_owed - verdicts_held) / max(judges, 1)), 0)


class Control:
    """Subclasses show warnings and progress. All but `stop` and `warn` are called on one thread."""

    loop: "AbstractEventLoop | None" = None
    """Where async code runs. By default, on a loop of our own."""

    board: "CallBoard | None" = None
    """Where a supervisor watches the calls, if there is one."""

    def __init__(self) -> None:
        self.cause: StopCause | None = None
        self.error: BaseException | None = None
        self.signal: int | None = None
        self.interrupted = False
        self.verdicts_held = 0
        """Cached verdicts that wait only for the check of their judge's model."""
        self.variants: Sequence[RunState] = ()
        """The runs of a sweep, whose progress is shown as one."""
        self.halted: set[str] = set()
        """Those of them that take no more cases."""
        self.ended = False
        """The run takes no more results."""
        self.spent = 0, 0, 0.0
        """The calls, tokens and dollars so far, which count against a further run's budget too."""
        self._warned: set[str] = set()

    def reopen(self) -> None:
        """Make ready for a further run. What stopped the last one early also stops that."""
        self.ended = False
        if self.cause is StopCause.fault and not (self.error or self.signal):
            self.cause, self.interrupted = None, False

    def stop(self, cause: StopCause, error: BaseException | None = None) -> None:
        """Start no more calls. Safe in a signal handler, and from any thread."""
        self.interrupted |= cause is not StopCause.budget
        if self.cause is None or (error and not self.error):
            self.cause, self.error = cause, error

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.show_warning(message)

    def show_warning(self, message: str) -> None:
        print(f"oloproof: {message}", file=sys.stderr)

    def written(self, block: Block) -> None:
        """Called with each block of events."""

    def progress(self, state: RunState) -> None:
        """Called many times a second while cases run."""

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM stop the run in order, if this thread gets them."""
        ours = os.getpid()

        def handle(number: int, _: Any) -> None:
            if os.getpid() != ours:  # a child that the app forked must still be stoppable
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
            self.signal = number
            self.stop(StopCause.interrupted)

        main = threading.current_thread() is threading.main_thread()
        before = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM) if main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
