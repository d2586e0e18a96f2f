"""`oloproof compare`."""

from functools import partial
from typing import Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.running import Assignments, OtherDataset, SharedCases
from oloproof.cli.shell import (
    AsJson,
    Config,
    PolicyFile,
    exit_code,
    out,
    root_of,
    store_of,
)
from oloproof.config.location import project_file


def command(
    candidate: Annotated[str, typer.Argument(help="The new run.")] = "latest",
    baseline: Annotated[str, typer.Argument(help="The run to hold it against.")] = "baseline",
    config: Config = None,
    policy: PolicyFile = None,
    criterion: Annotated[
        list[str] | None, typer.Option(help="Compare only this. Repeatable.")
    ] = None,
    assignments: Assignments = None,
    dataset: OtherDataset = None,
    shared_cases: SharedCases = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Let a changed judge, or a pairwise one, make its calls.")
    ] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Compare two runs case by case, and decide every rule of the policy."""
    from oloproof.api import viewing
    from oloproof.cli.comparing import judge_again
    from oloproof.config.overrides import Overrides
    from oloproof.config.policy import Policy
    from oloproof.report.terminal.comparison import show_comparison

    output, file = Output(as_json, summary, junit), project_file(config)
    chosen = Policy.chosen(policy, root_of(config), compares=True)
    with store_of(config) as store:
        view = viewing.comparison_view(
            store,
            candidate,
            baseline,
            file,
            chosen,
            criteria=criterion or (),
            shared_cases=shared_cases,
            judge_again=partial(judge_again, store, yes),
            overrides=Overrides.given(assignments or (), dataset, root_of(config)),
        )
    output.present(view, view.document, lambda: show_comparison(out(), view, chosen.name))
    return exit_code(view.gate)
