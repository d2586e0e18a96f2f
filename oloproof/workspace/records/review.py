"""The review queue."""

SCHEMA = ""
