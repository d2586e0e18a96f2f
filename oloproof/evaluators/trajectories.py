"""What the checks on an agent's trajectory have in common."""

from typing import Any, ClassVar, TypeVar

from msgspec import ValidationError, convert

from oloproof.errors import ConfigError
from oloproof.evaluators.base import PASSED, Evaluator, ExecutedCase, Unreadable, Verdict
from oloproof.evaluators.retrieval import sole_artifact
from oloproof.systems.trajectory import Trajectory
from oloproof_projections.run.artifacts import TRAJECTORY

T = TypeVar("T")


def declared(expected: Any, key: str, shape: type[T], example: str) -> T | None:
    """What a row says under `expected.KEY`, or None if the key is absent."""
    if not isinstance(expected, dict) or key not in expected:
        return None
    try:
        return convert(expected[key], shape)
    except ValidationError as error:
        raise ConfigError(
            f"expected.{key} is malformed: {error}. Write it as {example}, or leave it out."
        ) from None


class AgentCheck(Evaluator, frozen=True, kw_only=True, dict=True):
    """A truncated trajectory is decided only by what no later step could undo.

    Explanations point at steps by number, since tool and agent names are content of another kind.
    """

    NEEDS_AGENTS: ClassVar[bool] = False

    @property
    def default_criterion(self) -> str:
        return self.type_name

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return (TRAJECTORY,)

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        """Why it fails, whatever came next."""
        return None

    def shortfall(self, trajectory: Trajectory, expected: Any) -> str | None:
        """Why it fails, given that it ended here."""
        return None

    def settled(self, trajectory: Trajectory) -> bool:
        """Whether later steps could change nothing."""
        return not trajectory["truncated"]

    def judge(self, case: ExecutedCase) -> Verdict:
        trajectory = sole_artifact(case, TRAJECTORY)
        if self.NEEDS_AGENTS and trajectory["steps"] and not trajectory["steps"][0]["agent"]:
            raise Unreadable("no_agent_identity: the steps do not name their agents")
        why = self.breach(trajectory, case.expected)
        if not why and not self.settled(trajectory):
            raise Unreadable(
                "truncated_trajectory: the steps not recorded could change the verdict"
            )
        why = why or self.shortfall(trajectory, case.expected)
        return Verdict(passed=False, explanation=why) if why else PASSED
