"""The view model of a case, which the terminal and the pages render."""

from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from oloproof.report.artifacts import artifact_lines, trajectory_summary
from oloproof.report.losses import Loss, loss
from oloproof.report.model_calls import call_lines
from oloproof.report.text import one_line, shortened
from oloproof_events.vocabulary import Category
from oloproof_projections.run.cases import Cases, CaseView, Judgment

_REASON = 300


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
    def words(self) -> str:
        return f"{self.criterion}: {verdict_words(self.judgment)}"


class ArtifactBlock(Struct, frozen=True):
    kind: str
    payload: Any
    lines: list[str] | None
    """None if the payload is free JSON."""


def verdict_words(judgment: Judgment) -> str:
    if judgment.error:
        words = f"missing ({judgment.error.type}: {shortened(judgment.error.message, _REASON)})"
    elif judgment.outcome is None:
        words = f"excluded ({judgment.not_applicable_reason})"
    elif judgment.outcome.passed is not None:
        words = "passed" if judgment.outcome.passed else "failed"
    else:
        score = judgment.outcome.score
        words = f"{score:.6g}" if isinstance(score, float) else "scored"
    why = judgment.explanation
    if why is None:
        return words
    return f"{words}: {shortened(why, _REASON) if isinstance(why, str) else one_line(why, _REASON)}"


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
        return [JudgmentRow(*pair) for pair in self.case.judgments.items()]

    @property
    def unjudged(self) -> list[str]:
        """The criteria that gave no verdict because the run stopped or the call failed."""
        criteria = (evaluator.criterion for evaluator in self._cases.state.started.evaluators)
        return [name for name in criteria if name not in self.case.judgments]

    @property
    def tags(self) -> list[Tag]:
        """The outcome in a few words each, for lists and filters."""
        if not self.case.failed:
            return [Tag("pass", "no failure") if self.case.execution else Tag("none", "not run")]
        if self.no_output is NoOutput.error:
            return [Tag("unsure", "call failed")]
        problems = [
            Tag(row.tone, f"{'no verdict on' if row.judgment.error else 'failed'} {row.criterion}")
            for row in self.judgments
            if row.is_problem
        ]
        return problems or [Tag("none", "did not finish")]

    @property
    def artifacts(self) -> list[ArtifactBlock]:
        recorded = self.case.execution.artifacts if self.case.execution else {}
        return [
            ArtifactBlock(kind, payload, artifact_lines(self.case, kind, payload))
            for kind, payloads in recorded.items()
            for payload in payloads
        ]

    @property
    def model_calls(self) -> list[str]:
        return call_lines(self._cases.model_calls(self.case))

    @cached_property
    def loss(self) -> Loss | None:
        """For a failed RAG case, where its relevant passage was lost."""
        return loss(self._cases, self.case)

    @property
    def trajectory_summary(self) -> list[str]:
        return list(trajectory_summary(self.case))
