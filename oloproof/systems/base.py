"""The seam between the engine and a system under test."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from msgspec import Struct

from oloproof.calls.steps import Call, Failure, Steps
from oloproof.capture.replay import ReplayHosts
from oloproof.errors import ConfigError
from oloproof.network.ramp import Auto
from oloproof_events.case import Case
from oloproof_events.run import Measure, Stage, SystemKind, Usage
from oloproof_events.vocabulary import CallStatus

if TYPE_CHECKING:
    from oloproof.capture.tape import TapeResult, TapeSetup
    from oloproof.datasets.media import MediaLibrary
    from oloproof.systems.recorder import CaseRecorder

NO_USAGE = Usage()


class Execution(Struct, gc=False):
    """What came of calling a system, or one stage of it, on one case."""

    output: Any = None
    data: bytes = b""
    """The output as it is stored."""
    latency_ms: float = 0.0
    attempts: int = 1
    usage: Usage = NO_USAGE
    artifacts: dict[str, list[Any]] = {}
    """Plain JSON payloads, by kind."""
    status: CallStatus = CallStatus.OK
    error: Failure | None = None
    masked: bool = False
    """It was read back from the store, where a credential in it had been masked."""
    tape: "TapeResult | None" = None
    """Its model calls, if it made any."""
    first_token_ms: float | None = None
    timed: bool = True
    """False if no call was made, so there is no latency."""
    spent: Usage | None = None
    """What it spent besides its model calls, where that is not simply its `usage`."""


class Task(Protocol):
    """One case and replicate, as a system sees it."""

    replicate: int

    @property
    def case_id(self) -> str: ...

    @property
    def media(self) -> "MediaLibrary | None":
        """Set if the case names any file."""

    def input(self) -> Any:
        """A fresh copy, which the system may change."""

    def recorded_case(self) -> Case:
        """The whole row, with what it says that a system answered."""

    def tape_setup(self, stage: Stage | None) -> "TapeSetup":
        """Asked for only once the system calls a model."""

    def stage(
        self, name: Stage, depends_on: object, run: Callable[[], Steps[Execution]]
    ) -> Steps[Execution]:
        """A stage's result for this input and `depends_on`: from the cache, or else by `run`."""


class System:
    """`declaration` is everything declared that may change an output, and holds no secret."""

    kind: SystemKind
    """Its name in the log. Code asks for a capability below, and never for the kind."""
    runs_here: ClassVar[bool] = True
    """Its code runs in our process, so what it uses can be watched."""
    starts_process: bool = False
    """It is a child process, which may read any file and variable."""
    checks_cases = False
    """Whether `check_case` has anything to do."""
    reads_outputs: ClassVar[bool] = False
    """The dataset is read with its `output` column."""
    takes_turns: ClassVar[bool] = True
    """It can be called for each turn of a conversation, with the messages so far as its input."""
    timings: frozenset[Measure] = frozenset({"latency_ms"})
    """The times that a metric can read."""
    stages: tuple[Stage, ...] = ()
    """The calls that make up a case, if there are several. Each is cached on its own."""
    artifacts_setting: ClassVar[str] = "records"
    """Where its settings declare the artifacts that it records."""
    name: str
    version: str | None
    declaration: dict[str, Any]
    unstored: object = None
    """What else may change an output, but may hold a secret: it is hashed and never stored."""
    timeout_s: float
    records: frozenset[str] = frozenset()
    observed: frozenset[str] = frozenset()
    """The artifacts that we can work out from its model calls and spans, undeclared."""
    replay: ReplayHosts = "never"
    sources: Sequence[tuple[Path, Stage | None]] = ()
    """Files known to hold its code, each with the one stage that it serves, if it serves one."""
    not_reusable: str | None = None
    """Why its outputs are never taken from the cache."""
    known_params: frozenset[str] | None = None
    """The names in `params` that it reads, or None if it may read any."""
    code_paths: Sequence[Path] = ()
    index_unversioned: bool = False
    """It retrieves from an index that could be rebuilt without any declaration changing."""
    elsewhere: "Callable[[CaseRecorder, tuple[Any, ...]], Call] | None" = None
    """Makes a Python system's calls instead, when they run in other processes."""
    concurrency: int | None = None
    """How many calls may be in flight, where that is not the project's to say."""

    def check_case(self, case: Case) -> None:
        """Given each case before any call. A `ConfigError` refuses one that it could not run."""

    def open(self, warn: Callable[[str], None]) -> None:
        """Make ready for a run."""

    def find_limit(self, auto: Auto) -> Callable[[], int] | None:
        """Once open: look for the most calls that it can take, and say how many threads to give it.

        None keeps the starting number. That is so wherever an overload would go unseen, and could
        change an output or cost a case.
        """
        return None

    def as_message(self, output: Any) -> Any:
        """The content with which one of its replies goes into a conversation's history."""
        return output

    def finish(self) -> ConfigError | None:
        """After its last call: a fault, if one shows that none of its outputs can be trusted."""
        return None

    def close(self) -> None:
        """Release what the run held."""

    def execute(self, task: Task) -> Steps[Execution]:
        """A failed call is returned. Only a broken contract is raised, as a `ConfigError`."""
        raise NotImplementedError
