"""Cases, for the terminal."""

from collections import Counter
from typing import Any

from msgspec import json

from oloproof.report.cases import CaseSheet, NoOutput
from oloproof.report.losses import WORDS, loss
from oloproof.report.terminal import Terminal
from oloproof.report.text import one_line, shortened
from oloproof.systems.artifacts import RETRIEVAL
from oloproof_projections.run.cases import Cases, failed_units

_LINES, _LINE, _ARTIFACT_LINES = 60, 1000, 300
_LOSSES_READ = 2000
_ERRORS_READ, _ERRORS_SHOWN = 50, 3


def _show_losses(out: Terminal, cases: Cases, units: list[int]) -> None:
    """How many of a RAG system's failures each stage accounts for."""
    started = cases.state.started
    if not started.system.is_staged and not any(
        case.execution and RETRIEVAL in case.execution.artifacts
        for case in map(cases.unit, units[:_ERRORS_READ])
    ):
        return
    losses = (loss(cases, case) for case in map(cases.unit, units[:_LOSSES_READ]))
    if stages := Counter(lost.stage for lost in losses if lost):
        which = f"the first {_LOSSES_READ:,}" if len(units) > _LOSSES_READ else "they"
        out.line(f"Where {which} were lost{', by replicate' * (started.replicates > 1)}:")
        for stage, count in stages.most_common():
            out.line(f"  {count:>4}  {WORDS[stage]}")


def _show_failure(out: Terminal, sheet: CaseSheet) -> None:
    out.line(sheet.title)
    if sheet.no_output in (NoOutput.unrun, NoOutput.error):
        out.line(f"  {sheet.status}" + (f": {shortened(sheet.error, 300)}" if sheet.error else ""))
        return
    output = f"({sheet.no_output.value})" if sheet.no_output else one_line(sheet.output)
    lines = [f"output: {output}", *(row.words for row in sheet.judgments if row.is_problem)]
    lines += [f"{criterion}: not judged" for criterion in sheet.unjudged]
    if "expected" in sheet.given:
        lines.append(f"expected: {one_line(sheet.given['expected'])}")
    if sheet.loss:
        lines.append(f"lost: {sheet.loss}")
    for line in lines:
        out.line(f"  {line}")
    for line in sheet.trajectory_summary:
        out.line(line)


def show_failures(out: Terminal, cases: Cases, limit: int) -> None:
    state = cases.state
    units = failed_units(state)
    failed = len({unit // state.started.replicates for unit in units})
    out.line(f"{failed} of {len(state.ids)} cases failed, errored or did not finish")
    _show_losses(out, cases, units)
    for unit in units[: limit or None]:
        out.line()
        _show_failure(out, CaseSheet.of_unit(cases, unit))
    if 0 < limit < len(units):
        out.line()
        out.line(f"And {len(units) - limit} more; --limit 0 shows all.")


def show_common_errors(out: Terminal, cases: Cases, units: list[int]) -> None:
    """The commonest causes among the first errors, so that the summary says what went wrong.

    An error's type and message are content, so a CI log gets neither.
    """
    if out.is_public:
        return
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


def show_case(out: Terminal, sheet: CaseSheet) -> None:
    out.line(f"case {sheet.title}")
    for name, value in sheet.given.items():
        _block(out, name, value)
    if sheet.case.absent:
        out.line(f"withheld or erased: {', '.join(sheet.case.absent)}")
    out.line(f"execution: {sheet.call}")
    if sheet.no_output is NoOutput.unrun:
        return
    if sheet.error:
        out.line(f"error: {shortened(sheet.error, _LINE)}")
    elif not sheet.no_output:
        _block(out, "output", sheet.output)
    if calls := sheet.model_calls:
        _show_lines(out, ["model calls:", *calls], _ARTIFACT_LINES)
    for artifact in sheet.artifacts:
        if artifact.lines:
            _show_lines(out, artifact.lines, _ARTIFACT_LINES)
        else:
            _block(out, artifact.kind, artifact.payload)
    if sheet.loss:
        out.line(f"lost: {sheet.loss}")
    out.line("judgments:" if sheet.judgments else "judgments: none")
    for row in sheet.judgments:
        out.line(f"  {row.words}")
