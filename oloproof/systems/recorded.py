"""A system that has answered already: its outputs are a column of the dataset."""

from hashlib import sha256
from typing import Any

from msgspec import UNSET, Struct, ValidationError, convert, json

from oloproof.calls.steps import Failure, Steps
from oloproof.errors import ConfigError
from oloproof.masking import masked
from oloproof.systems.artifacts import RETRIEVAL, AgentTrajectory, Retrieval, payload
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.settings import SystemSettings
from oloproof_events.case import Case
from oloproof_events.vocabulary import CallStatus
from oloproof_projections.run.artifacts import TRAJECTORY

_NO_OUTPUT = Failure("NoOutput", "the row has no recorded output")


class _Record(Struct, forbid_unknown_fields=True):
    error: str | None = None
    trajectory: AgentTrajectory | None = None
    retrievals: list[Retrieval] = []


class RecordedSystem(System):
    kind = "recorded"
    runs_here = False
    checks_cases = True
    reads_outputs = True
    takes_turns = False
    observed = frozenset([TRAJECTORY, RETRIEVAL])
    timings = frozenset()
    known_params = frozenset()
    not_reusable = "its outputs are read from the dataset"
    timeout_s = 0.0

    def __init__(self, settings: SystemSettings) -> None:
        self.name, self.version = settings.name, settings.version
        self.declaration = settings.declared({"recorded": True})
        self._outputs = 0

    def check_case(self, case: Case) -> None:
        """The outputs are all that there is to this system, so their digest is its identity."""
        if case.output is not UNSET or case.recorded:
            _read_record(case)
            answer = [case.id, None if case.output is UNSET else case.output]
            answer += [case.recorded] if case.recorded else []
            self._outputs ^= int.from_bytes(sha256(json.encode(answer)).digest())
            self.unstored = hex(self._outputs)

    def execute(self, task: Task) -> Steps[Execution]:
        yield from ()
        case = task.recorded_case()
        error, artifacts = _read_record(case)
        if error or case.output is UNSET:
            return Execution(status=CallStatus.ERROR, error=error or _NO_OUTPUT, timed=False)
        return Execution(case.output, json.encode(case.output), artifacts=artifacts, timed=False)


def _read_record(case: Case) -> tuple[Failure | None, dict[str, list[Any]]]:
    """The error and the artifacts in a row's `recorded`."""
    if not case.recorded:
        return None, {}
    try:
        record = convert(case.recorded, _Record)
    except ValidationError as error:
        raise ConfigError(f"`recorded` is malformed: {error}. Correct it.") from None
    if record.error is not None:
        return Failure("RecordedError", masked(record.error)), {}
    trajectories = [record.trajectory] if record.trajectory else []
    kinds: dict[str, Any] = {TRAJECTORY: trajectories, RETRIEVAL: record.retrievals}
    return None, {
        kind: [payload(kind, one) for one in given] for kind, given in kinds.items() if given
    }
