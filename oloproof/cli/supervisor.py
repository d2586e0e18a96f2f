"""Runs a command that calls the user's code in a child process, and vouches for how it ends.

That code can end its process with any exit code, freeze it by holding the GIL, or start others:

- A command has finished only if the child wrote its exit code on the `CallBoard`.
- A child that is frozen past a call's time-out is killed. The next one resumes the run, and gives
  that call up as a time-out without making it again.
- If the child crashes, the next one records the calls that were running as errors, and stops.
- Whatever the child started is ended with it.

On POSIX the supervisor is itself a child of the command, so that it can still do the last of these
after the command has been killed.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from mmap import mmap
from time import monotonic

from oloproof.cli import entry, supervised
from oloproof.cli.interrupts import UNFINISHED
from oloproof.cli.supervised import STOP_SIGNALS, block_stop_signals
from oloproof.engine.workers.call_board import BOARD_BYTES, CallBoard, PostedCall
from oloproof.processes.lifetime import adopt_orphans, descendants, end_descendants, is_orphaned

FORKS = sys.platform == "linux"
"""Forking saves starting an interpreter, but macOS's system libraries do not survive it."""
_TICK_S = 0.02
_FROZEN_TICKS = 60
_STOPPING_TICKS = 750
"""Waits are counted in ticks, so that time for which the command is suspended does not count."""
_exit = os._exit  # the child replaces it
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")
_PYTHON = (sys.executable, "-P", "-m")


def ensure_supervised() -> None:
    """For a command that finds that it must run the user's code: start it again, supervised.

    Call it before printing or asking anything. It returns only if there is nothing to do.
    """
    if arguments := entry.unsupervised_arguments:
        if os.name != "posix":  # Windows cannot replace a process
            os._exit(supervise(arguments))
        block_stop_signals(True)
        os.execv(sys.executable, [*_PYTHON, __name__, *arguments])


def supervise(arguments: list[str]) -> int:
    command = os.getpid()
    block_stop_signals(True)
    if sys.platform == "win32":
        return _Supervisor(command, arguments).run()
    if not (supervisor := os.fork()):
        code = UNFINISHED
        try:
            code = _Supervisor(command, arguments).run()
        except Exception as error:
            _say(f"The command could not be supervised ({error}), so nothing was decided.")
        finally:
            os._exit(code)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: _send(supervisor, number))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    block_stop_signals(False)
    code = os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
    return code if code >= 0 else _report_unfinished(code)


def _send(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)


def _say(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"oloproof: {message}\n".encode())


def _how(ending: int) -> str:
    return f"signal {-ending}" if ending < 0 else f"code {ending}"


def _report_unfinished(ending: int) -> int:
    _say(
        f"the process ended ({_how(ending)}) before the run was finished, so nothing was decided. "
        "`oloproof resume` keeps the finished work."
    )
    return UNFINISHED


