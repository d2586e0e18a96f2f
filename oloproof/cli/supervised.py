"""The child of `supervisor`: the process in which the user's code runs."""

import gc
import os
import signal
import sys
from importlib import import_module
from mmap import mmap
from typing import NoReturn

from oloproof.cli.interrupts import Interrupts, report_interruption
from oloproof.engine.workers.call_board import BOARD_BYTES, CallBoard
from oloproof.processes.lifetime import die_with, end_fork, leave, refuse_hard_exits

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def block_stop_signals(blocked: bool) -> None:
    """They wait while a process is being started, until it has handlers of its own."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, STOP_SIGNALS)


def main(parent: int, board: CallBoard, arguments: list[str]) -> NoReturn:
    ours, CallBoard.inherited = os.getpid(), board
    die_with(parent, board.beat)  # its thread keeps the signals blocked, so the main one gets them
    sys.argv[1:] = []  # an app may parse them
    refuse_hard_exits()

    def finish(code: int) -> NoReturn:
        if os.getpid() != ours:
            end_fork(SystemExit(code))
        board.exit_code = code
        leave(code, with_descendants=sys.platform != "linux")  # there, the supervisor adopts them

    interrupts = Interrupts(finish)
    for number in STOP_SIGNALS:
        signal.signal(number, interrupts)
    try:
        block_stop_signals(False)
        gc.disable()
        from oloproof.cli import app, shell

        import_module("oloproof.engine.running")
        gc.freeze()  # what is loaded so far is never garbage, and holds no file of the app's
        gc.enable()
        if "--help" not in arguments:
            shell.keep_stdout()
        finish(app.execute(arguments))
    except KeyboardInterrupt:
        finish(report_interruption())


if __name__ == "__main__":
    parent, path, given_up, crashed, *arguments = sys.argv[1:]
    with open(path, "r+b") as file:
        memory = mmap(file.fileno(), BOARD_BYTES)
    keys = (frozenset(map(int, listed.split())) for listed in (given_up, crashed))
    main(int(parent), CallBoard(memory, *keys), arguments)
