"""Results as lines and tables, for a terminal or a log."""

from oloproof.report.terminal.stream import Terminal

__all__ = ["Terminal"]
