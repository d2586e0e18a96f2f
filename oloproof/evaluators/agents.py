"""Checks on an agent's steps, its tool calls and its constraints."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import Meta, ValidationError, convert

from oloproof.errors import ConfigError
from oloproof.evaluators.base import PASSED, Evaluator, ExecutedCase, Unreadable, Verdict
from oloproof.evaluators.retrieval import sole_artifact
from oloproof.systems.artifacts import Id, Positive
from oloproof.systems.trajectory import Trajectory, arguments_of, longest_streak, route, tool_calls
from oloproof.values.equality import same_value
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion
from oloproof_projections.run.artifacts import TRAJECTORY

__all__ = [
    "AgentConstraintsSatisfied",
    "AgentForbiddenTools",
    "AgentMaxHandoffs",
    "AgentMaxSteps",
    "AgentNoToolLoop",
    "AgentNoUndeclaredTool",
    "AgentRoute",
    "AgentToolArguments",
    "AgentToolCalled",
    "AgentToolPermissions",
    "AgentToolSequence",
]

Arguments = dict[str, Any]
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
        return self.yaml_type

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


def _first_call(trajectory: Trajectory, wrong: Callable[[Any], bool], what: str) -> str | None:
    call = next(filter(wrong, tool_calls(trajectory)), None)
    return f"step {call['index']} calls {what}" if call else None


def _departure(taken: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Where `taken` stops being a prefix of `wanted`."""
    return next((at for at, name in enumerate(taken) if [name] != wanted[at : at + 1]), None)


class AgentMaxSteps(AgentCheck, frozen=True, dict=True, tag="agent_max_steps"):
    """Steps of every kind count."""

    max_steps: Positive

    @property
    def default_criterion(self) -> str:
        return f"agent_steps_le_{self.max_steps}"

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        steps = len(trajectory["steps"])
        return f"it took {steps} steps" if steps > self.max_steps else None


class AgentToolCalled(AgentCheck, frozen=True, dict=True, tag="agent_tool_called"):
    tool_name: Id
    min_calls: Positive = 1

    @property
    def default_criterion(self) -> str:
        slug = re.sub("[^A-Za-z0-9]+", "_", self.tool_name).strip("_").lower()
        return f"agent_tool_{slug or 'tool'}_called"

    def _calls(self, trajectory: Trajectory) -> int:
        return sum(call["tool_name"] == self.tool_name for call in tool_calls(trajectory))

    def settled(self, trajectory: Trajectory) -> bool:
        return super().settled(trajectory) or self._calls(trajectory) >= self.min_calls

    def shortfall(self, trajectory: Trajectory, expected: Any) -> str | None:
        calls = self._calls(trajectory)
        return f"it made {calls} of {self.min_calls} call(s)" if calls < self.min_calls else None


class AgentNoToolLoop(AgentCheck, frozen=True, kw_only=True, dict=True, tag="agent_no_tool_loop"):
    """A loop is one call, with the same arguments, again and again: A, B, A, B is none."""

    max_repeats: Positive = 2

    REVISION: ClassVar[int] = 2

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        streak = longest_streak(trajectory)
        return f"it made one call {streak} times in a row" if streak > self.max_repeats else None


class AgainstTools(AgentCheck, frozen=True, kw_only=True, dict=True):
    @property
    def expected_paths(self) -> tuple[str, ...]:
        return ("tools",)

    def exclusion(self, row: Case) -> Exclusion | None:
        tools = declared(row.expected, "tools", list[str], '["search", "refund"]')
        return Exclusion.no_declared_tools if tools is None else None


class AgentToolSequence(
    AgainstTools, frozen=True, kw_only=True, dict=True, tag="agent_tool_sequence"
):
    """The calls are those of `expected.tools`, each as often as it is listed."""

    ordered: bool = True

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        calls = tool_calls(trajectory)
        if self.ordered:
            place = _departure([call["tool_name"] for call in calls], expected["tools"])
            return (
                None
                if place is None
                else f"step {calls[place]['index']} departs from expected.tools"
            )
        left = Counter(expected["tools"])
        for call in calls:
            left[call["tool_name"]] -= 1
            if left[call["tool_name"]] < 0:
                return f"step {call['index']} is a call beyond those of expected.tools"
        return None

    def shortfall(self, trajectory: Trajectory, expected: Any) -> str | None:
        made, wanted = len(tool_calls(trajectory)), len(expected["tools"])
        return f"it made {made} of the {wanted} expected call(s)" if made < wanted else None


class AgentNoUndeclaredTool(
    AgainstTools, frozen=True, kw_only=True, dict=True, tag="agent_no_undeclared_tool"
):
    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        allowed = set(expected["tools"])
        return _first_call(
            trajectory, lambda c: c["tool_name"] not in allowed, "a tool outside expected.tools"
        )


