"""Validations that a project commits, for a store that starts empty."""

from pathlib import Path

from oloproof.config.plan import Plan
from oloproof.engine.home import Home


def adopt_validations(home: Home, plan: Plan, root: Path) -> None:
    """Called before a run starts."""
