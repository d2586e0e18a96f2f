"""`report` and `scores import`."""

from oloproof.cli.shell import Commands

COMMANDS: Commands = {}
