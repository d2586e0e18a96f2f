"""Cases, for the terminal."""

from collections import Counter
from typing import Any

from msgspec import json

from oloproof.report.artifacts import artifact_lines, trajectory_summary
from oloproof.report.cases import verdict_words
from oloproof.report.losses import WORDS, loss
from oloproof.report.terminal import Terminal
from oloproof.report.text import one_line, shortened
from oloproof.systems.artifacts import RETRIEVAL
from oloproof_events.vocabulary import Category
from oloproof_projections.run.cases import Cases, CaseView, Judgment, failed_units

_LINES, _LINE, _ARTIFACT_LINES = 60, 1000, 300
_LOSSES_READ = 2000
_ERRORS_READ, _ERRORS_SHOWN = 50, 3


def is_problem(judgment: Judgment) -> bool:
    return bool(judgment.error or (judgment.outcome and judgment.outcome.passed is False))


def _title(cases: Cases, case: CaseView) -> str:
    several = cases.state.started.replicates > 1
    return case.scenario.id + (f" (replicate {case.replicate})" if several else "")


def _show_losses(out: Terminal, cases: Cases, units: list[int]) -> None:
    """How many of a RAG system's failures each stage accounts for."""
    started = cases.state.started
    if started.system.kind != "rag" and not any(
        case.execution and RETRIEVAL in case.execution.artifacts
        for case in map(cases.unit, units[:_ERRORS_READ])
    ):
        return
    losses = (loss(cases, case) for case in map(cases.unit, units[:_LOSSES_READ]))
    if stages := Counter(found.stage for found in losses if found):
        which = f"the first {_LOSSES_READ:,}" if len(units) > _LOSSES_READ else "they"
        out.line(f"Where {which} were lost{', by replicate' * (started.replicates > 1)}:")
        for stage, count in stages.most_common():
            out.line(f"  {count:>4}  {WORDS[stage]}")


def show_failures(out: Terminal, cases: Cases, limit: int) -> None:
    state = cases.state
    units = failed_units(state)
    failed = len({unit // state.started.replicates for unit in units})
    out.line(f"{failed} of {len(state.ids)} cases failed, errored or did not finish")
    _show_losses(out, cases, units)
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
        if case.scenario.expected is not None:
            out.line(f"  expected: {one_line(case.scenario.expected)}")
        if found := loss(cases, case):
            out.line(f"  lost: {found}")
        for line in trajectory_summary(case):
            out.line(line)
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


def _show_lines(out: Terminal, lines: list[str], limit: int) -> None:
    for line in lines[:limit]:
        out.line(shortened(line, _LINE))
    if len(lines) > limit:
        out.line(f"… ({len(lines) - limit:,} more lines; --json has all)")


def _block(out: Terminal, name: str, value: Any) -> None:
    _show_lines(out, f"{name}: {json.format(json.encode(value)).decode()}".split("\n"), _LINES)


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
            if lines := artifact_lines(case, kind, payload):
                _show_lines(out, lines, _ARTIFACT_LINES)
            else:
                _block(out, kind, payload)
    if found := loss(cases, case):
        out.line(f"lost: {found}")
    out.line("judgments:" if case.judgments else "judgments: none")
    for criterion, judgment in case.judgments.items():
        out.line(f"  {criterion}: {verdict_words(judgment)}")
