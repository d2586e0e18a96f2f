"""What `run`, `sweep` and `resume` share."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import structs

from oloproof.cli.output import Output
from oloproof.cli.shell import UNFINISHED, exit_code, out

if TYPE_CHECKING:
    from oloproof.cli.comparing import Against
    from oloproof.config.project import ProjectConfig
    from oloproof.engine.setup.request import RunRequest
    from oloproof.report.leaderboard import Leaderboard
    from oloproof.settings.loading import Settings
    from oloproof.store.project import ProjectStore
    from oloproof_projections.run.state import RunState


Processes = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=1024, help="Call the system in N processes of its own."),
]


Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Call the system on this Dask cluster.")
]


Push = Annotated[bool, typer.Option("--push", help="Push the run; exit by the workspace's gate.")]


NoCache = Annotated[bool, typer.Option("--no-cache", help="Call everything again.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Give a parameter this value. Repeatable."),
]
OtherDataset = Annotated[
    Path | None, typer.Option("--dataset", metavar="FILE", help="Use these cases instead.")
]
Label = Annotated[str | None, typer.Option("--name", help="A name to list it by.")]
SharedCases = Annotated[
    bool, typer.Option("--shared-cases", help="If the suites differ, pair the unchanged cases.")
]
NoBaseline = Annotated[
    bool, typer.Option("--no-baseline", help="Decide only the run rules, without the baseline.")
]


def _resuming(request: "RunRequest", store: "ProjectStore", run: str) -> "RunRequest":
    """The same request, taking over the results of `run`, or of the sweep that it is in."""
    if not request.sweep:
        return structs.replace(request, resumes=store.fold(run))
    from oloproof.api import sweeping

    stopped = dict(enumerate(sweeping.stored_variants(store, run)))
    return structs.replace(request, sweep=structs.replace(request.sweep, resumes=stopped))


def _execute(request: "RunRequest", store: "ProjectStore", as_json: bool) -> list["RunState"]:
    from oloproof.cli.progress import ProgressDisplay
    from oloproof.engine import running

    with closing(ProgressDisplay(stream_events=as_json)) as progress:
        if progress.board and progress.board.run:  # this process replaces one that froze
            request = _resuming(request, store, progress.board.run)
        return running.run(request, store, progress)


def carry_out(
    request: "RunRequest",
    store: "ProjectStore",
    project: "Settings[ProjectConfig]",
    output: Output,
    *,
    push: bool = False,
    against: "Against | None" = None,
) -> int:
    from oloproof.report.terminal.debugging import (
        failed_ids,
        show_common_errors,
        show_part,
        show_stop,
        stopping_error,
    )
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import RunView
    from oloproof_projections.run.cases import Cases

    if push:
        from oloproof.cli.workspace import pushing

        pushing.check_signed_in()
    [state] = _execute(structs.replace(request, has_baseline=bool(against)), store, output.as_json)
    view, cases = RunView(state), Cases(store, state)

    def show_errors() -> None:
        if not show_stop(out(), cases):
            show_common_errors(out(), cases)

    def show() -> None:
        show_run(out(), view)
        show_errors()

    def document(**more: Any) -> dict[str, Any]:
        view.with_content = not out().is_public
        error = stopping_error(cases) if view.with_content else None
        return {"type": "result", **view.document(stop_error=error, **more)}

    if request.part:
        output.present(
            view,
            lambda: document(failed_cases=failed_ids(state)),
            lambda: show_part(out(), view, cases),
            indent=0,
        )
        return UNFINISHED
    if push:
        if output.is_text:
            show()
        return pushing.push_and_decide(store, state, project.value, output)
    if not against or state.partial:
        left = len(request.policy.value.comparison_rules) if not state.partial else 0
        if left and not store.journal.baseline(request.project):
            view.notes.append(
                f"{left} comparison rule(s) were not decided. With `oloproof baseline set`, "
                "`run` decides them too."
            )
        output.present(view, document, show, indent=0)
        # Without its comparison rules, an unfinished run must not pass for a release.
        return exit_code(view.gate, partial=state.partial) or UNFINISHED * bool(against)

    from oloproof.report.terminal.comparison import show_release

    release = against.decide(store, state, project.path, may_pay=True)

    def show_both() -> None:
        show_errors()
        show_release(out(), view, release)

    output.present(
        release,
        lambda: document(
            verdict=release.gate, comparison=release.document(), **release.explained()
        ),
        show_both,
        indent=0,
    )
    return exit_code(release.gate)


def carry_out_sweep(request: "RunRequest", store: "ProjectStore", as_json: bool) -> int:
    from oloproof.report.leaderboard import leaderboard
    from oloproof.report.terminal.debugging import is_stopped_by_error, show_stop
    from oloproof.report.terminal.leaderboard import variant_label
    from oloproof_projections.run.cases import Cases

    states = _execute(request, store, as_json)
    board = leaderboard(states)
    shown = board.without_content() if out().is_public else board
    for variant in () if as_json else shown.variants:
        state = states[variant.number - 1]
        if is_stopped_by_error(state):
            out().prose(f"{variant_label(shown, variant)} stopped after {state.executed} call(s).")
            show_stop(out(), Cases(store, state))
    present_leaderboard(board, states, as_json)
    return 0 if board.is_finished else UNFINISHED


def present_leaderboard(board: "Leaderboard", states: list["RunState"], as_json: bool) -> None:
    from oloproof.config.overrides import Overrides
    from oloproof.report.terminal.leaderboard import show_leaderboard

    if as_json:
        board = board.without_content() if out().is_public else board
        out().json({"type": "result", **structs.asdict(board)}, indent=0)
    else:
        show_leaderboard(out(), board, Overrides.of_run(states[board.variants[0].number - 1]))
