"""What a system records about the case that it is working on."""

import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from hashlib import sha256
from time import perf_counter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import ValidationError, convert, json, structs

from oloproof.capture.scope import CallScope, Strays, current_scope
from oloproof.errors import ConfigError
from oloproof.systems.artifacts import (
    CITATIONS,
    CONTEXT,
    RETRIEVAL,
    AgentTrajectory,
    Citations,
    Context,
    Retrieval,
    checked_kind,
    payload,
)
from oloproof.systems.base import NO_USAGE
from oloproof.values.json import NotJson, to_json
from oloproof_events.run import Stage, Usage
from oloproof_projections.run.artifacts import TRAJECTORY

if TYPE_CHECKING:
    from oloproof.capture.tape import Tape, TapeMemory, TapeResult, TapeSetup

_opening = threading.Lock()
_NO_PARAMS: Mapping[str, Any] = MappingProxyType({})


class ArtifactRef(NamedTuple):
    kind: str
    digest: str


def total_usage(records: Iterable[Usage]) -> Usage:
    """Fields add up, but one that some record leaves out is unknown for the whole case."""
    rows = [structs.astuple(record) for record in records if record != NO_USAGE]
    if not rows:
        return NO_USAGE
    return Usage(*(None if None in column else sum(column) for column in zip(*rows, strict=True)))


class CaseRecorder(CallScope):
    """What `current_case()` returns. Recording something malformed stops the run."""

    __slots__ = (
        "_began",
        "_tape",
        "artifacts",
        "files",
        "memory",
        "params",
        "queued_s",
        "replicate",
        "spent",
        "stage",
        "tape_setup",
        "tapes",
        "violation",
    )

    def __init__(
        self,
        replicate: int,
        stage: Stage | None,
        tape_setup: "Callable[[Stage | None], TapeSetup] | None" = None,
        memory: "TapeMemory | None" = None,
    ) -> None:
        self.tape_setup, self.memory = tape_setup, memory
        self.tapes: tuple[TapeResult, ...] = ()
        """The model calls of each attempt that made any."""
        self._tape: Tape | None = None
        self._began: tuple[float, int] | None = None
        self.replicate = replicate
        self.params: Mapping[str, Any] = _NO_PARAMS
        """The system's `params`."""
        self.stage = stage
        self.files: tuple[str, ...] = ()
        """The case's own files whose paths the system has asked for."""
        self.queued_s = 0.0
        """Time spent on the way to another process, which is no part of the latency."""
        self.spent: list[Usage] = []
        self.artifacts: dict[str, list[Any]] = {}
        self.violation: ConfigError | None = None
        """Kept as well as raised, since the system may swallow the exception."""

    def open_tape(self) -> "Tape | None":
        """Made at the first model call, so that a system which makes none pays nothing."""
        began = self._began
        if self._tape is None and began and self.tape_setup:
            from oloproof.capture.tape import Tape, TapeMemory

            setup = self.tape_setup(self.stage)
            with _opening:
                if self._tape is None:
                    self.memory = self.memory or TapeMemory()
                    self._tape = Tape(setup, self.memory, *began)
        return self._tape

    def begin_attempt(self) -> None:
        self._tape, self._began = None, (perf_counter(), Strays.count)

    def end_attempt(self, *, timed_out: bool) -> None:
        """A thread of the app that goes on to call a model does so outside the case."""
        self._began = None
        if self._tape and not self._tape.closed:
            self.tapes += (self._tape.close(timed_out=timed_out),)

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        given = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": cost_usd}
        try:
            self.spent.append(convert(to_json(given, "usage")[1], Usage))
        except (NotJson, ValidationError) as error:
            self.violation = ConfigError(f"the system recorded a malformed usage: {error}")
            raise self.violation from None

    def artifact(self, kind: str, data: object) -> ArtifactRef:
        try:
            if self.stage:
                raise ConfigError(
                    f"the {self.stage} stage recorded an artifact. A staged system's artifacts are "
                    "recorded for it: remove the call."
                )
            kind = checked_kind(kind)
            plain = payload(kind, data)
        except ConfigError as error:
            self.violation = error
            raise
        self.artifacts.setdefault(kind, []).append(plain)
        return ArtifactRef(kind, "sha256:" + sha256(json.encode(plain)).hexdigest())

    def retrieval(self, retrieval: Retrieval | Mapping[str, Any]) -> ArtifactRef:
        return self.artifact(RETRIEVAL, retrieval)

    def context(self, context: Context | Mapping[str, Any]) -> ArtifactRef:
        return self.artifact(CONTEXT, context)

    def citations(self, ids: Iterable[str] | Citations) -> ArtifactRef:
        if isinstance(ids, Iterable) and not isinstance(ids, str | Mapping):
            return self.artifact(CITATIONS, {"ids": list(ids)})
        return self.artifact(CITATIONS, ids)

    def agent_trajectory(self, trajectory: AgentTrajectory | Mapping[str, Any]) -> ArtifactRef:
        return self.artifact(TRAJECTORY, trajectory)


def current_case() -> CaseRecorder:
    """The case that the system is being called on."""
    recorder = current_scope.get()
    if not isinstance(recorder, CaseRecorder):
        raise RuntimeError(
            "current_case() works only during a system call. In a thread of your own, use a "
            "thread pool, or run the work in contextvars.copy_context()."
        )
    return recorder


def in_case() -> bool:
    return isinstance(current_scope.get(), CaseRecorder)


def current_stage() -> Stage | None:
    recorder = current_scope.get()
    return recorder.stage if isinstance(recorder, CaseRecorder) else None


def recording(recorder: CaseRecorder, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Call `function` with `recorder` as the current case, also while its result is awaited."""
    recorder.begin_attempt()
    token = current_scope.set(recorder)
    try:
        result = function(*args)
    finally:
        current_scope.reset(token)
    return _awaited(recorder, result) if hasattr(result, "__await__") else result


async def _awaited(recorder: CaseRecorder, result: Awaitable[Any]) -> Any:
    current_scope.set(recorder)
    return await result
