"""A run, for the terminal."""

from oloproof.report.cost import costs
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.costs import show_costs
from oloproof.report.terminal.gate import gate_line, metric_rows, show_decisions, show_slices
from oloproof.report.views import RunView
from oloproof_events.vocabulary import RunStatus, StopCause
from oloproof_projections.run.state import ERRORED, TIMED_OUT, UNREADABLE, RunState

_CAUSES = {
    StopCause.interrupted: "It was interrupted",
    StopCause.budget: "It reached its budget",
    StopCause.killed: "Its process was killed",
    StopCause.misconfigured: "A mistake in its set-up stopped it",
    StopCause.fault: "An internal fault stopped it",
}


def headline(state: RunState) -> str:
    return f"Run {state.run} [{state.status}/{state.completeness}]"


def show_run(out: Terminal, view: RunView) -> None:
    state = view.state
    imported = state.started.system.kind == "imported"
    out.line(headline(state))
    if view.gate:
        out.line(gate_line(view.gate))
        show_decisions(out, view)
    elif state.sealed and state.status is not RunStatus.RUN_ERROR:
        remedy = "Name one with --policy" if imported else "Add one to release.yaml"
        out.prose(f"Nothing was decided: the policy has no rule for a run. {remedy}.")
    confidence = f"{view.policy.confidence_level * 100:g}% interval"
    out.table(["Metric", "Estimate", confidence, "Cases"], metric_rows(view.overall))
    show_slices(out, view)
    for note in notes(state):
        out.prose(note)
    show_costs(out, costs(state))
    if not imported:
        show_cache(out, state)
    out.line(f"Head: {state.head.hex()}")


def notes(state: RunState) -> list[str]:
    """What happened to the run, as opposed to what it found."""
    found, short = [], state.run[-8:]
    if state.sealed and state.sealed.cause:
        owed = f", with {state.judgments_owed} judgment(s) owed" * (state.judgments_owed > 0)
        found.append(
            f"{_CAUSES[state.sealed.cause]} after {state.executed} of {state.units} calls{owed}. "
            f"`oloproof resume {short}` runs the rest."
        )
    if state.stopped_early:
        found.append(f"Every rule was settled after {state.executed} of {state.units} cases.")
    trouble = {
        "call(s) failed": state.calls.count(ERRORED),
        "call(s) timed out": state.calls.count(TIMED_OUT),
        "judgment(s) could not be made": sum(c.codes.count(UNREADABLE) for c in state.verdicts),
    }
    if any(trouble.values()):
        listed = ", ".join(f"{count} {what}" for what, count in trouble.items() if count)
        found.append(f"{listed}; `oloproof inspect {short} --failures` shows each.")
    for evaluator, column in zip(state.started.evaluators, state.verdicts, strict=True):
        if column.capped:
            found.append(
                f"{evaluator.criterion}: {column.capped} error(s) were capped at the width of "
                "target_range, so the true mean error is larger."
            )
    return found


def show_cache(out: Terminal, state: RunState) -> None:
    cache = state.cache
    out.line(
        f"Cache: execution {cache.execution_hits} hit/{cache.execution_misses} miss; "
        f"judgment {cache.judgment_hits} hit/{cache.judgment_misses} miss"
    )
    if state.started.system.kind == "rag":
        out.line(
            f"  retrieve {cache.retrieve_hits} hit/{cache.retrieve_misses} miss; "
            f"generate {cache.generate_hits} hit/{cache.generate_misses} miss"
        )
    for count, reason in state.misses:
        out.prose(f"{count} miss: {reason or '(the reason is withheld)'}", 2)
    if cache.succeeded_on_retry:
        out.prose(f"{cache.succeeded_on_retry} case(s) succeeded only on a later try.", 2)
    if state.started.resumes:
        out.prose(f"It resumes {state.started.resumes.run}.", 2)
    elif cache.execution_hits and state.started.system.kind == "http":
        out.prose(
            f"Reuse rests on the declared version, {state.started.system.version}: the server was "
            "not asked. Change it when the server changes, or use --no-cache.",
            2,
        )
