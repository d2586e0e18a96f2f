"""Executions and verdicts as events with their content, and back.

Credentials are masked here, on the way to the store, so that local checks see the true output.
"""

from typing import Any

from msgspec import convert, json, structs

from oloproof.calls.steps import Failure
from oloproof.evaluators.base import Verdict
from oloproof.masking import mask_json
from oloproof.systems.base import NO_USAGE, Execution
from oloproof.systems.trajectory import sole_trajectory, tool_calls
from oloproof_events.content import Content, Piece, Ref, keep, keep_value
from oloproof_events.run import CaseExecuted, CaseJudged, Stage, StageExecuted
from oloproof_events.vocabulary import Category, ValueKind
from oloproof_projections.run.artifacts import read_artifacts, split_names
from oloproof_projections.run.conversation import CONVERSATION, conversation_of

_decode = json.Decoder().decode


def _keep_masked(category: Category, value: object, pieces: list[Piece]) -> Ref:
    return keep(category, mask_json(json.encode(value)), pieces)


def executed(
    case: int, replicate: int, execution: Execution, key: bytes | None, pieces: list[Piece]
) -> CaseExecuted:
    error, data = execution.error, mask_json(execution.data)
    event = CaseExecuted(
        case,
        replicate,
        execution.latency_ms if execution.timed else None,
        None if error else keep(Category.raw_outputs, data, pieces),
        key,
        execution.status,
        execution.attempts,
        None if execution.usage is NO_USAGE else execution.usage,
        keep_value(Category.error_detail, error, pieces) if error else None,
    )
    if data is not execution.data or execution.masked:
        event = structs.replace(event, masked=True)
    if execution.first_token_ms is not None:
        event = structs.replace(event, first_token_ms=execution.first_token_ms)
    if execution.spent:
        event = structs.replace(event, spent=execution.spent)
    if not execution.artifacts or (error and CONVERSATION not in execution.artifacts):
        return event
    artifacts, names = split_names(execution.artifacts)
    encoded = json.encode(artifacts)
    data = mask_json(encoded)
    more: dict[str, Any] = {"artifacts": keep(Category.artifacts, data, pieces)}
    if CONVERSATION in artifacts:  # it holds what the user and the system said
        quoted = Category.raw_inputs, Category.raw_outputs
        more["artifacts"] = structs.replace(more["artifacts"], also=quoted)
    if data is not encoded:
        more["masked"] = True
    if names:
        more["span_names"] = _keep_masked(Category.span_names, names, pieces)
    trajectory = sole_trajectory(execution.artifacts)
    conversation = conversation_of(execution.artifacts)
    if trajectory and not (trajectory["truncated"] or (conversation and conversation.is_cut_short)):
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
    error, data = execution.error, mask_json(execution.data)
    category = Category.artifacts if stage == "retrieve" else Category.raw_outputs
    return StageExecuted(
        case=case,
        replicate=replicate,
        stage=stage,
        output=None if error else keep(category, data, pieces),
        status=execution.status,
        error=keep_value(Category.error_detail, error, pieces) if error else None,
        latency_ms=execution.latency_ms,
        attempts=execution.attempts,
        usage=None if execution.usage is NO_USAGE else execution.usage,
        key=key,
        masked=data is not execution.data,
    )


def restored(event: CaseExecuted | StageExecuted, content: Content) -> Execution:
    """An execution as it was, with its measured latency."""
    data = content.data(event.output) or b"null"
    execution = Execution(
        _decode(data), data, event.latency_ms or 0.0, event.attempts, event.usage or NO_USAGE
    )
    execution.masked = event.masked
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
        None
        if explanation is None
        else _keep_masked(Category.judge_rationales, explanation, pieces),
        verdict.probability,
        verdict.capped,
        verdict.models,
        key,
        orders=verdict.orders,
    )
