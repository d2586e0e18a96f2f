"""What a diagnosis concludes."""

from enum import StrEnum, auto

from msgspec import Struct

from oloproof.store.costs import Costs

TRIES = 3
MAX_TRIES = 20


class Fault(StrEnum):
    retrieval = auto()
    generation = auto()
    both = auto()
    unstable = auto()
    undetermined = auto()


class Cause(StrEnum):
    """The first five say what retrieval did, and the last eight why nothing could be concluded."""

    not_retrieved = auto()
    top_k = auto()
    token_budget = auto()
    part_missing = auto()
    retrieval_check = auto()
    wrong_answer = auto()
    passed_again = auto()
    passed_without = auto()
    no_labels = auto()
    no_text = auto()
    part_of_document = auto()
    call_failed = auto()
    not_judged = auto()
    erased = auto()
    try_failed = auto()
    unfinished = auto()


class Tally(Struct, frozen=True):
    """Of a case's new answers from one kind of context. `unjudged` ones erred or got no verdict."""

    passed: int = 0
    failed: int = 0
    unjudged: int = 0

    @property
    def tries(self) -> int:
        return self.passed + self.failed + self.unjudged


class Finding(Struct, frozen=True):
    case_id: str
    stage: Fault
    cause: Cause
    criteria: tuple[str, ...] = ()
    """Those that the case failed."""
    control: Tally = Tally()
    """From the passages that it had. The run's other replicates count."""
    gold: Tally = Tally()
    """From the right passages."""


class Calls(Struct, frozen=True):
    control: int
    gold: int
    judge: int


class Diagnosis(Struct, frozen=True, kw_only=True):
    run_id: str
    cases: int
    """In the run."""
    finished: bool
    counts: dict[Fault, int]
    findings: list[Finding]
    """One for each case that failed."""
    without_text: list[str]
    """The ids of right passages that could not be found."""
    runs: list[str]
    """Those that hold the new answers."""
    calls: Calls
    """Made this time, as `cost` was spent. Answers from an earlier diagnosis are free."""
    cost: Costs

    def at(self, stage: str) -> list[str]:
        """The ids of the cases that were put at this stage."""
        return [finding.case_id for finding in self.findings if finding.stage is Fault(stage)]
