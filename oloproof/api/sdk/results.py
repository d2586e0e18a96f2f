"""What `evaluate` and `evaluate_comparison` return."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from oloproof.errors import GateWarning
from oloproof.report.classifiers import (
    PredictiveTables,
    class_reports,
    predictive_tables,
)
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.comparison import show_comparison, show_release
from oloproof.report.terminal.debugging import is_stopped_by_error, show_part, show_stop
from oloproof.report.terminal.run import show_run
from oloproof.report.views import ComparisonView, RunView, View
from oloproof.settings.loading import convert_settings
from oloproof.store.project import ProjectStore
from oloproof.store.transfer import export
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Action, Category
from oloproof_projections.metrics.classification import ClassReport
from oloproof_projections.run.cases import Cases, CaseView, failed_units
from oloproof_projections.run.model_calls import ModelCallView
from oloproof_projections.run.state import RunState


class SuiteInfo(Struct, frozen=True):
    n_cases: int
    case_ids: list[str]


class Run:
    """The record of one run."""

    def __init__(self, view: RunView, folder: Path) -> None:
        state = view.state
        self.id, self.head = state.run, state.head.hex()
        self.name, self.params, self.is_part = state.started.name, state.params, state.started.part
        self.status, self.completeness = state.status, state.completeness
        self.slice_metrics = tuple(view.slices)
        self.cache_counts, self.model_call_counts = state.cache, state.model_calls.counts
        self._state, self._folder = state, folder

    @contextmanager
    def _cases(self) -> Iterator[Cases]:
        with Store(self._folder) as store:
            yield Cases(store, self._state)

    @cached_property
    def predictive(self) -> PredictiveTables | None:
        """The tables that a `predictive` block asks for."""
        with self._cases() as cases:
            return predictive_tables(cases)

    @cached_property
    def class_reports(self) -> dict[str, ClassReport]:
        """By criterion, for each `ExactMatch` whose expected values are class labels."""
        with self._cases() as cases:
            return {one.criterion: one for one in class_reports(cases) if one.criterion}


class _Decided:
    gate: Gate | None
    _view: View
    _folder: Path
    _show: Callable[[Terminal], None]

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return self.gate.decisions if self.gate else ()

    def print(self, stderr: bool = False) -> None:
        """As the command line would."""
        self._show(Terminal(sys.stderr if stderr else sys.stdout))

    def __str__(self) -> str:
        text = StringIO()
        self._show(Terminal(text))
        return text.getvalue().rstrip("\n")

    __repr__ = __str__

    def to_html(
        self, path: str | PathLike[str] | None = None, *, include_content: bool = False
    ) -> str:
        """The report as one offline page, also written to `path` if there is one."""
        from oloproof.web import page

        with Store(self._folder) as store:
            html = b"".join(page(self._view, store, include_content=include_content)).decode()
        if path is not None:
            Path(path).write_text(html, "utf-8")
        return html

    def _repr_html_(self) -> str:
        from oloproof.web import framed, page

        with Store(self._folder) as store:  # a notebook saves the page, so it lists few cases
            parts = page(self._view, store, include_content=False, most_cases=1000)
        return framed(b"".join(parts).decode())


class EvaluationResult(_Decided):
    """Cases are read from the store when they are asked for."""

    def __init__(self, state: RunState, folder: Path) -> None:
        self._view = view = RunView(state)
        self._folder = folder
        self._show = partial(self._show_run, view)
        self.run = Run(view, folder)
        self.comparison: ComparisonResult | None = None
        """With the baseline, if there is one. `gate` then holds the comparison rules too."""
        self.metrics: tuple[Metric, ...] = tuple(view.overall)
        self.gate = view.gate
        self.system, self.evaluators = state.started.system, state.started.evaluators
        self.suite = SuiteInfo(len(state.ids), state.ids)

    def _show_run(self, view: RunView, out: Terminal) -> None:
        state = view.state
        if not state.started.part:
            show_run(out, view)
        if state.started.part or is_stopped_by_error(state):
            with self.run._cases() as cases:
                if state.started.part:
                    show_part(out, view, cases)
                else:
                    show_stop(out, cases)

    def _compare_with(self, view: ComparisonView) -> None:
        own = RunView(self.run._state)
        self.comparison = ComparisonResult(view, self._folder)
        self._view, self.gate = view, view.gate
        self._show = lambda out: show_release(out, own, view)

    def cases(self) -> list[CaseView]:
        """In the dataset's order, one for each replicate."""
        with self.run._cases() as cases:
            return list(cases)

    def model_calls(self, case: CaseView) -> list[ModelCallView]:
        """The calls that the system made to models for one of `cases()`."""
        with self.run._cases() as cases:
            return cases.model_calls(case)

    def failures(self) -> list[CaseView]:
        with self.run._cases() as cases:
            return list(map(cases.unit, failed_units(cases.state)))

    def records(self) -> list[dict[str, Any]]:
        """A flat dict for each case and replicate, as `pandas.DataFrame` takes them."""
        criteria = [evaluator.criterion for evaluator in self.evaluators]
        with self.run._cases() as cases:
            return [_record(case, criteria) for case in cases]

    def metric_records(self) -> list[dict[str, Any]]:
        """A flat dict for each metric and slice."""
        return list(map(_metric_record, RunView(self.run._state).measured))

    def to_bundle(self, path: str | PathLike[str], *, include: Iterable[str] = ()) -> Path:
        """Export the run, with the content of only the categories in `include`."""
        categories = convert_settings(list(include), list[Category])
        with ProjectStore(self._folder) as store:
            export(store.evidence(self.run.id), Path(path), categories)
        return Path(path)


