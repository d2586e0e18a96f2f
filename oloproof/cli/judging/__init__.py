"""The commands for labels and judges."""

from oloproof.cli.shell import Commands

COMMANDS: Commands = {}