class AgentForbiddenTools(AgentCheck, frozen=True, dict=True, tag="agent_forbidden_tools"):
    """No call is to one of `tools`, or of the row's own `expected.forbidden_tools`."""

    tools: Sequence[Id] = ()

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return ("forbidden_tools",)

    def _forbidden(self, expected: Any) -> set[str]:
        own = declared(expected, "forbidden_tools", list[str], '["refund"]')
        return {*self.tools, *(own or ())}

    def exclusion(self, row: Case) -> Exclusion | None:
        return None if self._forbidden(row.expected) else Exclusion.no_declared_tools

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        forbidden = self._forbidden(expected)
        return _first_call(trajectory, lambda c: c["tool_name"] in forbidden, "a forbidden tool")


class AgentToolArguments(
    AgentCheck, frozen=True, kw_only=True, dict=True, tag="agent_tool_arguments"
):
    """`expected.arguments` gives a tool one set of arguments, or a list of them.

    Each set must be used, and each call of that tool must use one: a right refund does not excuse
    a wrong one. A call may pass further arguments, unless `exact` is set.
    """

    exact: bool = False

    REVISION: ClassVar[int] = 2

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return ("arguments",)

    def _wanted(self, expected: Any) -> dict[str, list[Arguments]]:
        shape = dict[str, Arguments | list[Arguments]]
        given = declared(expected, "arguments", shape, '{"refund": {"order": 7}}') or {}
        return {tool: sets if isinstance(sets, list) else [sets] for tool, sets in given.items()}

    def _fits(self, call: Any, wanted: Arguments) -> bool:
        given = {} if call["arguments"] is None else arguments_of(call)
        if self.exact or not isinstance(given, dict):
            return same_value(given, wanted)
        return all(
            name in given and same_value(given[name], value) for name, value in wanted.items()
        )

    def exclusion(self, row: Case) -> Exclusion | None:
        return None if self._wanted(row.expected) else Exclusion.no_expected

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        wanted = self._wanted(expected)

        def wrong(call: Any) -> bool:
            sets = wanted.get(call["tool_name"])
            return sets is not None and not any(self._fits(call, one) for one in sets)

        return _first_call(trajectory, wrong, "its tool with other arguments than expected")

    def shortfall(self, trajectory: Trajectory, expected: Any) -> str | None:
        calls = tool_calls(trajectory)
        unmade = sum(
            not any(call["tool_name"] == tool and self._fits(call, one) for call in calls)
            for tool, sets in self._wanted(expected).items()
            for one in sets
        )
        return f"it never made {unmade} of the calls in expected.arguments" if unmade else None


class AgentConstraintsSatisfied(
    AgentCheck, frozen=True, dict=True, tag="agent_constraints_satisfied"
):
    """No check of the named constraints, or of any, failed. A later pass undoes no failure."""

    constraints: Sequence[Id] = ()

    def judge(self, case: ExecutedCase) -> Verdict:
        recorded = sole_artifact(case, TRAJECTORY)["constraints"]
        checks = [c for c in recorded if not self.constraints or c["name"] in self.constraints]
        if failures := sum(not check["passed"] for check in checks):
            return Verdict(passed=False, explanation=f"{failures} check(s) failed")
        if set(self.constraints) - {check["name"] for check in checks}:
            return Verdict(excluded=Exclusion.missing_agent_constraints)
        return PASSED if checks else Verdict(excluded=Exclusion.no_agent_constraints)


class TeamCheck(AgentCheck, frozen=True, kw_only=True, dict=True):
    NEEDS_AGENTS: ClassVar[bool] = True


class AgentRoute(TeamCheck, frozen=True, kw_only=True, dict=True, tag="agent_route"):
    """The agents act in the order of `expected.route`."""

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return ("route",)

    def exclusion(self, row: Case) -> Exclusion | None:
        wanted = declared(row.expected, "route", list[Id], '["desk", "billing"]')
        if wanted is None:
            return Exclusion.no_declared_route
        if not wanted or any(one == other for one, other in pairwise(wanted)):
            raise ConfigError("expected.route lists one agent or more, and none twice in a row.")
        return None

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        place = _departure(route(trajectory), expected["route"])
        return (
            None if place is None else f"agent {place + 1} of the route departs from expected.route"
        )

    def shortfall(self, trajectory: Trajectory, expected: Any) -> str | None:
        taken, wanted = len(route(trajectory)), len(expected["route"])
        return f"the route ends after {taken} of {wanted} agent(s)" if taken < wanted else None


class AgentToolPermissions(TeamCheck, frozen=True, dict=True, tag="agent_tool_permissions"):
    """An agent that is not listed may call no tool."""

    permissions: Annotated[dict[Id, Sequence[Id]], Meta(min_length=1)]

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        return _first_call(
            trajectory,
            lambda call: call["tool_name"] not in self.permissions.get(call["agent"], ()),
            "a tool that its agent may not use",
        )


class AgentMaxHandoffs(TeamCheck, frozen=True, dict=True, tag="agent_max_handoffs"):
    """Each change of agent counts, with or without a `handoff` step."""

    max_handoffs: Annotated[int, Meta(ge=0)]

    @property
    def default_criterion(self) -> str:
        return f"agent_handoffs_le_{self.max_handoffs}"

    def breach(self, trajectory: Trajectory, expected: Any) -> str | None:
        handoffs = len(route(trajectory)) - 1
        return f"it made {handoffs} handoff(s)" if handoffs > self.max_handoffs else None
