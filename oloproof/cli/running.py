"""`run` and `resume`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import AsJson, Config, PolicyFile, Run, err, exit_code, out
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.config.project import ProjectConfig
    from oloproof.engine.running import Request
    from oloproof.store.project import Home

Processes = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=1024, help="Call the system in N processes of its own."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Call the system on this Dask cluster.")
]
Push = Annotated[bool, typer.Option("--push", help="Push the run; exit by the workspace's gate.")]


def run(
    config: Config = None,
    policy: PolicyFile = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Call everything again.")] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Say what it would cost, and call nothing.")
    ] = False,
    processes: Processes = None,
    cluster: Cluster = None,
    push: Push = False,
    cloud: Annotated[
        bool, typer.Option("--cloud", help="Submit it to the workspace's workers, as a job.")
    ] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Run the suite and decide the release."""
    from oloproof.config.policy import Policy
    from oloproof.config.project import read_project
    from oloproof.engine.running import Request
    from oloproof.store.project import Home

    output, project = Output(as_json, summary, junit), read_project(project_file(config))
    root = project.path.parent
    chosen = Policy.chosen(policy, root, compares=False)
    if cloud:
        from oloproof.cli.workspace.jobs import submit

        if estimate or processes or cluster or push or summary or junit:
            raise ConfigError(
                "--cloud only submits, so it takes no --estimate, --processes, --cluster, --push, "
                "--summary or --junit. `oloproof job ID --follow` gives the gate."
            )
        submit(project, chosen, as_json)
        return 0
    request = Request.of(
        project,
        chosen,
        uses_cache=not no_cache,
        processes=processes,
        cluster=cluster,
    )
    with Home.of(root, create=True) as home:
        if estimate:
            from oloproof.cli.judging.estimating import show_estimate

            return show_estimate(request, home, as_json)
        return _carry_out(request, home, project.value, output, push)


def resume(
    run: Run = "latest",
    config: Config = None,
    processes: Processes = None,
    cluster: Cluster = None,
    push: Push = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Finish a stopped run, under its own policy, calling only what is still owed."""
    from oloproof.config.policy import Policy
    from oloproof.config.project import read_project
    from oloproof.engine.resume import resumable
    from oloproof.engine.running import Request
    from oloproof.store.project import Home

    output, project = Output(as_json, summary, junit), read_project(project_file(config))
    with Home.of(project.path.parent) as home:
        parent = resumable(home, run)
        policy, uses_cache = Policy(parent.started.policy), parent.started.uses_cache
        if (
            Policy.chosen(None, project.path.parent, compares=False).value.run_rules
            != policy.value.rules
        ):
            err().prose(
                "oloproof: The run keeps its own rules, which are not those now in release.yaml. "
                "`oloproof gate` decides by the file."
            )
        request = Request.of(
            project,
            policy,
            uses_cache=uses_cache,
            resumes=parent,
            processes=processes,
            cluster=cluster,
        )
        return _carry_out(request, home, project.value, output, push)


def _carry_out(
    request: "Request", home: "Home", project: "ProjectConfig", output: Output, push: bool
) -> int:
    from oloproof.cli.progress import Progress
    from oloproof.engine import running
    from oloproof.report.case_text import show_common_errors
    from oloproof.report.run_text import show_run
    from oloproof.report.views import RunView
    from oloproof_projections.run.cases import Cases, errored_units

    if push:
        from oloproof.cli.workspace import pushing

        pushing.check_signed_in()
    with closing(Progress(stream_events=output.as_json)) as progress:
        [state] = running.run(request, home, progress)
    view = RunView(state)

    def show() -> None:
        show_run(out(), view)
        show_common_errors(out(), Cases(home.store, state), errored_units(state))

    if push:
        if output.is_text:
            show()
        return pushing.push_and_decide(home, state, project, output)
    output.present(view, lambda: {"type": "result", **view.document()}, show, indent=0)
    return exit_code(view.gate, partial=state.partial)
