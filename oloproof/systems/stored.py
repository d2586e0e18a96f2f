"""Stands in for the system of a stored run, whose outputs are judged again. It calls nothing."""

from oloproof.calls.steps import Steps
from oloproof.errors import ConfigError
from oloproof.systems.base import Execution, System, Task
from oloproof_events.run import SystemInfo


class StoredSystem(System):
    runs_here = False
    not_reusable = "it only judges stored outputs"
    timeout_s = 0.0

    def __init__(self, info: SystemInfo, declaration: dict[str, object]) -> None:
        self.kind, self.name, self.version = info.kind, info.name, info.version
        self.declaration = declaration
        self.stages = ("retrieve", "generate") if info.is_staged else ()

    def execute(self, task: Task) -> Steps[Execution]:
        raise ConfigError(
            "An output of the run is withheld or erased, so it cannot be judged again."
        )
