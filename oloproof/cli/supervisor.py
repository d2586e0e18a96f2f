"""Runs a command that calls the user's code in a child process, and vouches for its exit code.

That code can end its process in any way, with any code. So the child reports a finished command
by a code of its own range, and every other ending is an unfinished run.
"""

import os
import signal
import sys

FINISHED = 170
UNFINISHED = 5


def _forked(arguments: list[str]) -> int:
    parent = os.getpid()
    if not (child := os.fork()):
        from oloproof.cli.supervised import main

        main(parent, arguments)
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda n, _: os.kill(child, n))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _spawned(arguments: list[str]) -> int:
    import subprocess

    command = [sys.executable, "-P", "-m", "oloproof.cli.supervised", str(os.getpid()), *arguments]
    with subprocess.Popen(command) as child:
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        # A Windows console sends Ctrl-C to the child itself, and there is no way to pass it on.
        signal.signal(signal.SIGINT, lambda n, _: None if os.name == "nt" else child.send_signal(n))
        return child.wait()


def supervise(arguments: list[str]) -> int:
    code = _forked(arguments) if sys.platform == "linux" else _spawned(arguments)
    if FINISHED <= code <= FINISHED + UNFINISHED:
        return code - FINISHED
    how = f"signal {-code}" if code < 0 else f"code {code}"
    print(
        f"oloproof: the process ended ({how}) before the run was finished, so nothing was decided. "
        "`oloproof resume` keeps the finished work.",
        file=sys.stderr,
    )
    return UNFINISHED
