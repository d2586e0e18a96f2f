"""What a system's model calls add to its execution: time, outages, a trajectory and retrievals."""

from contextlib import suppress

from msgspec import structs

from oloproof.calls.steps import EARLIER_FAILURE, CallTimeout
from oloproof.capture.tape import TapeResult
from oloproof.capture.trajectories import retrievals_of, trajectory_of
from oloproof.errors import ConfigError
from oloproof.systems.artifacts import RETRIEVAL, payload
from oloproof.systems.attempts import failed
from oloproof.systems.base import Execution
from oloproof_events.vocabulary import CallStatus
from oloproof_projections.run.artifacts import TRAJECTORY


def with_model_calls(
    execution: Execution, tapes: tuple[TapeResult, ...], timeout_s: float, *, staged: bool
) -> Execution:
    """`tapes` has each attempt in turn. Every one was paid for, and the last gave the result."""
    last = tapes[-1]
    added_ms = sum(tape.added_ms for tape in tapes if not tape.repeat)
    latency_ms = round(max(execution.latency_ms + added_ms, 0), 3)
    result = execution
    if last.failure_stands:
        result = Execution(status=CallStatus.ERROR, error=EARLIER_FAILURE)
    elif last.timed_out:
        result = failed(CallTimeout(timeout_s), 0, execution.attempts)
        latency_ms = max(latency_ms, timeout_s * 1000)
    result.latency_ms, result.usage = latency_ms, execution.usage
    result.tape = (
        last
        if len(tapes) == 1
        else structs.replace(
            last,
            calls=[call for tape in tapes for call in tape.calls],
            complete=all(tape.complete for tape in tapes),
        )
    )
    if result.error:
        if last.met_outage:
            result.error = structs.replace(result.error, outage=True)
    elif not staged:
        _add_artifacts(result, last)
    return result


def _add_artifacts(execution: Execution, tape: TapeResult) -> None:
    """What the app records itself comes first."""
    artifacts = execution.artifacts
    calls = [call for call in tape.calls if not call.discarded]
    if not (tape.spans or any(call.offers_tools or call.parsed.tool_calls for call in calls)):
        return
    # A model may write what no artifact can hold, and the case is then missing from its checks.
    with suppress(ConfigError):
        if TRAJECTORY not in artifacts and (trajectory := trajectory_of(calls, tape.spans)):
            trajectory["truncated"] = not tape.complete
            artifacts[TRAJECTORY] = [payload(TRAJECTORY, trajectory)]
    with suppress(ConfigError):
        if RETRIEVAL not in artifacts and (retrievals := retrievals_of(tape.spans)):
            artifacts[RETRIEVAL] = [payload(RETRIEVAL, one) for one in retrievals]
