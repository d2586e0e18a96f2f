"""The view model of a case, which the terminal and the pages render."""

from collections.abc import Sequence
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from oloproof.report.cases.artifacts import artifact_lines, trajectory_summary, wrong_arguments
from oloproof.report.cases.losses import Loss, loss
from oloproof.report.wording.text import abridged, one_line
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.labels import PREFERRED
from oloproof_projections.run.cases import Cases, CaseView, Error, Judgment
from oloproof_projections.run.media import StoredFile
from oloproof_projections.run.model_calls import ModelCallView

_REASON = 400


class Tag(NamedTuple):
    tone: str
    """pass, fail, unsure or none."""
    words: str


class NoOutput(Enum):
    """Why there is no output to show."""

    unrun = "it did not run"
    error = "the call failed"
    absent = "withheld or erased"


class JudgmentRow(Struct, frozen=True):
    criterion: str
    judgment: Judgment
    is_preference: bool = False

    @property
    def tone(self) -> str:
        if self.judgment.error:
            return "unsure"
        passed = self.judgment.outcome.passed if self.judgment.outcome else None
        return "none" if passed is None else "pass" if passed else "fail"

    @property
    def is_problem(self) -> bool:
        return self.tone in ("fail", "unsure")

    @property
    def verdict(self) -> str:
        judgment = self.judgment
        if judgment.error:
            return "missing"
        if judgment.outcome is None:
            return f"excluded ({judgment.not_applicable_reason})"
        if judgment.outcome.passed is not None:
            return "passed" if judgment.outcome.passed else "failed"
        score = judgment.outcome.score
        if self.is_preference and score is not None and score in PREFERRED:
            return "tie" if not score else f"prefers the {PREFERRED[int(score)]}"
        return f"{score:.6g}" if isinstance(score, float) else "scored"

    @property
    def error(self) -> str | None:
        error = self.judgment.error
        return f"{error.type}: {error.message}" if error else None

    def sentence(self, limit: int) -> str:
        """The verdict with its reason, of which at most `limit` characters are kept."""
        words, why = f"{self.criterion}: {self.verdict}", self.judgment.explanation
        if self.error:
            words += f" ({abridged(self.error, limit)})"
        if why is None:
            return words
        return f"{words}: {abridged(why, limit) if isinstance(why, str) else one_line(why, limit)}"

    @property
    def words(self) -> str:
        return self.sentence(_REASON)


class ArtifactBlock(Struct, frozen=True):
    kind: str
    payload: Any
    lines: list[str] | None
    """None if the payload is free JSON."""


class CaseSheet:
    """All that can be shown of one replicate of a case. Each part is worked out when asked for."""

    def __init__(self, cases: Cases, case: CaseView) -> None:
        self._cases, self.case = cases, case

    @classmethod
    def of_unit(cls, cases: Cases, unit: int) -> "CaseSheet":
        return cls(cases, cases.unit(unit))

    @property
    def title(self) -> str:
        several = self._cases.state.started.replicates > 1
        return self.case.scenario.id + (f" (replicate {self.case.replicate})" if several else "")

    @property
    def given(self) -> dict[str, Any]:
        """The input, the expected value and the metadata, leaving out those that it lacks."""
        row = self.case.scenario
        values = {"input": row.input, "expected": row.expected, "metadata": row.metadata or None}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def no_output(self) -> NoOutput | None:
        if self.case.execution is None:
            return NoOutput.unrun
        if self.case.execution.error:
            return NoOutput.error
        return NoOutput.absent if Category.raw_outputs in self.case.absent else None

    @property
    def output(self) -> Any:
        return self.case.execution and self.case.execution.output

    @property
    def error(self) -> str | None:
        execution = self.case.execution
        if not (execution and execution.error):
            return None
        return f"{execution.error.type}: {execution.error.message}"

    @property
    def baseline_answer(self) -> tuple[Any, dict[str, list[Any]]] | None:
        """In a preference run, the output and artifacts that the candidate's were held against."""
        width = self._cases.state.started.replicates
        return self._cases.baseline_answer(self.case.number * width + self.case.replicate)

    @property
    def files(self) -> list[StoredFile]:
        return self._cases.files(self.case)

    @property
    def raised(self) -> Error | None:
        """The call's error, with its place and traceback."""
        return self.case.execution.error if self.case.execution else None

    @property
    def status(self) -> str:
        return str(self.case.execution.status) if self.case.execution else NoOutput.unrun.value

    @property
    def call(self) -> str:
        """How the call went: its status, time, attempts and source."""
        details, execution = [self.status], self.case.execution
        if execution and execution.latency_ms is not None:
            details.append(f"{max(execution.latency_ms, 1):,.0f} ms")
        if execution and execution.attempts > 1:
            details.append(f"{execution.attempts} attempts")
        if execution and execution.source:
            details.append(f"reused from {execution.source.run}")
        return ", ".join(details)

    @cached_property
    def judgments(self) -> list[JudgmentRow]:
        is_pair = bool(self._cases.state.started.against)
        return [JudgmentRow(*pair, is_pair) for pair in self.case.judgments.items()]

    @property
    def unjudged(self) -> list[str]:
        """The criteria that gave no verdict because the run stopped or the call failed."""
        criteria = (evaluator.criterion for evaluator in self._cases.state.started.evaluators)
        return [name for name in criteria if name not in self.case.judgments]

    @property
    def artifacts(self) -> list[ArtifactBlock]:
        recorded = self.case.execution.artifacts if self.case.execution else {}
        return [
            ArtifactBlock(kind, payload, artifact_lines(self.case, kind, payload))
            for kind, payloads in recorded.items()
            for payload in payloads
        ]

    @property
    def model_calls(self) -> list[ModelCallView]:
        return self._cases.model_calls(self.case)

    @cached_property
    def loss(self) -> Loss | None:
        """For a failed RAG case, where its relevant passage was lost."""
        return loss(self._cases, self.case)

    @property
    def trajectory_summary(self) -> list[str]:
        wrong = [f"  step {step}: {words}" for step, words in self.wrong_arguments.items()]
        return [*trajectory_summary(self.case), *wrong]

    @cached_property
    def wrong_arguments(self) -> dict[int, str]:
        """By step, for a case that failed a check of its tool calls' arguments."""
        evaluators = self._cases.state.started.evaluators
        checks = {one.criterion for one in evaluators if one.type == "agent_tool_arguments"}
        failed = any(row.tone == "fail" and row.criterion in checks for row in self.judgments)
        return wrong_arguments(self.case) if failed else {}


def telling(replicates: Sequence[CaseSheet]) -> CaseSheet:
    """The replicate to show first: the first that failed, if any did."""
    return next((sheet for sheet in replicates if sheet.case.failed), replicates[0])
