"""How a process that runs the user's code comes to an end, whatever that code does."""

import atexit
import gc
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from psutil import Process

_CLEAN_UP_S = 2.0
_TERMINATE_S = 0.5
_PR_SET_CHILD_SUBREAPER = 36
_exit = os._exit


def is_orphaned(parent: int) -> bool:
    """Never true on Windows, where a process keeps its dead parent's id."""
    return os.name == "posix" and os.getppid() != parent


def die_with(parent: int, heartbeat: Callable[[], None]) -> None:
    """End as soon as the parent has. Until then, call `heartbeat` whenever Python code can run."""

    def watch() -> None:
        while not is_orphaned(parent):
            heartbeat()
            time.sleep(0.05)
        end_descendants(descendants())
        _exit(1)

    threading.Thread(target=watch, daemon=True).start()


def adopt_orphans() -> None:
    """On Linux, become the parent of each descendant that loses its own, so that none escapes."""
    if sys.platform == "linux":
        from ctypes import CDLL, c_ulong

        CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(c_ulong, (1, 0, 0, 0)))


def descendants(pid: int | None = None) -> "list[Process]":
    """Of this process, by default."""
    if pid is None and sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []  # the usual case, which need not pay for importing psutil
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def end_descendants(processes: "list[Process]") -> None:
    """Ask them to end, then kill those that have not."""
    if not processes:
        return
    import psutil

    for end in psutil.Process.terminate, psutil.Process.kill:
        for process in processes:
            with suppress(psutil.Error):
                end(process)
        processes = psutil.wait_procs(processes, _TERMINATE_S)[1]


def refuse_hard_exits(when: Callable[[], bool] = lambda: True) -> None:
    """Make `os._exit` in a case cost that case alone, as `sys.exit` does."""
    ours, earlier = os.getpid(), os._exit

    def refuse(status: int) -> NoReturn:
        if os.getpid() != ours or not when():
            earlier(status)
        raise SystemExit(status)

    os._exit = refuse


def end_fork(error: BaseException | None) -> NoReturn:
    """End a child that the app forked during a call, and that has come back into our code.

    It exits as it would from a script. Left alone, it would carry on as a second copy of the run.
    """
    code = error.code if isinstance(error, SystemExit) else error
    for stream in sys.stdout, sys.stderr:
        with suppress(Exception):
            stream.flush()
    _exit(code & 0xFF if isinstance(code, int) else int(code is not None))


def leave(code: int, *, with_descendants: bool) -> NoReturn:
    """Let the app tidy up, briefly, but wait for no thread of it: a hung call may never end."""
    timer = threading.Timer(_CLEAN_UP_S, _exit, [code])
    timer.daemon = True
    timer.start()
    with suppress(BaseException):
        if pools := sys.modules.get("multiprocessing"):
            for child in pools.active_children():  # or its exit handler would wait for them
                child.kill()
        atexit._run_exitfuncs()
    buffered = io.TextIOWrapper, io.BufferedWriter
    for file in sys.stdout, sys.stderr, *[o for o in gc.get_objects() if type(o) in buffered]:
        with suppress(Exception):
            file.flush()
    if with_descendants:
        end_descendants(descendants())
    _exit(code)
