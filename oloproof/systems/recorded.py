"""A system that has answered already: its outputs are a column of the dataset."""

from hashlib import sha256

from msgspec import UNSET, json

from oloproof.calls.steps import Failure, Steps
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.settings import SystemSettings
from oloproof_events.case import Case
from oloproof_events.vocabulary import CallStatus

_NO_OUTPUT = Failure("NoOutput", "the row has no recorded output")


class RecordedSystem(System):
    kind = "recorded"
    runs_here = False
    checks_cases = True
    reads_outputs = True
    takes_turns = False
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
        if case.output is not UNSET:
            self._outputs ^= int.from_bytes(sha256(json.encode([case.id, case.output])).digest())
            self.unstored = hex(self._outputs)

    def execute(self, task: Task) -> Steps[Execution]:
        yield from ()
        output = task.recorded_output()
        if output is UNSET:
            return Execution(status=CallStatus.ERROR, error=_NO_OUTPUT, timed=False)
        return Execution(output, json.encode(output), timed=False)
