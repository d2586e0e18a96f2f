"""The typed records that a system writes beside its output."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert, json, structs

from oloproof.errors import ConfigError
from oloproof.values.json import NotJson, from_json, to_json
from oloproof_projections.run.artifacts import TRAJECTORY

if TYPE_CHECKING:
    from oloproof_projections.run.cases import CaseView

RETRIEVAL, CONTEXT, CITATIONS = "retrieval/v1", "context/v1", "citations/v1"
STAGE_TIMINGS = "stage_timings/v1"
KIND = re.compile(r"[a-z][a-z0-9_]*(/v[1-9][0-9]*)?")

Id = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(ge=1)]
Tokens = Annotated[int, Meta(ge=0)]
Millis = Annotated[float, Meta(ge=0)]


class Artifact(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def _adopt(self, field: str, kind: type["Artifact"]) -> None:
        """Accept a list, and a dict in place of each class."""
        if type(given := getattr(self, field)) is not tuple or given:
            items = [kind(**item) if isinstance(item, dict) else item for item in given]
            structs.force_setattr(self, field, tuple(items))


class Passage(Artifact, frozen=True, kw_only=True):
    doc_id: Id
    chunk_id: Id | None = None
    score: float | None = None
    text: str | None = None
    metadata: dict[str, Any] = {}


class Retrieval(Artifact, frozen=True, kw_only=True):
    """`depth` is how many candidates were asked for; fewer may have been found."""

    depth: Positive
    candidates: Sequence[Passage]
    query: Any = None

    def __post_init__(self) -> None:
        self._adopt("candidates", Passage)
        if len(self.candidates) > self.depth:
            raise ValueError(f"{len(self.candidates)} candidates are more than depth {self.depth}")


class ContextItem(Artifact, frozen=True, kw_only=True):
    doc_id: Id
    chunk_id: Id | None = None
    position: Positive | None = None
    tokens: Tokens | None = None
    text: str | None = None


class DroppedItem(ContextItem, frozen=True, kw_only=True):
    reason: Literal["top_k", "token_budget"]


class Context(Artifact, frozen=True, kw_only=True):
    """What the generator was given, and what was left out."""

    items: Sequence[ContextItem]
    dropped: Sequence[DroppedItem] = ()
    token_budget: Tokens | None = None
    source: Literal["retrieval", "gold_context", "top_k_replay", "reranker"] = "retrieval"

    def __post_init__(self) -> None:
        self._adopt("items", ContextItem)
        self._adopt("dropped", DroppedItem)


class Citations(Artifact, frozen=True, kw_only=True):
    ids: Sequence[Id]


class StageTimings(Artifact, frozen=True, kw_only=True):
    retrieval_ms: Millis | None = None
    assembly_ms: Millis | None = None
    generation_ms: Millis | None = None


class AgentStep(Artifact, frozen=True, kw_only=True):
    index: Positive
    kind: Literal[
        "message", "tool_call", "tool_result", "observation", "decision", "final", "handoff"
    ]
    tool_name: Id | None = None
    call_id: Id | None = None
    arguments: Any = None
    result: Any = None
    error: str | None = None
    latency_ms: Millis | None = None
    metadata: dict[str, Any] = {}
    agent: Id | None = None
    to_agent: Id | None = None

    def __post_init__(self) -> None:
        if self.kind in ("tool_call", "tool_result") and not self.tool_name:
            raise ValueError(f"a {self.kind} step needs a tool_name")
        if (self.kind == "handoff") != (self.to_agent is not None):
            raise ValueError("a handoff step, and no other, has a to_agent")
        if self.to_agent is not None and self.agent in (None, self.to_agent):
            raise ValueError("a handoff goes from one agent to another")


class AgentConstraintCheck(Artifact, frozen=True, kw_only=True):
    name: Id
    passed: bool
    detail: str | None = None
    step_index: Positive | None = None


class AgentCheckpoint(Artifact, frozen=True, kw_only=True):
    checkpoint_id: Id
    kind: Literal["tool_result", "tool_arguments", "checkpoint"]
    step_index: Positive | None = None
    description: str | None = None
    payload: Any = None


class AgentTrajectory(Artifact, frozen=True, kw_only=True):
    steps: Sequence[AgentStep]
    terminal_status: Literal["unknown", "success", "failure"] = "unknown"
    truncated: bool = False
    step_limit: Positive | None = None
    constraints: Sequence[AgentConstraintCheck] = ()
    checkpoints: Sequence[AgentCheckpoint] = ()

    def __post_init__(self) -> None:
        self._adopt("steps", AgentStep)
        self._adopt("constraints", AgentConstraintCheck)
        self._adopt("checkpoints", AgentCheckpoint)
        if any(step.index != at for at, step in enumerate(self.steps, 1)):
            raise ValueError("steps are numbered 1, 2, 3 and so on, without gaps")
        if len({step.agent is None for step in self.steps}) > 1:
            raise ValueError("either every step names its agent, or none does")
        if not (self.constraints or self.checkpoints):
            return
        marks: list[AgentConstraintCheck | AgentCheckpoint] = [*self.constraints, *self.checkpoints]
        if any((mark.step_index or 0) > len(self.steps) for mark in marks):
            raise ValueError("a step_index names a step that does not exist")
        if len({point.checkpoint_id for point in self.checkpoints}) < len(self.checkpoints):
            raise ValueError("two checkpoints share an id")


TYPED: dict[str, type[Artifact]] = {
    RETRIEVAL: Retrieval,
    CONTEXT: Context,
    CITATIONS: Citations,
    STAGE_TIMINGS: StageTimings,
    TRAJECTORY: AgentTrajectory,
}
_BY_NAME = {kind.partition("/")[0]: kind for kind in TYPED}


def checked_kind(kind: object, *field: str | int) -> str:
    """The kind in full: a typed one may be named without its version."""
    if isinstance(kind, str) and kind in TYPED:
        return kind
    if not isinstance(kind, str) or not KIND.fullmatch(kind):
        raise ConfigError(
            f"{kind!r} is no artifact kind. Use a lower-case name with an optional version, such "
            "as retrieval/v1.",
            *field,
        )
    name, versioned, _ = kind.partition("/")
    if name in _BY_NAME and versioned and kind not in TYPED:
        raise ConfigError(f"there is no artifact kind {kind}. Use {_BY_NAME[name]}.", *field)
    return _BY_NAME.get(name, kind)


def payload(kind: str, data: object) -> Any:
    """`data` as plain JSON, with every field of a typed kind spelt out."""
    if kind in TYPED and type(data) is TYPED[kind]:
        # One that comes back from JSON unchanged is valid and plain, and need not be walked.
        with suppress(ValueError, TypeError, RecursionError, OverflowError):
            text = json.encode(data)
            if json.decode(text, type=TYPED[kind]) == data:
                return from_json(text)
    try:
        plain = to_json(data, kind)[1]
        return json.decode(json.encode(convert(plain, TYPED[kind]))) if kind in TYPED else plain
    except (NotJson, ValidationError) as error:
        raise ConfigError(f"the system recorded a malformed {kind} artifact: {error}") from None


def sole(case: "CaseView", kind: str) -> Any:
    return sole_among(case.execution.artifacts, kind) if case.execution else None


def sole_among(recorded: Mapping[str, Any], kind: str) -> Any:
    """A stored case's one artifact of a typed kind, if it has just one and it is well formed."""
    with suppress(ValueError, TypeError):
        [only] = recorded.get(kind, ())
        return convert(only, TYPED[kind])
    return None
