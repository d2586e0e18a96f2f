"""A run, for the terminal."""

from oloproof.report.cases.model_calls import calls_notes, calls_summary
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.costs import show_costs
from oloproof.report.terminal.gate import metric_cells, show_decisions, show_slices, show_staleness
from oloproof.report.views import RunView
from oloproof.report.wording.conclusion import gate_line
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.run.state import RunState


def headline(state: RunState) -> str:
    return f"Run {state.run} [{state.status}/{state.completeness}]"


def show_run(out: Terminal, view: RunView) -> None:
    view = view.without_content() if out.is_public else view
    state, called = view.state, view.state.started.system.was_called
    out.line(headline(state))
    if view.gate:
        out.line(gate_line(view.gate))
        show_decisions(out, view)
    else:
        show_staleness(out, view)
        if diagnosed := state.started.diagnoses:
            out.prose(
                f"It answered failed cases of {diagnosed.run} again, from the "
                f"{'right' if state.started.gold else 'same'} passages, and decides nothing."
            )
        elif state.started.part:
            out.prose("It ran a part of the suite, and a part decides nothing.")
        elif state.sealed and state.status is not RunStatus.RUN_ERROR:
            remedy = "Add one to release.yaml" if called else "Name one with --policy"
            out.prose(f"Nothing was decided: the policy has no rule for a run. {remedy}.")
    show_figures(out, view)


def show_figures(out: Terminal, view: RunView, *, remarks: bool = True) -> None:
    state, called = view.state, view.state.started.system.was_called
    for table in view.tables:
        header = ["Metric", "Estimate", f"{view.confidence} interval", "Cases"]
        out.table(header, list(map(metric_cells, table.overall)))
        show_slices(out, view, table)
    for remark in view.remarks if remarks else ():
        out.prose(remark)
    show_costs(out, view.costs[0])
    if called:
        _show_cache(out, view)
    if summary := calls_summary(state):
        out.line(summary)
        for note in calls_notes(state, with_content=view.with_content):
            out.prose(note, 2)
    out.line(f"Head: {state.head.hex()}")


def _show_cache(out: Terminal, view: RunView) -> None:
    state, cache = view.state, view.state.cache
    out.line(
        f"Cache: execution {cache.execution_hits} hit/{cache.execution_misses} miss; "
        f"judgment {cache.judgment_hits} hit/{cache.judgment_misses} miss"
    )
    if state.started.system.is_staged:
        out.line(
            f"  retrieve {cache.retrieve_hits} hit/{cache.retrieve_misses} miss; "
            f"generate {cache.generate_hits} hit/{cache.generate_misses} miss"
        )
    if cache.judgment_misses and not state.spending.judges:
        whose = "the judgments that missed" if cache.judgment_hits else "these judgments"
        out.prose(f"No model made {whose}. Built-in checks are free, and always redone.", 2)
    for miss in view.misses:
        out.prose(f"{miss.count} miss: {miss.reason or '(the reason is withheld)'}", 2)
    if cache.succeeded_on_retry:
        out.prose(f"{cache.succeeded_on_retry} case(s) succeeded only on a later try.", 2)
    if state.started.resumes:
        out.prose(f"It resumes {state.started.resumes.run}.", 2)
    elif cache.execution_hits and state.started.system.kind in ("http", "prompt"):
        out.prose(
            f"Reuse rests on the declared version, {state.started.system.version}: the server was "
            "not asked. Change it when the server changes, or use --no-cache.",
            2,
        )