class ComparisonResult(_Decided):
    """Differences are candidate minus baseline."""

    def __init__(self, view: ComparisonView, folder: Path) -> None:
        self._view, self._folder = view, folder
        self._show = lambda out: show_comparison(out, view)
        self.id, self.gate, self.changes = view.comparison.id, view.gate, view.changes
        self.differences: tuple[Metric, ...] = tuple(view.overall)

    def metric_records(self) -> list[dict[str, Any]]:
        return list(map(_metric_record, self._view.measured))


class ComparisonEvaluationResult(_Decided):
    """Its gate holds every rule of the policy; each side's own gate holds the run rules."""

    def __init__(
        self, candidate: EvaluationResult, baseline: EvaluationResult, comparison: ComparisonResult
    ) -> None:
        self.candidate, self.baseline, self.comparison = candidate, baseline, comparison
        self.gate, self._show = comparison.gate, comparison._show
        self._view, self._folder = comparison._view, comparison._folder


def _record(case: CaseView, criteria: list[str]) -> dict[str, Any]:
    scenario, execution = case.scenario, case.execution
    record = {
        "id": scenario.id,
        "replicate": case.replicate,
        "input": scenario.input,
        "expected": scenario.expected,
        "output": execution and execution.output,
        "status": execution and str(execution.status),
        "error": execution
        and execution.error
        and f"{execution.error.type}: {execution.error.message}",
        "latency_ms": execution and execution.latency_ms,
        "failed": case.failed,
        **(structs.asdict(execution.usage) if execution else {}),
        **{f"metadata.{key}": value for key, value in scenario.metadata.items()},
    }
    for name in criteria:
        outcome = case.judgments[name].outcome if name in case.judgments else None
        value = outcome and (outcome.score if outcome.passed is None else outcome.passed)
        record[f"judgment.{name}" if name in record else name] = value
    return record


def _metric_record(metric: Metric) -> dict[str, Any]:
    names = ("metric", "scope", "estimate", "n_total", "n_eligible", "n_observed", "n_missing")
    return {name: getattr(metric, name) for name in names} | {
        "lower": metric.interval and metric.interval.lower,
        "upper": metric.interval and metric.interval.upper,
        "method": metric.method and str(metric.method),
    }


def assert_gate(result: EvaluationResult | ComparisonEvaluationResult) -> None:
    """Fail a test, with the decision table, unless the release is allowed."""
    __tracebackhide__ = True
    if isinstance(result, EvaluationResult) and result.run.is_part:
        raise AssertionError("Nothing was decided: this is a part of the suite. Run all of it.")
    if result.gate is None:
        raise AssertionError("Nothing was decided: pass a `policy` that has a rule for this.")
    if result.gate.release_action is Action.BLOCK:
        raise AssertionError(f"The release is blocked.\n{result}")
    if result.gate.release_action is Action.WARN:
        warnings.warn(
            f"The release is allowed with a warning.\n{result}", GateWarning, stacklevel=2
        )
