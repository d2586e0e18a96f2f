"""`collect`."""

from oloproof.cli.shell import Commands

COMMANDS: Commands = {}
