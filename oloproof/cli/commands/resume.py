"""`oloproof resume`."""

from typing import TYPE_CHECKING

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import AsJson, Config, RunName, err
from oloproof.config.location import project_file

if TYPE_CHECKING:
    pass
from oloproof.cli.running import Cluster, Processes, Push, carry_out


def command(
    run: RunName = "latest",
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
    from oloproof.engine.request import RunRequest
    from oloproof.engine.resume import resumable
    from oloproof.store.project import ProjectStore

    output, project = Output(as_json, summary, junit), read_project(project_file(config))
    with ProjectStore.of(project.path.parent) as store:
        parent = resumable(store, run)
        policy, uses_cache = Policy(parent.started.policy), parent.started.uses_cache
        if (
            Policy.chosen(None, project.path.parent, compares=False).value.run_rules
            != policy.value.rules
        ):
            err().prose(
                "oloproof: The run keeps its own rules, which are not those now in release.yaml. "
                "`oloproof gate` decides by the file."
            )
        request = RunRequest.of(
            project,
            policy,
            uses_cache=uses_cache,
            resumes=parent,
            processes=processes,
            cluster=cluster,
        )
        return carry_out(request, store, project.value, output, push)
