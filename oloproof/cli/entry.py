"""The `oloproof` command. It imports next to nothing until it knows what it has to do."""

import sys

RUNS_USER_CODE = ("run", "sweep", "resume")

unsupervised_arguments: list[str] = []
"""The command line, if this process is the command and has no supervisor."""


def main() -> None:
    try:
        sys.exit(_execute(sys.argv[1:]))
    except KeyboardInterrupt:
        from oloproof.cli.interrupts import report_interruption

        sys.exit(report_interruption())


def _execute(arguments: list[str]) -> int:
    import signal

    from oloproof.cli.interrupts import Interrupts

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, Interrupts())
    if arguments and arguments[0] in RUNS_USER_CODE:
        import os

        from oloproof.cli.supervisor import supervise

        os._exit(supervise(arguments))  # this process only waited, so it has nothing to tidy
    unsupervised_arguments[:] = arguments
    import gc

    from oloproof.cli.app import execute

    code = execute(arguments)
    gc.freeze()  # or Python would search every object for cycles, several times, as it exits
    return code
