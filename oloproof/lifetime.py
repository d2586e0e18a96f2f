"""How a process that runs the user's code comes to an end, whatever that code does."""

import atexit
import gc
import io
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

_CLEAN_UP_S = 2.0
_exit = os._exit


def die_with(parent: int) -> None:
    """End as soon as the parent has, so that killing a command kills all of it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.02)
        _exit(1)

    if os.name == "posix":  # Windows keeps a dead parent's id
        threading.Thread(target=watch, daemon=True).start()


def refuse_hard_exits() -> None:
    """Make `os._exit` in a case cost that case alone, as `sys.exit` does."""
    ours = os.getpid()

    def refuse(status: int) -> NoReturn:
        if os.getpid() != ours:
            _exit(status)
        raise SystemExit(status)

    os._exit = refuse


def leave(code: int) -> NoReturn:
    """Let the app tidy up, briefly, but wait for no thread of it: a hung call may never end."""
    timer = threading.Timer(_CLEAN_UP_S, _exit, [code])
    timer.daemon = True
    timer.start()
    with suppress(BaseException):
        if pools := sys.modules.get("multiprocessing"):
            for child in pools.active_children():  # or they would hold our output open for ever
                child.kill()
        atexit._run_exitfuncs()
    for file in [sys.stdout, sys.stderr] + [
        o for o in gc.get_objects() if type(o) in (io.TextIOWrapper, io.BufferedWriter)
    ]:
        with suppress(Exception):
            file.flush()
    _exit(code)
