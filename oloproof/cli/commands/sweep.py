"""`oloproof sweep`."""

from typing import Annotated

import typer

from oloproof.cli.running import (
    Assignments,
    Cluster,
    Label,
    NoCache,
    OtherDataset,
    Processes,
    carry_out_sweep,
    present_leaderboard,
)
from oloproof.cli.shell import AsJson, Config, PolicyFile, store_of
from oloproof.config.location import project_file


def command(
    config: Config = None,
    policy: PolicyFile = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help="Rank by this. By default, the first rule's."),
    ] = None,
    race: Annotated[
        bool, typer.Option("--race", help="Stop paying for a variant once it is clearly beaten.")
    ] = False,
    assignments: Assignments = None,
    name: Label = None,
    dataset: OtherDataset = None,
    no_cache: NoCache = False,
    processes: Processes = None,
    cluster: Cluster = None,
    show: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Call nothing; show the sweep of this run, or `latest`."),
    ] = None,
    as_json: AsJson = False,
) -> int:
    """Run every variant and rank them. It releases nothing."""
    from oloproof.api import sweeping
    from oloproof.config.overrides import Overrides
    from oloproof.config.policy import Policy
    from oloproof.config.project import read_project
    from oloproof.report.leaderboard import leaderboard
    from oloproof.store.project import ProjectStore

    if show:
        with store_of(config) as store:
            states = sweeping.stored_variants(store, show)
        present_leaderboard(leaderboard(states), states, as_json)
        return 0
    project = read_project(project_file(config))
    root = project.path.parent
    request = sweeping.sweep_request(
        project,
        Policy.chosen(policy, root, compares=True),
        by=by,
        races=race,
        overrides=Overrides.given(assignments or (), dataset, root),
        name=name,
        uses_cache=not no_cache,
        processes=processes,
        cluster=cluster,
    )
    with ProjectStore.of(root, create=True) as store:
        return carry_out_sweep(request, store, as_json)
