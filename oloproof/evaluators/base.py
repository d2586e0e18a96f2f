"""What an evaluator is, what it reads and what it says."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta, Struct, structs, to_builtins

from oloproof.calls import Failure, Steps
from oloproof.errors import ConfigError, OloproofError
from oloproof.network.access import LOCAL, Network
from oloproof.settings.section import Section
from oloproof.systems.base import Execution
from oloproof_events.case import Case
from oloproof_events.run import ModelUse, OnError
from oloproof_events.vocabulary import Exclusion, ValueKind


class ExecutedCase(Struct, gc=False):
    """A row, and what a successful call made of it."""

    scenario: Case
    execution: Execution
    output: Any
    expected: Any

    def artifacts(self, kind: str) -> list[Any]:
        """The payloads of one kind, in the order recorded. The version may be left off."""
        name = kind.partition("/")[0]
        return [
            payload
            for recorded, payloads in self.execution.artifacts.items()
            if recorded.partition("/")[0] == name
            for payload in payloads
        ]


class Verdict(Struct, frozen=True, kw_only=True, gc=False):
    """Exactly one of `passed`, `score`, `excluded` and `error` is set."""

    passed: bool | None = None
    score: float | None = None
    truth: bool | None = None
    """Beside a score that is to be ranked: whether the case is of the positive class."""
    excluded: Exclusion | None = None
    error: Failure | None = None
    explanation: Any = None
    """Text, or any JSON, that says why. It is stored as a judge's rationale."""
    probability: float | None = None
    capped: bool = False
    models: tuple[ModelUse, ...] = ()


PASSED, FAILED = Verdict(passed=True), Verdict(passed=False)


class Unreadable(OloproofError):
    """The case does not hold what the evaluator needs, so it is missing."""


class PredictiveSettings(Section, frozen=True, kw_only=True):
    """The `predictive:` block: defaults for the predictive evaluators, and the tables to show."""

    label_field: str | None = "label"
    score_field: str | None = "score"
    expected_field: str | None = "label"
    positive: Any = True
    calibration_bins: Annotated[int, Meta(ge=1, le=1000)] = 10
    thresholds: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = ()
    average: Literal["macro", "micro"] | None = None

    def __post_init__(self) -> None:
        if list(self.thresholds) != sorted(set(self.thresholds)):
            raise ConfigError("`thresholds` must be strictly ascending.", "thresholds")


class Setup(Struct, frozen=True):
    """What an evaluator's settings may refer to."""

    root: Path
    predictive: PredictiveSettings | None = None


class Evaluator(
    Struct, frozen=True, kw_only=True, dict=True, tag_field="type", forbid_unknown_fields=True
):
    """Its fields are its YAML, its SDK arguments, its JSON Schema and its identity."""

    criterion: str = ""
    on_execution_error: OnError = "missing"

    KIND: ClassVar[ValueKind] = ValueKind.binary
    OUTSIDE_IDENTITY: ClassVar[frozenset[str]] = frozenset({"on_execution_error"})

    @property
    def type_name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def default_criterion(self) -> str | None:
        return None

    @property
    def value_kind(self) -> ValueKind:
        return self.KIND

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The bounds of a score, without which its mean has no interval."""
        return None

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        """The kinds that the system must declare."""
        return ()

    @property
    def needs_validation(self) -> bool:
        return False

    def resolved(self, setup: Setup) -> Self:
        """The same evaluator with its defaults filled in and its files read, ready to judge."""
        criterion = self.criterion or self.default_criterion
        if not criterion:
            raise ConfigError(f"this {self.type_name} evaluator needs a `criterion` to name it.")
        return structs.replace(self, criterion=criterion)

    def declaration(self) -> dict[str, Any]:
        """The resolved settings as plain JSON, with no secret in them."""
        declared: dict[str, Any] = to_builtins(self)
        return declared

    def identity(self) -> dict[str, Any]:
        """All that its verdicts depend on. Its version is a digest of this."""
        return {k: v for k, v in self.declaration().items() if k not in self.OUTSIDE_IDENTITY}

    def exclusion(self, row: Case) -> Exclusion | None:
        """Why the row alone makes it inapplicable. A row of the wrong shape is a `ConfigError`."""
        return None

    def survey(self, rows: Iterable[Case]) -> ValueKind:
        """Check the suite as a whole, and say what kind of value it gives on it.

        Where this turns scores into a pass rate, a score of 1 is a pass.
        """
        return self.value_kind

    def judge(self, case: ExecutedCase) -> Verdict:
        """Deterministic and quick, since it is run afresh every time. May raise `Unreadable`."""
        raise NotImplementedError

    def verdict(self, case: ExecutedCase) -> Verdict:
        """What `judge` says; a case that it cannot read is missing."""
        try:
            return self.judge(case)
        except (Unreadable, ArithmeticError) as error:
            return Verdict(error=Failure.of(error))


class Services(Struct):
    """What the calling evaluators of one run share."""

    judge_concurrency: int
    warn: Callable[[str], None]
    network: Network = LOCAL
    shared: dict[Any, Any] = {}
    """Whatever they want one of for the run, such as an endpoint, by a key of their choosing."""
    on_close: list[Callable[[], None]] = []
    workers: int = 0
    """Threads that they need besides the system's. Each adds what it may keep waiting."""


class CallingEvaluator(Evaluator, frozen=True, kw_only=True, dict=True):
    """One that calls a model or the user's code, so it may be slow, cost money or hang."""

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        """Make ready for one run. A `ConfigError`, here or while judging, stops the run."""
        raise NotImplementedError

    @property
    def reuses_verdicts(self) -> bool:
        return True

    def read(self, case: ExecutedCase) -> Any:
        """All of the case that the verdict depends on, as plain JSON: its cache key."""
        raise NotImplementedError

    @property
    def models(self) -> tuple[str, ...]:
        """The model that each stage asks for, by which its use is priced."""
        return ()
