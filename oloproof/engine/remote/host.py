"""Keeps one `hosted` process, and replaces it when a call crashes it or hangs.

A process serves one variant of a sweep, since what the app keeps in it may depend on `params`.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from math import inf

from oloproof.cache.dependencies import Dependency
from oloproof.calls.steps import Failure
from oloproof.engine.remote.messages import CallRequest, CallResult, LoadRequest
from oloproof.processes.lifetime import descendants, end_descendants

_GRACE_S = 0.5
"""How long past its time-out a process has to send back the model calls that it made."""
_IDLE_S = 600.0
"""A process that gets no call for this long is ended: on a cluster, its run may be gone."""


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With whatever the system started in it."""
    if process.poll() is None:
        started = descendants(process.pid)
        process.kill()
        end_descendants(started)


class Host:
    """For one thread at a time. `used` is all that its processes have been seen to use."""

    def __init__(self, order: LoadRequest, cwd: str | None = None) -> None:
        self.used: list[Dependency] = []
        self._order, self._cwd = order, cwd
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = inf
        self._params = ""

    def ask(self, ask: CallRequest) -> CallResult:
        self._deadline = inf
        strays, params = [], repr(ask.params)  # as text, in which True is not 1
        if self._process is None or self._process.poll() is not None or params != self._params:
            self.close()
            self._params = params
            loaded = self._start()
            if loaded.violation or loaded.failure:
                self.close()
                return CallResult(
                    violation=loaded.violation or "A worker died while loading the system."
                )
            strays = loaded.strays
        answer = self._exchange(ask, self._order.timeout_s)
        answer.strays += strays
        return answer

    def _start(self) -> CallResult:
        command = [sys.executable, "-P", "-m", "oloproof.engine.remote.hosted", str(os.getpid())]
        self._process = subprocess.Popen(
            command, cwd=self._cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        threading.Thread(target=self._watch, args=[self._process], daemon=True).start()
        return self._exchange(self._order, inf)

    def _watch(self, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            if time.monotonic() > self._deadline:
                _kill(process)
            time.sleep(0.05)

    def _exchange(self, message: CallRequest | LoadRequest, timeout_s: float) -> CallResult:
        process, start = self._process, time.monotonic()
        assert process and process.stdin and process.stdout
        self._deadline = start + timeout_s + _GRACE_S
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            answer: CallResult = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _kill(process)
            crash = Failure("ProcessDied", f"the system's process ended with code {process.wait()}")
            answer = CallResult(failure=crash, seconds=time.monotonic() - start)
            answer.timed_out = answer.seconds > timeout_s
        if answer.timed_out:
            _kill(process)
            process.wait()
        self._deadline = time.monotonic() + _IDLE_S
        self.used += answer.used
        return answer

    def close(self) -> None:
        """Closing its input lets it tidy up; one that is in a call is killed soon after."""
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            _kill(process)
