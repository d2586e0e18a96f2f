"""Runs a suite and writes what happens to the log."""
