"""A trace as a row of a dataset."""

from contextlib import suppress
from typing import Any

from msgspec import json

from oloproof.capture.trajectories import retrievals_of, trajectory_of
from oloproof.errors import ConfigError
from oloproof.systems.artifacts import RETRIEVAL, payload
from oloproof.traces.trace import Trace
from oloproof.values.json import NotJson, to_json
from oloproof_events.case import UNRECORDED, is_conversation_input, is_unrecorded
from oloproof_events.media import files_in
from oloproof_projections.run.artifacts import TRAJECTORY

_LONGEST_ERROR = 1000
"""Some instrumentations append a whole traceback."""
_UNFINISHED = "the span that has the output in other traces lacks it, so it may have been cancelled"


def case_row(
    trace: Trace, *, grouped: bool, shows_tools: bool = False, is_unfinished: bool = False
) -> dict[str, Any]:
    """It has no `expected`, since what a system answered need not be right."""
    origin = {
        "trace_id": trace.id,
        "service": trace.first.service,
        "service_version": trace.first.resource.get("service.version"),
        "started": trace.started.isoformat(),
        "conversation": trace.conversation,
    }
    row: dict[str, Any] = {
        "id": trace.id,
        "input": {UNRECORDED: trace.id} if trace.input is None else _inert(trace.input),
        "metadata": {key: str(value) for key, value in origin.items() if value},
    }
    if grouped:
        row["group_id"] = trace.conversation or trace.id
    given = _failure(_UNFINISHED) if is_unfinished else _answer(trace, shows_tools)
    for answer in given, _failure("its record is past the limits of a row"):
        with suppress(NotJson):
            return dict(to_json(row | answer)[1])
    return row | {"input": {UNRECORDED: trace.id}} | _failure("its input is past a row's limits")


def _inert(given: Any) -> Any:
    """An end user's `{"$file": PATH}` must not make a run read that file, so it stays text."""
    is_reserved = is_conversation_input(given) or is_unrecorded(given)
    return json.encode(given).decode() if is_reserved or files_in(given) else given


def _failure(error: str) -> dict[str, Any]:
    return {"recorded": {"error": error}}


def _answer(trace: Trace, shows_tools: bool) -> dict[str, Any]:
    if trace.error:
        return _failure(trace.error[:_LONGEST_ERROR])
    if trace.input is None or trace.output is None:
        return _failure(f"it has no record of its {'input' if trace.input is None else 'output'}")
    spans, recorded = trace.request_spans, dict[str, Any]()
    # A span may hold what no artifact can, and the case is then missing from its checks.
    with suppress(ConfigError):
        if steps := trajectory_of((), spans, shows_tools=shows_tools):
            whole = payload(TRAJECTORY, steps | {"truncated": trace.has_gaps})
            brief = [_stated(step) for step in whole["steps"]]
            recorded["trajectory"] = {"steps": brief} | _stated(
                {"truncated": trace.has_gaps or None}
            )
    with suppress(ConfigError):
        if not trace.has_gaps and (retrievals := retrievals_of(spans)):
            recorded["retrievals"] = [payload(RETRIEVAL, one) for one in retrievals]
    return {"output": trace.output} | ({"recorded": recorded} if recorded else {})


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    """Without the defaults, which would treble the length of a row that people read and edit."""
    return {k: v for k, v in fields.items() if v is not None and (k, v) != ("metadata", {})}
