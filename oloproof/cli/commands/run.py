"""`oloproof run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.running import (
    Assignments,
    Cluster,
    Label,
    NoBaseline,
    NoCache,
    OtherDataset,
    Processes,
    Push,
    SharedCases,
    carry_out,
)
from oloproof.cli.shell import AsJson, Config, PolicyFile
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.engine.setup.parts import Part

_PART = "A part of the suite, which decides nothing"


def command(
    more_cases: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    config: Config = None,
    policy: PolicyFile = None,
    assignments: Assignments = None,
    name: Label = None,
    dataset: OtherDataset = None,
    no_cache: NoCache = False,
    shared_cases: SharedCases = False,
    no_baseline: NoBaseline = False,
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
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="These cases.", rich_help_panel=_PART)
    ] = None,
    failed: Annotated[
        bool,
        typer.Option(
            "--failed", help="Those that failed in the last whole run.", rich_help_panel=_PART
        ),
    ] = False,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="metadata.KEY=VALUE",
            help="Those with this value. Repeatable.",
            rich_help_panel=_PART,
        ),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="The same N random cases each time.", rich_help_panel=_PART
        ),
    ] = None,
    watch: Annotated[
        bool,
        typer.Option("--watch", help="Run again whenever a file changes.", rich_help_panel=_PART),
    ] = False,
) -> int:
    """Run the suite and decide the release."""
    from oloproof.cli.comparing import Against
    from oloproof.config.overrides import Overrides
    from oloproof.config.policy import Policy
    from oloproof.config.project import read_project
    from oloproof.engine.setup.request import RunRequest
    from oloproof.store.project import ProjectStore

    output = Output(as_json, summary, junit)
    if more_cases and not case:
        raise ConfigError(f"`run` takes no argument. For one case, write --case {more_cases[0]}.")
    part = _part([*(case or ()), *(more_cases or ())], failed, where or [], sample, watch)
    if part and (push or cloud or summary or junit):
        raise ConfigError(
            "A part of the suite decides nothing, so it takes no --push, --cloud, "
            "--summary or --junit."
        )
    if watch:
        from oloproof.cli import watching

        if not watching.is_one_round():
            return watching.watch(project_file(config))
    project = read_project(project_file(config))
    root = project.path.parent
    overrides = Overrides.given(assignments or (), dataset, root)
    chosen = Policy.chosen(policy, root, compares=True)
    if cloud:
        from oloproof.cli.workspace.jobs import submit

        if estimate or processes or cluster or push or summary or junit or overrides or name:
            raise ConfigError(
                "--cloud only submits, so it takes no --estimate, --processes, --cluster, --push, "
                "--set, --dataset, --name, --summary or --junit. `oloproof job ID --follow` gives "
                "the gate."
            )
        if policy:
            chosen.require(compares=False)
        submit(project, chosen, as_json)
        return 0
    request = RunRequest.of(
        project,
        chosen,
        overrides=overrides,
        name=name,
        part=part,
        uses_cache=not no_cache,
        processes=processes,
        cluster=cluster,
    )
    with ProjectStore.of(root, create=True) as store:
        alone = no_baseline or push or part
        against = None if alone else Against.of(store, request.project, chosen, shared_cases)
        if policy and not (against or part):
            chosen.require(compares=False)
        if estimate:
            from oloproof.cli.estimate import show_estimate

            return show_estimate(request, store, as_json)
        return carry_out(request, store, project, output, push=push, against=against)


def _part(
    cases: list[str], failed: bool, where: list[str], sample: int | None, watch: bool
) -> "Part | None":
    from oloproof.engine.setup.parts import Part

    values: dict[str, list[str]] = {}
    for condition in where:
        field, equals, value = condition.partition("=")
        if not equals:
            raise ConfigError(f"--where {condition}: write metadata.KEY=VALUE.")
        values.setdefault(field.strip(), []).append(value)
    if cases or failed or values or sample or watch:
        return Part(cases=cases, failed=failed, where=values, sample=sample)
    return None
