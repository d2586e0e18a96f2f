"""`oloproof compare`."""

from typing import Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import (
    AsJson,
    Config,
    PolicyFile,
    exit_code,
    out,
    root_of,
    store_of,
)


def command(
    candidate: Annotated[str, typer.Argument(help="The new run.")],
    baseline: Annotated[str, typer.Argument(help="The run to hold it against.")],
    config: Config = None,
    policy: PolicyFile = None,
    criterion: Annotated[
        list[str] | None, typer.Option(help="Compare only this. Repeatable.")
    ] = None,
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="If the suites differ, pair the unchanged cases.")
    ] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Compare two runs case by case, and decide every rule of the policy."""
    from oloproof.api import deciding
    from oloproof.config.policy import Policy
    from oloproof.report.terminal.comparison import show_comparison
    from oloproof.report.views import ComparisonView
    from oloproof_projections.gate.release import Baseline

    output = Output(as_json, summary, junit)
    chosen = Policy.chosen(policy, root_of(config), compares=True)
    with store_of(config) as store:
        ours, theirs = (deciding.checked(store, name) for name in (candidate, baseline))
        against = Baseline(theirs, criterion or (), shared_cases)
        view = ComparisonView(deciding.compare(store, ours, against, chosen))
    output.present(view, view.document, lambda: show_comparison(out(), view, chosen.name))
    return exit_code(view.gate)
