"""Evaluators that users write in Python."""

from collections.abc import Callable, Iterable
from functools import cached_property
from hashlib import sha256
from math import inf
from typing import Any, ClassVar, Literal, Self

from msgspec import Struct, field, structs

from oloproof.calls.steps import Call, Failure, Steps
from oloproof.errors import ConfigError
from oloproof.evaluators.base import CallingEvaluator, ExecutedCase, Services, Setup, Verdict
from oloproof.evaluators.custom.case_view import ROOTS, EvaluatedCase
from oloproof.settings.loading import convert_settings
from oloproof.settings.merging import merged
from oloproof.settings.section import Seconds
from oloproof.systems.artifacts import TYPED, checked_kind
from oloproof.systems.callable import TIMEOUT_S, name_of
from oloproof.systems.loading import load, loaded_code, source_file, takes
from oloproof.values.json import NotJson, to_json
from oloproof_events.vocabulary import Exclusion, ValueKind
from oloproof_projections.run.conversation import CONVERSATION


def _code_digest(function: Callable[[Any], Any]) -> str:
    from oloproof.evaluators.versions.code import code_digest

    return code_digest(function)


class Explained(Struct, frozen=True):
    """Return this for a verdict or a score with its reason."""

    value: bool | float
    explanation: Any


class Abstain(Struct, frozen=True):
    """Return this when the evaluator does not apply: the case is excluded."""

    reason: str | None = None


class CustomEvaluator(CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="python"):
    """A function of one case, made by `@evaluator` or named in YAML."""

    callable: str
    reads: tuple[str, ...] = ("output", "expected")
    cacheable: bool = False
    version: str | None = None
    value_type: Literal["binary", "score"] = "binary"
    score_range: tuple[float, float] | None = None
    is_judge: bool = field(default=False, name="judge")
    timeout_s: Seconds = TIMEOUT_S

    OUTSIDE_IDENTITY: ClassVar[frozenset[str]] = frozenset({"on_execution_error", "timeout_s"})

    def __post_init__(self) -> None:
        for index, read in enumerate(self.reads):
            root, _, rest = read.partition(".")
            if root == "artifacts":
                checked_kind(rest, "reads", index)
            elif root not in (*ROOTS, "conversation") or (rest and root != "metadata"):
                raise ConfigError(
                    f"'{read}' cannot be read. List any of {', '.join(ROOTS)}, metadata.KEY, "
                    "artifacts.KIND and conversation.",
                    "reads",
                    index,
                )
        if self.score_range and not (
            self.value_type == "score" and 0 < self.score_range[1] - self.score_range[0] < inf
        ):
            raise ConfigError(
                "`score_range` is [low, high], and goes with `value_type: score`.", "score_range"
            )

    def bound(self, function: Callable[[Any], Any]) -> Self:
        """Attach the function, and note its code now, while the file is still what was loaded."""
        if not callable(function) or not takes(function, 1):
            raise ConfigError(f"{name_of(function)} must take one argument, the case.", "callable")
        file = source_file(function)
        source = sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() if file else None
        made_inside = "<locals>" in getattr(function, "__qualname__", "<locals>")
        loaded = loaded_code(function) if made_inside or not file else None
        self.__dict__.update(function=function, _format_1_code=[source, loaded])
        _code_digest(function)  # keeps the source of the modules that it has imported so far
        return self

    @property
    def function(self) -> Any:
        return self.__dict__.get("function")

    def __call__(self, case: Any) -> Any:
        return self.function(case)

    def resolved(self, setup: Setup) -> Self:
        if self.function:
            fresh = structs.replace(self)  # whose code is digested anew, as it now stands
            vars(fresh).update(function=self.function, _format_1_code=vars(self)["_format_1_code"])
            return fresh
        target = load(self.callable, setup.root, "callable")
        if not isinstance(target, type(self)):
            return super().resolved(setup).bound(target)
        return merged(self, target).bound(target.function)

    @cached_property
    def _code(self) -> str:
        return _code_digest(self.function)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"callable": None, "code": self._code}

    def format_1_identity(self) -> dict[str, Any]:
        """Format 1 covered the whole of the function's own file, and no other."""
        name = getattr(self.function, "__qualname__", name_of(self.function))
        return super().identity() | {"callable": name, "code": vars(self)["_format_1_code"]}

    def declared(self, root: str) -> list[str]:
        return [read.removeprefix(f"{root}.") for read in self.reads if read.startswith(f"{root}.")]

    @property
    def value_kind(self) -> ValueKind:
        return ValueKind(self.value_type)

    @property
    def value_range(self) -> tuple[float, float] | None:
        return self.score_range

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return tuple(
            kind for kind in map(checked_kind, self.declared("artifacts")) if kind in TYPED
        )

    @property
    def needs_validation(self) -> bool:
        return self.is_judge

    @property
    def reuses_verdicts(self) -> bool:
        return self.cacheable

    def check_conversations(self) -> None:
        """Its code chooses among the turns."""

    def read(self, case: ExecutedCase) -> Any:
        row = case.scenario
        roots = dict(zip(ROOTS, (row.input, case.output, row.expected, row.metadata), strict=True))
        return [
            [roots[name] for name in ROOTS if name in self.reads],
            {key: row.metadata[key] for key in self.declared("metadata") if key in row.metadata},
            [case.artifacts(kind) for kind in self.declared("artifacts")],
            *([case.artifacts(CONVERSATION)] if "conversation" in self.reads else []),
        ]

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        return self._call

    def _call(self, case: ExecutedCase) -> Steps[Verdict]:
        view, failure = EvaluatedCase(case, self), None
        try:
            result = yield Call(self.function, (view,), self.timeout_s, metered=self.is_judge)
        except GeneratorExit:
            raise
        except BaseException as error:
            failure = Failure.of(error)
        if view.violation:
            raise view.violation
        try:
            return Verdict(error=failure) if failure else self._verdict(result, case)
        except NotJson as error:
            return Verdict(error=Failure.of(error))

    def _verdict(self, result: Any, case: ExecutedCase) -> Verdict:
        if isinstance(result, Abstain):
            reason = to_json(result.reason, "reason")[1]
            return Verdict(excluded=Exclusion.abstained, explanation=reason)
        if isinstance(result, Explained):
            return self.verdict_of(result.value, result.explanation, case)
        return self.verdict_of(result, None, case)


def evaluator(
    *,
    criterion: str,
    reads: Iterable[str] = ("output", "expected"),
    cacheable: bool = False,
    version: str | None = None,
    value_type: Literal["binary", "score"] = "binary",
    score_range: tuple[float, float] | None = None,
    judge: bool = False,
    timeout_s: float = TIMEOUT_S,
) -> Callable[[Callable[[EvaluatedCase], Any]], CustomEvaluator]:
    """Make an evaluator of a function of one case, sync or async.

    With `judge=True` it must be validated against people before it may decide, as a model must.
    """

    def declare(function: Callable[[EvaluatedCase], Any]) -> CustomEvaluator:
        made = CustomEvaluator(
            criterion=criterion,
            callable=name_of(function),
            reads=(reads,) if isinstance(reads, str) else tuple(reads),
            cacheable=cacheable,
            version=version,
            value_type=value_type,
            score_range=score_range,
            is_judge=judge,
            timeout_s=timeout_s,
        )
        return convert_settings(made, CustomEvaluator).bound(function)

    return declare
