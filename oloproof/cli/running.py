"""What `run` and `resume` share."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import structs

from oloproof.cli.output import Output
from oloproof.cli.shell import exit_code, out

if TYPE_CHECKING:
    from oloproof.config.project import ProjectConfig
    from oloproof.engine.request import RunRequest
    from oloproof.store.project import ProjectStore


Processes = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=1024, help="Call the system in N processes of its own."),
]


Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Call the system on this Dask cluster.")
]


Push = Annotated[bool, typer.Option("--push", help="Push the run; exit by the workspace's gate.")]


def carry_out(
    request: "RunRequest",
    store: "ProjectStore",
    project: "ProjectConfig",
    output: Output,
    push: bool,
) -> int:
    from oloproof.cli.progress import ProgressDisplay
    from oloproof.engine import running
    from oloproof.report.terminal.cases import show_common_errors
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import RunView
    from oloproof_projections.run.cases import Cases, errored_units

    if push:
        from oloproof.cli.workspace import pushing

        pushing.check_signed_in()
    with closing(ProgressDisplay(stream_events=output.as_json)) as progress:
        if progress.board and progress.board.run:  # this process replaces one that froze
            request = structs.replace(request, resumes=store.fold(progress.board.run))
        [state] = running.run(request, store, progress)
    view = RunView(state)

    def show() -> None:
        show_run(out(), view)
        show_common_errors(out(), Cases(store, state), errored_units(state))

    if push:
        if output.is_text:
            show()
        return pushing.push_and_decide(store, state, project, output)
    output.present(view, lambda: {"type": "result", **view.document()}, show, indent=0)
    return exit_code(view.gate, partial=state.partial)
