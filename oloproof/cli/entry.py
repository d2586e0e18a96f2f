"""The `oloproof` command. It imports next to nothing until it knows what it has to do."""

import sys

RUNS_USER_CODE = ("run", "resume")


def main() -> None:
    if sys.argv[1:2] and sys.argv[1] in RUNS_USER_CODE:
        from oloproof.cli.supervisor import supervise

        sys.exit(supervise(sys.argv[1:]))
    from oloproof.cli.app import execute

    sys.exit(execute(sys.argv[1:]))
