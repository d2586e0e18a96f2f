"""What a system records about the case that it is working on."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import ValidationError, convert, json, structs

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

_CURRENT: ContextVar["CaseRecorder | None"] = ContextVar("oloproof_case", default=None)


class ArtifactRef(NamedTuple):
    kind: str
    digest: str


def total_usage(records: Iterable[Usage]) -> Usage:
    """Fields add up, but one that some record leaves out is unknown for the whole case."""
    rows = [structs.astuple(record) for record in records if record != NO_USAGE]
    if not rows:
        return NO_USAGE
    return Usage(*(None if None in column else sum(column) for column in zip(*rows, strict=True)))


class CaseRecorder:
    """What `current_case()` returns. Recording something malformed stops the run."""

    __slots__ = ("artifacts", "queued_s", "replicate", "spent", "stage", "violation")

    def __init__(self, replicate: int, stage: Stage | None) -> None:
        self.replicate = replicate
        self.stage = stage
        self.queued_s = 0.0
        """Time spent on the way to another process, which is no part of the latency."""
        self.spent: list[Usage] = []
        self.artifacts: dict[str, list[Any]] = {}
        self.violation: ConfigError | None = None
        """Kept as well as raised, since the system may swallow the exception."""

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
    recorder = _CURRENT.get()
    if recorder is None:
        raise RuntimeError(
            "current_case() works only during a system call. In a thread of your own, run the "
            "work in contextvars.copy_context()."
        )
    return recorder


def current_stage() -> Stage | None:
    recorder = _CURRENT.get()
    return recorder.stage if recorder else None


def recording(recorder: CaseRecorder, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Call `function` with `recorder` as the current case, also while its result is awaited."""
    token = _CURRENT.set(recorder)
    try:
        result = function(*args)
    finally:
        _CURRENT.reset(token)
    return _awaited(recorder, result) if hasattr(result, "__await__") else result


async def _awaited(recorder: CaseRecorder, result: Awaitable[Any]) -> Any:
    _CURRENT.set(recorder)
    return await result
