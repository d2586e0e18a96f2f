"""The folders that tools write inside a project."""

STORE_FOLDER = ".oloproof"
GENERATED = frozenset({"__pycache__", STORE_FOLDER})
"""Never part of a user's code or data."""
