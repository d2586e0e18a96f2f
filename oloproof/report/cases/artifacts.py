"""Trajectories, retrievals and contexts, as lines that people read."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json, structs, to_builtins

from oloproof.report.cases.losses import WORDS, Stage, places, relevant_labels
from oloproof.report.wording.text import one_line, shortened
from oloproof.systems.artifacts import (
    TYPED,
    AgentStep,
    AgentTrajectory,
    Citations,
    Context,
    ContextItem,
    Passage,
    Retrieval,
    StageTimings,
    sole,
)
from oloproof.systems.relevance import RelevanceLabel, first_relevant
from oloproof.systems.trajectory import route
from oloproof.values.equality import same_value
from oloproof_projections.run.artifacts import TRAJECTORY
from oloproof_projections.run.cases import CaseView, shown_as
from oloproof_projections.run.conversation import CONVERSATION, Conversation, Ending

_TEXT, _VALUE, _CALLS = 100, 300, 12
ENDINGS = {
    Ending.script: "ran to the end of its script",
    Ending.user: "ended by the simulated user",
    Ending.limit: "stopped at the limit on turns",
    Ending.user_failed: "the simulated user failed",
    Ending.system_failed: "the system failed in the next turn",
}


def passage_name(passage: Passage | ContextItem | RelevanceLabel) -> str:
    return passage.doc_id + (f"#{passage.chunk_id}" if passage.chunk_id else "")


def _passage(
    passage: Passage | ContextItem, known: list[RelevanceLabel], *details: str | None
) -> str:
    mark = "relevant" if first_relevant(known, [structs.asdict(passage)]) else None
    facts = ", ".join(filter(None, (mark, *details)))
    text = f"  {shortened(' '.join(passage.text.split()), _TEXT)}" if passage.text else ""
    return f"{passage_name(passage)}{f' ({facts})' if facts else ''}{text}"


def _retrieval(retrieval: Retrieval, known: list[RelevanceLabel]) -> Iterator[str]:
    query = "" if retrieval.query is None else f" for {one_line(retrieval.query)}"
    yield f"retrieval: {len(retrieval.candidates)} candidate(s) at depth {retrieval.depth}{query}"
    placed = zip(known, places(known, retrieval.candidates), strict=True)
    if absent := [passage_name(label) for label, place in placed if place == 0]:
        yield f"  relevant, but not retrieved: {', '.join(absent)}"
    for rank, passage in enumerate(retrieval.candidates, 1):
        score = None if passage.score is None else f"score {passage.score:.4g}"
        yield f"  {rank:>2}. {_passage(passage, known, score)}"


def _context(context: Context, known: list[RelevanceLabel]) -> Iterator[str]:
    def tokens(item: ContextItem) -> str | None:
        return None if item.tokens is None else f"{item.tokens} tokens"

    budget = "" if context.token_budget is None else f", budget {context.token_budget} tokens"
    yield f"context: {len(context.items)} passage(s) from {context.source}{budget}"
    for item in context.items:
        yield f"  kept: {_passage(item, known, tokens(item))}"
    for dropped in context.dropped:
        yield f"  {WORDS[Stage(dropped.reason)]}: {_passage(dropped, known, tokens(dropped))}"


def _step(step: AgentStep) -> str:
    agent, target = step.agent and f"[{step.agent}]", step.to_agent and f"to {step.to_agent}"
    parts = [agent, step.kind, step.tool_name, target]
    if step.arguments is not None:
        parts.append(one_line(step.arguments, _VALUE))
    if step.result is not None:
        parts.append(f"-> {one_line(step.result, _VALUE)}")
    if step.error:
        parts.append(f"error: {shortened(step.error, _VALUE)}")
    if step.metadata:
        parts.append(f"metadata {one_line(step.metadata, _VALUE)}")
    if step.latency_ms is not None:
        parts.append(f"({step.latency_ms:,.0f} ms)")
    return f"{step.index:>2}. {' '.join(filter(None, parts))}"


def _checks(trajectory: AgentTrajectory, *, only_failed: bool = False) -> Iterator[str]:
    for check in trajectory.constraints:
        if not (only_failed and check.passed):
            where = f" at step {check.step_index}" if check.step_index else ""
            detail = f": {shortened(check.detail, _VALUE)}" if check.detail else ""
            yield f"  constraint {check.name} {'held' if check.passed else 'broken'}{where}{detail}"


def _conversation(conversation: Conversation) -> Iterator[str]:
    yield f"conversation: {len(conversation.turns)} turn(s); {ENDINGS[conversation.ended]}"
    for number, turn in enumerate(conversation.turns, 1):
        yield f"{number:>4}  {'simulated ' * turn.simulated}user: {one_line(turn.user)}"
        yield f"      reply: {one_line(turn.reply)}"


def _trajectory(trajectory: AgentTrajectory) -> Iterator[str]:
    facts = [f"{len(trajectory.steps)} step(s)"]
    if trajectory.terminal_status != "unknown":
        facts.append(f"ended in {trajectory.terminal_status}")
    if trajectory.truncated:
        facts.append("truncated")
    if trajectory.step_limit:
        facts.append(f"limit {trajectory.step_limit}")
    yield f"trajectory: {', '.join(facts)}"
    yield from (f"  {_step(step)}" for step in trajectory.steps)
    yield from _checks(trajectory)
    for point in trajectory.checkpoints:
        where = f" at step {point.step_index}" if point.step_index else ""
        about = f": {shortened(point.description, _VALUE)}" if point.description else ""
        yield f"  checkpoint {point.checkpoint_id}{where}{about}"


def artifact_lines(case: CaseView, kind: str, payload: Any) -> list[str] | None:
    """None for a kind that holds free JSON, and for a payload that is not what its kind says."""
    if kind == CONVERSATION and (conversation := shown_as(Conversation, payload, None)):
        return list(_conversation(conversation))
    match shown_as(TYPED[kind], payload, None) if kind in TYPED else None:
        case Retrieval() as retrieval:
            return list(_retrieval(retrieval, relevant_labels(case)))
        case Context() as context:
            return list(_context(context, relevant_labels(case)))
        case AgentTrajectory() as trajectory:
            return list(_trajectory(trajectory))
        case Citations(ids=ids):
            return [f"citations: {', '.join(ids) or 'none'}"]
        case StageTimings():
            stages = [f"{k.removesuffix('_ms')} {v:,.1f} ms" for k, v in payload.items() if v]
            return [f"stages: {', '.join(stages)}"]
    return None


def trajectory_summary(case: CaseView) -> Iterator[str]:
    """What an agent's failed judgments refer to: its calls by step, its route, what it broke."""
    if not (trajectory := sole(case, TRAJECTORY)):
        return
    calls = [f"{s.tool_name} (step {s.index})" for s in trajectory.steps if s.kind == "tool_call"]
    more = f" and {len(calls) - _CALLS} more" if len(calls) > _CALLS else ""
    yield f"  calls: {', '.join(calls[:_CALLS]) or 'none'}{more}"
    if agents := route(to_builtins(trajectory)):
        yield f"  route: {shortened(' > '.join(agents), _VALUE)}"
    yield from _checks(trajectory, only_failed=True)


def _differences(given: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    return [
        f"{name} is {one_line(given[name]) if name in given else 'missing'}, "
        f"and should be {one_line(value)}"
        for name, value in wanted.items()
        if name not in given or not same_value(given[name], value)
    ]


def wrong_arguments(case: CaseView) -> dict[int, str]:
    """By step: how a call's arguments differ from the nearest set in `expected.arguments`."""
    trajectory, expected = sole(case, TRAJECTORY), case.scenario.expected
    declared = expected.get("arguments") if isinstance(expected, dict) else None
    by_tool = shown_as(dict[str, dict[str, Any] | list[dict[str, Any]]], declared, {})
    wrong = {}
    for step in trajectory.steps if trajectory else ():
        if step.kind == "tool_call" and (sets := by_tool.get(step.tool_name)):
            given = step.arguments
            with suppress(DecodeError):
                given = json.decode(given) if isinstance(given, str) else given
            given = given if isinstance(given, dict) else {}
            each = (
                _differences(given, one) for one in (sets if isinstance(sets, list) else [sets])
            )
            if nearest := min(each, key=len):
                wrong[step.index] = f"{step.tool_name}: {'; '.join(nearest)}"
    return wrong
