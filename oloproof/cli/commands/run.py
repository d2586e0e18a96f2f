"""`oloproof run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import AsJson, Config, PolicyFile
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    pass
from oloproof.cli.running import Cluster, Processes, Push, carry_out


def command(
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
    from oloproof.engine.request import RunRequest
    from oloproof.store.project import ProjectStore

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
    request = RunRequest.of(
        project,
        chosen,
        uses_cache=not no_cache,
        processes=processes,
        cluster=cluster,
    )
    with ProjectStore.of(root, create=True) as store:
        if estimate:
            from oloproof.cli.estimate import show_estimate

            return show_estimate(request, store, as_json)
        return carry_out(request, store, project.value, output, push)
