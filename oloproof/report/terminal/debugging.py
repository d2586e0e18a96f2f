"""What a part of a suite found, and the errors of a run, for the terminal."""

from collections import Counter

from oloproof.engine.failures import shares_loop
from oloproof.report.cases.view import CaseSheet
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.costs import show_costs
from oloproof.report.views import RunView
from oloproof.report.wording import numbers
from oloproof.report.wording.text import one_line, shortened
from oloproof_events.vocabulary import StopCause
from oloproof_projections.run.cases import Cases, Error, errored_units, failed_units
from oloproof_projections.run.state import RunState

_CASES_SHOWN, _ERRORS_READ, _ERRORS_SHOWN = 50, 200, 3
_LOOP_REMEDY = (
    "Calls run in several threads at once, and an event loop or an async client belongs to one. "
    "Make the function `async def` and await the client, so that every call runs on one loop. Or "
    "create the loop and the client inside each call."
)


def show_traceback(out: Terminal, error: Error) -> None:
    for line in (error.traceback or "").splitlines():
        out.line(f"    {line}")


def error_headline(error: Error) -> str:
    place = f" (at {error.place})" if error.place else ""
    return f"{error.type}: {shortened(error.message, 300)}{place}"


def is_stopped_by_error(state: RunState) -> bool:
    cause = state.sealed.cause if state.sealed else None
    return cause in (StopCause.failing, StopCause.shared_loop) and bool(errored_units(state))


def stopping_error(cases: Cases) -> Error | None:
    """The system's error that stopped the run, if one did and it has not been erased."""
    if not is_stopped_by_error(cases.state):
        return None
    executions = (cases.unit(u).execution for u in errored_units(cases.state)[:_ERRORS_READ])
    errors = [execution.error for execution in executions if execution and execution.error]
    errors = [error for error in errors if shares_loop(error.message, error.traceback)] or errors
    return errors[0] if errors else None


def show_stop(out: Terminal, cases: Cases) -> bool:
    """Whether an error of the system stopped the run. Errors are content, so CI gets none."""
    if error := stopping_error(cases):
        if not out.is_public:
            out.prose(f"Error: {error_headline(error)}")
            show_traceback(out, error)
        if shares_loop(error.message, error.traceback):
            out.prose(_LOOP_REMEDY)
    return is_stopped_by_error(cases.state)


def show_common_errors(out: Terminal, cases: Cases) -> None:
    """The commonest causes among the first errors, so that the summary says what went wrong.

    An error's type and message are content, so a CI log gets neither.
    """
    if out.is_public:
        return
    causes: Counter[str] = Counter()
    for case in map(cases.unit, errored_units(cases.state)[:_ERRORS_READ]):
        errors = {f"{name}: ": judgment.error for name, judgment in case.judgments.items()}
        for where, error in {"": case.execution and case.execution.error, **errors}.items():
            if error:
                causes[where + error_headline(error)] += 1
    for cause, _ in causes.most_common(_ERRORS_SHOWN):
        out.prose(f"Error: {cause}")


def _show_case(out: Terminal, sheet: CaseSheet, traced: set[str | None]) -> None:
    case = sheet.case
    error = case.execution.error if case.execution else None
    outcome = "did not run" if not case.execution else "failed" if case.failed else "ok"
    out.line(f"{sheet.title}: {outcome}")
    if out.is_public or not case.execution:
        return
    out.line(f"  input: {one_line(case.scenario.input)}")
    if error:
        out.line(f"  {error_headline(error)}")
        if error.traceback not in traced:
            traced.add(error.traceback)
            show_traceback(out, error)
        return
    out.line(f"  output: {one_line(sheet.output, 1000)}")
    if case.failed and "expected" in sheet.given:
        out.line(f"  expected: {one_line(sheet.given['expected'])}")
    for row in sheet.judgments:
        out.line(f"  {row.words}")


def _failed_calls(state: RunState) -> list[int]:
    return [unit for unit in failed_units(state) if state.calls[unit]]


def failed_ids(state: RunState) -> list[str]:
    """The cases that ran and failed, or whose call did."""
    width = state.started.replicates
    return [*dict.fromkeys(state.ids[unit // width] for unit in _failed_calls(state))]


def show_part(out: Terminal, view: RunView, cases: Cases) -> None:
    """Its cases, those that failed first, and no gate."""
    state = cases.state
    failed = _failed_calls(state)
    units = [*dict.fromkeys([*failed, *(unit for unit, ran in enumerate(state.calls) if ran)])]
    traced: set[str | None] = set()
    for unit in units[:_CASES_SHOWN]:
        _show_case(out, CaseSheet.of_unit(cases, unit), traced)
    if len(units) > _CASES_SHOWN:
        out.line(f"And {len(units) - _CASES_SHOWN:,} more; `oloproof inspect` shows them.")
    out.line()
    for metric in view.overall:
        out.prose(
            f"{metric.metric}: {numbers.estimate(metric)} · {numbers.counts(metric, brief=True)}"
        )
    if state.partial:
        for remark in view.remarks:
            out.prose(remark)
        if state.sealed and state.sealed.cause is StopCause.shared_loop:
            out.prose(_LOOP_REMEDY)
    show_costs(out, view.costs[0])
    if reused := state.cache.execution_hits:
        out.prose(f"{reused:,} result(s) are from the cache; --no-cache calls the system again.")
    out.prose(
        f"Run {state.run} is a part of the suite: {len(failed_ids(state)):,} of "
        f"its {len(state.ids):,} case(s) failed. A part decides nothing."
    )
