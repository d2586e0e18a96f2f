"""Cases, for the terminal."""

from collections import Counter
from typing import Any

from msgspec import json

from oloproof.report.terminal import Terminal, one_line, shortened
from oloproof_events.vocabulary import Category
from oloproof_projections.cases import Cases, CaseView, Judgment, failed_units

_LINES, _LINE = 60, 1000
_ERRORS_READ, _ERRORS_SHOWN = 50, 3


def verdict_words(judgment: Judgment) -> str:
    if judgment.error:
        words = f"missing ({judgment.error.type}: {shortened(judgment.error.message, 300)})"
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
    return f"{words}: {shortened(why, 300) if isinstance(why, str) else one_line(why, 300)}"


def is_problem(judgment: Judgment) -> bool:
    return bool(judgment.error or (judgment.outcome and judgment.outcome.passed is False))


def _title(cases: Cases, case: CaseView) -> str:
    several = cases.state.started.replicates > 1
    return case.scenario.id + (f" (replicate {case.replicate})" if several else "")


def show_failures(out: Terminal, cases: Cases, limit: int) -> None:
    state = cases.state
    units = failed_units(state)
    failed = len({unit // state.started.replicates for unit in units})
    out.line(f"{failed} of {len(state.ids)} cases failed, errored or did not finish")
    for case in map(cases.unit, units[: limit or None]):
        out.line()
        out.line(_title(cases, case))
        execution = case.execution
        if execution is None:
            out.line("  it did not run")
            continue
        if execution.error:
            message = shortened(execution.error.message, 300)
            out.line(f"  {execution.status}: {execution.error.type}: {message}")
            continue
        away = Category.raw_outputs in case.absent
        out.line(f"  output: {'(withheld or erased)' if away else one_line(execution.output)}")
        for evaluator in state.started.evaluators:
            judgment = case.judgments.get(evaluator.criterion)
            if judgment is None or is_problem(judgment):
                words = verdict_words(judgment) if judgment else "not judged"
                out.line(f"  {evaluator.criterion}: {words}")
    if 0 < limit < len(units):
        out.line()
        out.line(f"And {len(units) - limit} more; --limit 0 shows all.")


def show_common_errors(out: Terminal, cases: Cases, units: list[int]) -> None:
    """The commonest causes among the first errors, so that the summary says what went wrong."""
    causes: Counter[str] = Counter()
    for case in map(cases.unit, units[:_ERRORS_READ]):
        errors = {f"{name}: ": judgment.error for name, judgment in case.judgments.items()}
        for where, error in {"": case.execution and case.execution.error, **errors}.items():
            if error:
                causes[f"{where}{error.type}: {shortened(error.message, 160)}"] += 1
    for cause, _ in causes.most_common(_ERRORS_SHOWN):
        out.prose(f"Error: {cause}")


def _block(out: Terminal, name: str, value: Any) -> None:
    lines = f"{name}: {json.format(json.encode(value)).decode()}".split("\n")
    for line in lines[:_LINES]:
        out.line(shortened(line, _LINE))
    if len(lines) > _LINES:
        out.line(f"… ({len(lines) - _LINES:,} more lines; --json has all)")


def show_case(out: Terminal, cases: Cases, case: CaseView) -> None:
    out.line(f"case {_title(cases, case)}")
    scenario, execution = case.scenario, case.execution
    for name in ("input", "expected", "metadata"):
        if getattr(scenario, name) not in (None, {}):
            _block(out, name, getattr(scenario, name))
    if case.absent:
        out.line(f"withheld or erased: {', '.join(case.absent)}")
    if execution is None:
        out.line("execution: it did not run")
        return
    details = [str(execution.status)]
    if execution.latency_ms is not None:
        details.append(f"{max(execution.latency_ms, 1):,.0f} ms")
    if execution.attempts > 1:
        details.append(f"{execution.attempts} attempts")
    if execution.source:
        details.append(f"reused from {execution.source.run}")
    out.line(f"execution: {', '.join(details)}")
    if execution.error:
        out.line(f"error: {execution.error.type}: {shortened(execution.error.message, _LINE)}")
    elif Category.raw_outputs not in case.absent:
        _block(out, "output", execution.output)
    for kind, payloads in execution.artifacts.items():
        for payload in payloads:
            _block(out, kind, payload)
    out.line("judgments:" if case.judgments else "judgments: none")
    for criterion, judgment in case.judgments.items():
        out.line(f"  {criterion}: {verdict_words(judgment)}")
