"""A process that loads the system and answers one call at a time, over its standard streams."""

import faulthandler
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from oloproof.cache.tracking.tracker import Tracker
from oloproof.calls.steps import Call, Failure
from oloproof.capture.calls import ModelCall
from oloproof.capture.replay import ServedModels
from oloproof.capture.scope import capturing
from oloproof.capture.tape import TapeSetup
from oloproof.engine.control import Control
from oloproof.engine.remote.messages import CallRequest, CallResult, LoadRequest
from oloproof.errors import ConfigError, TransientError
from oloproof.masking import register_settings
from oloproof.processes.lifetime import die_with, end_fork, leave
from oloproof.systems.building import from_settings
from oloproof.systems.callable import PythonSystem
from oloproof.systems.recorder import CaseRecorder
from oloproof.values.json import to_json
from oloproof.version import VERSION
from oloproof_events.run import Stage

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


class _HostedCall:
    """One call of the system, which is answered once: when it ends, or at its time limit.

    A process that overruns is killed, so its model calls must be sent back before that.
    """

    def __init__(
        self,
        system: PythonSystem,
        ask: CallRequest,
        served: ServedModels,
        send: Callable[[CallResult], None],
    ) -> None:
        self._system, self._ask, self._served, self._send = system, ask, served, send
        self._recorder = CaseRecorder(ask.replicate, ask.stage, self._tape_setup, ask.replay.memory)
        self._timers: list[threading.Timer] = []
        self._answering = threading.Lock()
        self._start = perf_counter()
        served.known |= ask.replay.served

    def _tape_setup(self, _: Stage | None) -> TapeSetup:
        kit, timeout_s = self._ask.replay, self._system.timeout_s
        left_s = min(self._start + timeout_s - perf_counter(), threading.TIMEOUT_MAX)
        timer = threading.Timer(left_s, self.answer, [CallResult(timed_out=True)])
        timer.daemon = True
        self._timers.append(timer)
        timer.start()
        return TapeSetup(
            rules=kit.rules,
            served=self._served,
            slot=kit.slot,
            recordings=lambda key: kit.recordings.get(key, ()),
            recorded_keys=lambda _: list(kit.recordings),
            timeout_s=timeout_s,
        )

    def run(self) -> CallResult:
        answer = CallResult()
        self._system.params = self._ask.params
        try:
            result = _call(self._system.call(self._recorder, self._ask.args))
            if hasattr(result, "__await__"):
                from oloproof.engine.workers.event_loop import wait_for

                result = wait_for(result, float("inf"), Control())
            answer.data = to_json(result)[0]
        except BaseException as error:
            answer.failure = Failure.traced(error)
            if isinstance(error, TransientError):
                answer.retryable, answer.retry_after = error.retryable, error.retry_after
        for timer in self._timers:
            timer.cancel()
        answer.artifacts = self._recorder.artifacts
        return answer

    def answer(self, answer: CallResult) -> None:
        if not self._answering.acquire(blocking=False):
            return
        recorder, given = self._recorder, self._ask.replay.served
        answer.seconds = perf_counter() - self._start
        answer.timed_out |= answer.seconds > self._system.timeout_s
        recorder.end_attempt(timed_out=answer.timed_out)
        answer.spent, answer.tapes, answer.memory = recorder.spent, recorder.tapes, recorder.memory
        answer.served = dict(self._served.known.items() - given.items())
        answer.violation = str(recorder.violation) if recorder.violation else None
        self._send(answer)


def main() -> None:
    asks, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run decides when to stop
    dead_mans_switch = _DeadMansSwitch()
    die_with(int(sys.argv.pop()), dead_mans_switch.press)
    order: LoadRequest = pickle.load(asks)
    root = Path(order.root)
    served = ServedModels()
    strays: list[ModelCall] = []

    def send(answer: CallResult) -> None:
        answer.used = tracker.take_new()
        answer.strays = [strays.pop(0) for _ in range(len(strays))]
        pickle.dump(answer, answers)
        answers.flush()

    tracker = Tracker(root, bytes)
    with capturing(strays.append), tracker.watching():
        try:
            if order.engine != VERSION:
                raise ConfigError(f"it has Oloproof {VERSION}, not {order.engine}.")
            system = tracker.load(lambda: from_settings(order.settings, root))
        except ConfigError as error:
            send(CallResult(violation=f"A worker cannot load the system: {error}"))
            leave(0, with_descendants=True)
        assert isinstance(system, PythonSystem)
        register_settings(system.declaration)
        send(CallResult())
        dead_mans_switch.limit_s = order.timeout_s + _FROZEN_S
        while asks.peek(1):
            call = _HostedCall(system, pickle.load(asks), served, send)
            with tracker.running_user_code():
                answer = call.run()
            call.answer(answer)
    leave(0, with_descendants=True)


if __name__ == "__main__":
    main()
