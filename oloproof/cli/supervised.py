"""The child of `supervisor`: the process in which the user's code runs."""

import gc
import signal
import sys
from typing import NoReturn

from oloproof.cli.supervisor import FINISHED
from oloproof.lifetime import die_with, leave, refuse_hard_exits


def main(parent: int, arguments: list[str]) -> NoReturn:
    die_with(parent)
    sys.argv[1:] = []  # an app may parse them
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    refuse_hard_exits()

    from oloproof.cli import app, shell

    gc.freeze()  # what is loaded so far is never garbage, and holds no file of the app's
    if "--help" not in arguments:
        shell.keep_stdout()
    leave(FINISHED + app.execute(arguments))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