class _Child:
    """`ending` is its exit code, or minus the signal that ended it, once `ended` is set."""

    def __init__(self, pid: int, wait: Callable[[], int]) -> None:
        self.pid, self.ending, self.ended = pid, 0, threading.Event()

        def await_ending() -> None:
            self.ending = wait()
            self.ended.set()

        self._waiter = threading.Thread(target=await_ending, daemon=True)
        self._waiter.start()

    def end(self) -> None:
        """Kill it if it still runs, and end all that it started."""
        if not self.ended.is_set():
            started = descendants(self.pid)
            _send(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._waiter.join()
            end_descendants(started)
        self._waiter.join()
        for _ in range(5):  # one that is being ended may start another
            if not (adopted := descendants()):
                break
            end_descendants(adopted)

    def thread_times(self) -> dict[int, float]:
        """Seconds of CPU by native thread id, or nothing where the system does not tell."""
        import psutil

        with suppress(psutil.Error):
            return {t.id: t.user_time + t.system_time for t in psutil.Process(self.pid).threads()}
        return {}


def _reap_until(pid: int) -> int:
    """Orphans that we adopted are reaped on the way."""
    while (ended := os.waitpid(-1, 0))[0] != pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


class _Supervisor:
    def __init__(self, command: int, arguments: list[str]) -> None:
        self._command, self._arguments = command, arguments
        self._given_up: frozenset[int] = frozenset()
        self._crashed: frozenset[int] = frozenset()
        self._stopping = False

    def run(self) -> int:
        adopt_orphans()
        if sys.platform != "win32":
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with ExitStack() as stack:
            board, path = _new_board(stack)
            while True:
                child = self._start(board, path)
                try:
                    hung = self._watch(child, board)
                finally:
                    child.end()
                if board.exit_code is not None:
                    return board.exit_code
                if is_orphaned(self._command):
                    return UNFINISHED
                if self._stopping or not self._gives_up(hung, board, child.ending):
                    return _report_unfinished(child.ending)
                board.clear_all()

    def _gives_up(self, hung: frozenset[int], board: CallBoard, ending: int) -> bool:
        """Whether calls are to blame for the child's end, which a new child must then record."""
        if hung:
            _say(
                "A call froze the process past its time-out, so the run goes on in a new one. "
                "With `--processes N`, such a call holds up no other."
            )
            self._given_up |= hung
            return True
        if self._crashed or not (crashed := _crashed_calls(board, ending)):
            return False
        _say(
            f"The process crashed ({_how(ending)}), so the {len(crashed)} call(s) that were "
            "running count as errors. With `--processes N`, a crash costs only its own case."
        )
        self._crashed = crashed
        return True

    def _start(self, board: CallBoard, path: str) -> _Child:
        block_stop_signals(True)
        ours = os.getpid()
        if sys.platform == "linux" and FORKS:
            if not (pid := os.fork()):
                try:
                    inherited = CallBoard(board.memory, self._given_up, self._crashed)
                    supervised.main(ours, inherited, self._arguments)
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                finally:
                    _exit(1)
            child = _Child(pid, lambda: _reap_until(pid))
        else:
            import subprocess

            keys = (" ".join(map(str, one)) for one in (self._given_up, self._crashed))
            process = subprocess.Popen(
                [*_PYTHON, supervised.__name__, str(ours), path, *keys, *self._arguments]
            )
            child = _Child(process.pid, process.wait)

        def pass_on(number: int, _: object) -> None:
            self._stopping = True
            # A Windows console sends Ctrl-C to the child itself, and there is no way to pass it on.
            if not child.ended.is_set() and (os.name == "posix" or number != signal.SIGINT):
                _send(child.pid, number)

        for number in STOP_SIGNALS:
            signal.signal(number, pass_on)
        block_stop_signals(False)
        return child

    def _watch(self, child: _Child, board: CallBoard) -> frozenset[int]:
        """Wait until the child ends or has to be ended. Returns the calls that froze it, if any."""
        beats, silent, stopping = board.beats, 0, 0
        times_before: dict[int, float] = {}
        while not child.ended.wait(_TICK_S) and not is_orphaned(self._command):
            silent = silent + 1 if board.beats == beats else 0
            beats, stopping = board.beats, stopping + self._stopping
            if stopping > _STOPPING_TICKS:
                break
            if silent == _FROZEN_TICKS // 3:
                times_before = child.thread_times()
            elif silent >= _FROZEN_TICKS and (self._stopping or board.exit_code is not None):
                break
            elif silent >= _FROZEN_TICKS and not silent % 10:
                busy = _busy_threads(times_before, child.thread_times())
                if hung := _hung_calls(board, busy):
                    return hung
        return frozenset()


def _new_board(stack: ExitStack) -> tuple[CallBoard, str]:
    """With the path at which a child that is not forked finds it."""
    if FORKS:
        return CallBoard(mmap(-1, BOARD_BYTES)), ""
    from tempfile import TemporaryDirectory

    path = os.path.join(stack.enter_context(TemporaryDirectory()), "board")
    with open(path, "w+b") as file:
        file.truncate(BOARD_BYTES)
        return CallBoard(stack.enter_context(mmap(file.fileno(), BOARD_BYTES))), path


def _busy_threads(before: dict[int, float], now: dict[int, float]) -> set[int]:
    """Those that have computed meanwhile. A thread that waits for the GIL uses next to no CPU."""
    used = {thread: seconds - before.get(thread, 0) for thread, seconds in now.items()}
    least = max(0.03, max(used.values(), default=0) / 3)
    return {thread for thread, seconds in used.items() if seconds >= least}


def _crashed_calls(board: CallBoard, ending: int) -> frozenset[int]:
    """The keys of the calls that may have ended the process. None did if it was killed."""
    if ending < 0 and -ending not in (getattr(signal, name, None) for name in _CRASH_SIGNALS):
        return frozenset()
    calls = _calls_made_here(board)
    return frozenset(key for key, _, _ in [call for call in calls if call[1]] or calls)


def _calls_made_here(board: CallBoard) -> list[PostedCall]:
    """A call in another process has no deadline on the board, since its host keeps the time."""
    return [call for call in board.calls() if call[2] != float("inf")]


def _hung_calls(board: CallBoard, busy: set[int]) -> frozenset[int]:
    """The keys of the calls that may be freezing the process, once all of those are overdue.

    If no call's own thread is busy, any call in flight may be the cause. All are then given up,
    because making the guilty one again would give it a second chance to pass.
    """
    calls = _calls_made_here(board)
    suspects = [call for call in calls if call[1] in busy] or calls
    overdue = all(deadline < monotonic() for _, _, deadline in suspects)
    return frozenset(key for key, _, _ in suspects if overdue)


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
