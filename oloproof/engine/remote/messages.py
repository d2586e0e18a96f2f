"""What passes between a run and the processes that call its system."""

from typing import Any

from msgspec import Struct

from oloproof.cache.dependencies import Dependency
from oloproof.calls import Failure
from oloproof.systems.settings import SystemSettings
from oloproof_events.run import Stage, Usage


class LoadRequest(Struct, frozen=True):
    """Which system to load."""

    settings: SystemSettings
    root: str
    timeout_s: float
    engine: str


class CallRequest(Struct, frozen=True):
    replicate: int
    stage: Stage | None
    args: tuple[Any, ...]


class CallResult(Struct, kw_only=True):
    """One of `data`, `failure`, `timed_out` and `violation` says how the call ended."""

    data: bytes = b"null"
    failure: Failure | None = None
    retryable: bool = False
    retry_after: float | None = None
    timed_out: bool = False
    violation: str | None = None
    seconds: float = 0.0
    spent: list[Usage] = []
    artifacts: dict[str, list[Any]] = {}
    used: list[Dependency] = []
    """What the process has newly been seen to use, with states that are not yet keyed."""
