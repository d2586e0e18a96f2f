"""The commands for the workspace."""

from oloproof.cli.shell import Commands

COMMANDS: Commands = {}
