"""The child of `supervisor`: the process in which the user's code runs."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from oloproof.cli.supervisor import FINISHED, UNFINISHED

_CLEAN_UP_S = 2.0


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.02)
    _exit(UNFINISHED)


def _refuse_exit(code: int) -> NoReturn:
    """In a case, `os._exit` costs that case alone, as `sys.exit` does."""
    if os.getpid() != _PID:
        _exit(code)
    raise SystemExit(code)


def _leave(code: int) -> NoReturn:
    """Let the app tidy up, briefly, but wait for no thread of it: a hung call may never end."""
    timer = threading.Timer(_CLEAN_UP_S, _exit, [code])
    timer.daemon = True
    timer.start()
    with suppress(BaseException):
        atexit._run_exitfuncs()
    for file in [o for o in gc.get_objects() if type(o) in (io.TextIOWrapper, io.BufferedWriter)]:
        with suppress(Exception):
            file.flush()
    _exit(code)


def main() -> NoReturn:
    from oloproof.cli import shell
    from oloproof.cli.app import execute

    parent, *arguments = sys.argv[1:]
    sys.argv[1:] = []  # an app may parse them
    if int(parent) == os.getppid() or os.name != "nt":
        threading.Thread(target=_die_with, args=[int(parent)], daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os._exit = _refuse_exit  # type: ignore[assignment]
    if "--help" not in arguments:
        shell.keep_stdout()
    _leave(FINISHED + execute(arguments))


_exit, _PID = os._exit, os.getpid()
if __name__ == "__main__":
    main()
