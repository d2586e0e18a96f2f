"""What passes between a run and the processes that call its system."""

from typing import Any

from msgspec import Struct

from oloproof.cache.dependencies import Dependency
from oloproof.calls.steps import Failure
from oloproof.capture.calls import ModelCall, Recording
from oloproof.capture.replay import ReplayRules
from oloproof.capture.tape import TapeMemory, TapeResult
from oloproof.systems.settings import SystemSettings
from oloproof_events.run import Stage, Usage


class LoadRequest(Struct, frozen=True):
    """Which system to load."""

    settings: SystemSettings
    root: str
    timeout_s: float
    engine: str


class ReplayKit(Struct, frozen=True, kw_only=True):
    """All that a process needs to record and replay one case, since it cannot read the store."""

    rules: ReplayRules
    slot: bytes
    recordings: dict[bytes, list[Recording]]
    served: dict[bytes, str | None]
    memory: TapeMemory | None


class CallRequest(Struct, frozen=True):
    replicate: int
    stage: Stage | None
    args: tuple[Any, ...]
    replay: ReplayKit
    params: dict[str, Any] = {}
    """Those of the variant being called."""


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
    tapes: tuple[TapeResult, ...] = ()
    memory: TapeMemory | None = None
    served: dict[bytes, str | None] = {}
    """What the process has newly learnt of the served models."""
    strays: list[ModelCall] = []
    used: list[Dependency] = []
    """What the process has newly been seen to use, with states that are not yet keyed."""
