"""Cases, for the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import json

from oloproof.diagnosis.tries import Try
from oloproof.report.cases.losses import WORDS, loss
from oloproof.report.cases.model_calls import call_lines
from oloproof.report.cases.table import CaseTable
from oloproof.report.cases.view import CaseSheet, NoOutput, telling
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.debugging import error_headline, show_traceback
from oloproof.report.wording.text import one_line, shortened
from oloproof.systems.artifacts import RETRIEVAL
from oloproof_projections.run.cases import Cases, failed_units

_LINES, _LINE, _ARTIFACT_LINES = 60, 1000, 300
_WHOLE, _WORST = 100_000, 10
_LOSSES_READ = 2000
_ERRORS_READ = 50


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


def _show_briefly(out: Terminal, sheet: CaseSheet, *, scores: bool = False) -> None:
    """What went wrong, and with `scores` each score too."""
    if sheet.no_output in (NoOutput.unrun, NoOutput.error):
        out.line(
            f"  {sheet.status}" + (f": {error_headline(sheet.raised)}" if sheet.raised else "")
        )
        return
    output = f"({sheet.no_output.value})" if sheet.no_output else one_line(sheet.output)
    rows = (row for row in sheet.judgments if row.is_problem or (scores and row.tone == "none"))
    lines = [f"output: {output}", *(row.words for row in rows)]
    lines += [f"{criterion}: not judged" for criterion in sheet.unjudged]
    if "expected" in sheet.given:
        lines.append(f"expected: {one_line(sheet.given['expected'])}")
    if sheet.loss:
        lines.append(f"lost: {sheet.loss}")
    for line in lines:
        out.line(f"  {line}")
    for line in sheet.trajectory_summary:
        out.line(line)


def show_failures(out: Terminal, table: CaseTable, limit: int) -> None:
    """A score neither passes nor fails, so its worst cases follow the failures."""
    state, [cases], scored = table.state, table.readers(), table.scorecards[0].scored
    units = failed_units(state)
    failed = len({unit // state.started.replicates for unit in units})
    if failed or len(scored) < len(table.scorecards[0].columns):
        out.line(f"{failed} of {len(state.ids)} cases failed, errored or did not finish")
    else:
        out.line(f"{len(state.ids)} cases were scored, and a score neither passes nor fails")
    _show_losses(out, cases, units)
    for unit in units[: limit or None]:
        sheet = CaseSheet.of_unit(cases, unit)
        out.line()
        out.line(sheet.title)
        _show_briefly(out, sheet)
    if 0 < limit < len(units):
        out.line()
        out.line(f"And {len(units) - limit} more; --limit 0 shows all.")
    for name in scored:
        if worst := table.orderings[f"score:{name}"].cases[: min(limit or _WORST, _WORST)]:
            out.line()
            out.line(f"The worst in {name}; `--sort score:{name}` lists more:")
            _show_rows(out, table, worst)


def _show_rows(out: Terminal, table: CaseTable, rows: Sequence[int]) -> None:
    readers = table.readers()
    for case in rows:
        own, *others = table.sheets(readers, case)
        out.line()
        out.line(f"{table.state.ids[case]}  {'; '.join(tag.words for tag in table.headline(case))}")
        if "input" in own[0].given:
            out.line(f"  input: {one_line(own[0].given['input'])}")
        for before in map(telling, filter(None, others)):
            absent = before.no_output and f"({before.no_output.value})"
            out.line(f"  baseline: {absent or one_line(before.output)}")
        _show_briefly(out, telling(own), scores=True)
        for row in table.pair_verdicts(case):
            out.line(f"  {row.words}")


def show_selection(out: Terminal, table: CaseTable, rows: Sequence[int], limit: int) -> None:
    counts = [f"{len(of.cases)} {of.label.lower()}" for of in table.outcomes.values()]
    out.line(f"{len(rows)} of {len(table.state.ids)} cases match. In all: {', '.join(counts)}.")
    _show_rows(out, table, rows[: limit or None])
    if 0 < limit < len(rows):
        out.line()
        out.line(f"And {len(rows) - limit} more; --limit 0 shows all.")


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
    if sheet.error and sheet.raised:
        out.line(f"error: {shortened(sheet.error, _LINE)}")
        show_traceback(out, sheet.raised)
    elif not sheet.no_output:
        _block(out, "output", sheet.output)
    if rival := sheet.baseline_answer:
        _block(out, "the baseline's output", rival[0])
    if calls := sheet.model_calls:
        _show_lines(out, ["model calls:", *call_lines(calls)], _ARTIFACT_LINES)
    for artifact in sheet.artifacts:
        if artifact.lines:
            _show_lines(out, artifact.lines, _ARTIFACT_LINES)
        else:
            _block(out, artifact.kind, artifact.payload)
    if sheet.loss:
        out.line(f"lost: {sheet.loss}")
    _show_judgments(out, sheet)


def show_try(out: Terminal, one: Try) -> None:
    """An answer that a diagnosis drew."""
    sheet, source = CaseSheet(one.cases, one.view), "right" if one.is_gold else "same"
    out.line(f"answered again from the {source} passages, in {one.run}")
    for artifact in sheet.artifacts if one.is_gold else ():
        if artifact.kind == RETRIEVAL and artifact.lines:
            _show_lines(out, ["passages:", *artifact.lines[1:]], _ARTIFACT_LINES)
    if sheet.error:
        out.line(f"error: {shortened(sheet.error, _LINE)}")
    elif sheet.no_output:
        out.line(f"output: {sheet.no_output.value}")
    else:
        _block(out, "output", sheet.output)
    _show_judgments(out, sheet)


def _show_judgments(out: Terminal, sheet: CaseSheet) -> None:
    out.line("judgments:" if sheet.judgments else "judgments: none")
    for row in sheet.judgments:
        for line in row.sentence(_WHOLE).splitlines():
            for start in range(0, len(line), _LINE):
                out.line(f"  {line[start : start + _LINE]}")
