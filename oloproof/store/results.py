"""Executions and verdicts as events with their content, and back."""

from typing import Any

from msgspec import convert, json, structs

from oloproof.calls import Failure
from oloproof.evaluators.base import Verdict
from oloproof.systems.base import NO_USAGE, Execution
from oloproof.systems.trajectory import sole_trajectory, tool_calls
from oloproof_events.content import Content, Piece, keep, keep_value
from oloproof_events.run import CaseExecuted, CaseJudged, Stage, StageExecuted
from oloproof_events.vocabulary import Category, ValueKind
from oloproof_projections.run.artifacts import read_artifacts, split_names

_decode = json.Decoder().decode


def executed(
    case: int, replicate: int, execution: Execution, key: bytes | None, pieces: list[Piece]
) -> CaseExecuted:
    error = execution.error
    event = CaseExecuted(
        case,
        replicate,
        execution.latency_ms,
        None if error else keep(Category.raw_outputs, execution.data, pieces),
        key,
        execution.status,
        execution.attempts,
        None if execution.usage is NO_USAGE else execution.usage,
        keep_value(Category.error_detail, error, pieces) if error else None,
    )
    if error or not execution.artifacts:
        return event
    artifacts, names = split_names(execution.artifacts)
    more: dict[str, Any] = {"artifacts": keep_value(Category.artifacts, artifacts, pieces)}
    if names:
        more["span_names"] = keep_value(Category.span_names, names, pieces)
    trajectory = sole_trajectory(execution.artifacts)
    if trajectory and not trajectory["truncated"]:
        more["agent_steps"] = len(trajectory["steps"])
        more["agent_tool_calls"] = len(tool_calls(trajectory))
    return structs.replace(event, **more)


def staged(
    case: int,
    replicate: int,
    stage: Stage,
    execution: Execution,
    key: bytes | None,
    pieces: list[Piece],
) -> StageExecuted:
    error = execution.error
    category = Category.artifacts if stage == "retrieve" else Category.raw_outputs
    return StageExecuted(
        case=case,
        replicate=replicate,
        stage=stage,
        output=None if error else keep(category, execution.data, pieces),
        status=execution.status,
        error=keep_value(Category.error_detail, error, pieces) if error else None,
        latency_ms=execution.latency_ms,
        attempts=execution.attempts,
        usage=None if execution.usage is NO_USAGE else execution.usage,
        key=key,
    )


def restored(event: CaseExecuted | StageExecuted, content: Content) -> Execution:
    """An execution as it was, with its measured latency."""
    data = content.data(event.output) or b"null"
    execution = Execution(
        _decode(data), data, event.latency_ms or 0.0, event.attempts, event.usage or NO_USAGE
    )
    if isinstance(event, CaseExecuted) and event.artifacts:
        execution.artifacts = read_artifacts(event, content)
    if event.error:
        execution.status = event.status
        execution.error = convert(content.value(event.error), Failure)
    return execution


def judged(
    case: int,
    evaluator: int,
    replicate: int,
    verdict: Verdict,
    kind: ValueKind,
    pieces: list[Piece],
    key: bytes | None = None,
) -> CaseJudged:
    passed, score, ranked, truth = verdict.passed, verdict.score, None, None
    if score is not None:
        score = float(score)
        if kind is ValueKind.binary:
            passed, score = score == 1, None
        elif kind is ValueKind.ranking:
            ranked, score = keep_value(Category.raw_outputs, score, pieces), None
            truth = keep_value(Category.raw_inputs, bool(verdict.truth), pieces)
    error, explanation = verdict.error, verdict.explanation
    return CaseJudged(
        case,
        evaluator,
        replicate,
        passed,
        score,
        ranked,
        truth,
        verdict.excluded,
        keep_value(Category.error_detail, error, pieces) if error else None,
        None if explanation is None else keep_value(Category.judge_rationales, explanation, pieces),
        verdict.probability,
        verdict.capped,
        verdict.models,
        key,
    )
