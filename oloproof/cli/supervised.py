"""The child of `supervisor`: the process in which the user's code runs."""

import gc
import os
import signal
import sys
from typing import NoReturn

from oloproof.cli.supervisor import FINISHED
from oloproof.lifetime import die_with, leave, refuse_exit


def main() -> NoReturn:
    parent, *arguments = sys.argv[1:]
    die_with(int(parent))
    sys.argv[1:] = []  # an app may parse them
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os._exit = refuse_exit  # type: ignore[assignment]

    from oloproof.cli import app, shell

    gc.freeze()  # what is loaded so far is never garbage, and holds no file of the app's
    if "--help" not in arguments:
        shell.keep_stdout()
    leave(FINISHED + app.execute(arguments))


if __name__ == "__main__":
    main()
