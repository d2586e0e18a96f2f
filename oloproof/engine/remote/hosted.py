"""A process that loads the system and answers one call at a time, over its standard streams."""

import faulthandler
import os
import pickle
import signal
import sys
import threading
from pathlib import Path
from time import perf_counter
from typing import Any

from oloproof.cache.hooks import listening
from oloproof.cache.tracker import Tracker
from oloproof.calls import Call, Failure
from oloproof.engine.control import Control
from oloproof.engine.remote.messages import CallRequest, CallResult, LoadRequest
from oloproof.errors import ConfigError, TransientError
from oloproof.files.folders import STORE_FOLDER
from oloproof.lifetime import die_with, end_fork, leave
from oloproof.systems.building import from_settings
from oloproof.systems.callable import PythonSystem
from oloproof.systems.recorder import CaseRecorder
from oloproof.values.json import to_json
from oloproof.version import VERSION

_FROZEN_S = 5.0


class _DeadMansSwitch:
    """Ends this process if a call holds the GIL well past its time-out.

    The host kills it sooner, unless the host has been killed itself. faulthandler's timer is used
    because it needs no GIL.
    """

    def __init__(self) -> None:
        self.limit_s: float | None = None
        self._nowhere = os.open(os.devnull, os.O_WRONLY)

    def press(self) -> None:
        if self.limit_s:
            limit_s = min(self.limit_s, threading.TIMEOUT_MAX / 2)
            faulthandler.dump_traceback_later(limit_s, exit=True, file=self._nowhere)


def _call(call: Call) -> Any:
    ours, error = os.getpid(), None
    try:
        return call.function(*call.args)
    except BaseException as raised:
        error = raised
        raise
    finally:
        if os.getpid() != ours:
            end_fork(error)


def _answer(system: PythonSystem, ask: CallRequest) -> CallResult:
    recorder, start = CaseRecorder(ask.replicate, ask.stage), perf_counter()
    answer = CallResult(spent=recorder.spent, artifacts=recorder.artifacts)
    try:
        result = _call(system.call(recorder, ask.args))
        if hasattr(result, "__await__"):
            from oloproof.engine.event_loop import wait_for

            result = wait_for(result, float("inf"), Control())
        answer.data = to_json(result)[0]
    except BaseException as error:
        answer.failure = Failure.of(error)
        if isinstance(error, TransientError):
            answer.retryable, answer.retry_after = error.retryable, error.retry_after
    answer.violation = str(recorder.violation) if recorder.violation else None
    answer.seconds = perf_counter() - start
    return answer


def main() -> None:
    asks, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run decides when to stop
    dead_mans_switch = _DeadMansSwitch()
    die_with(int(sys.argv.pop()), dead_mans_switch.press)
    order: LoadRequest = pickle.load(asks)
    root, reported = Path(order.root), 0

    def send(answer: CallResult) -> None:
        nonlocal reported
        tracker.scan_modules()
        answer.used = tracker.seen[reported:]
        reported += len(answer.used)
        pickle.dump(answer, answers)
        answers.flush()

    tracker = Tracker(root, root / STORE_FOLDER, bytes)
    with listening(tracker):
        try:
            if order.engine != VERSION:
                raise ConfigError(f"it has Oloproof {VERSION}, not {order.engine}.")
            system = tracker.load(lambda: from_settings(order.settings, root))
        except ConfigError as error:
            send(CallResult(violation=f"A worker cannot load the system: {error}"))
            leave(0, with_descendants=True)
        assert isinstance(system, PythonSystem)
        send(CallResult())
        dead_mans_switch.limit_s = order.timeout_s + _FROZEN_S
        while asks.peek(1):
            with tracker.importing():
                answer = _answer(system, pickle.load(asks))
            send(answer)
    leave(0, with_descendants=True)


if __name__ == "__main__":
    main()
