"""Rules for a policy that is written in Python."""

from typing import Literal

from oloproof.errors import ConfigError
from oloproof_events.policy import Rule


def IntervalThresholdRule(
    *,
    id: str,
    metric: str,
    direction: Literal["min", "max"],
    threshold: float,
    max_missing_fraction: float | None = None,
    max_excluded_fraction: float | None = None,
    requires_manual_review: bool = False,
) -> Rule:
    """Passes when the whole interval is on the right side of `threshold`."""
    if direction not in ("min", "max"):
        raise ConfigError(f'direction is {direction!r}, but must be "min" or "max".')
    return Rule(
        id=id,
        metric=metric,
        min=threshold if direction == "min" else None,
        max=threshold if direction == "max" else None,
        max_missing_fraction=max_missing_fraction,
        max_excluded_fraction=max_excluded_fraction,
        requires_manual_review=requires_manual_review,
    )


def ObservedCountRule(
    *,
    id: str,
    metric: str,
    max_failures: int,
    max_excluded_fraction: float | None = None,
    requires_manual_review: bool = False,
) -> Rule:
    """Passes when the failures on these cases are few enough, even if every missing one failed."""
    return Rule(
        id=id,
        metric=metric,
        max_failures=max_failures,
        max_excluded_fraction=max_excluded_fraction,
        requires_manual_review=requires_manual_review,
    )
