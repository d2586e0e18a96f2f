"""`oloproof plan`."""

from typing import Annotated

import typer

from oloproof.cli.shell import AsJson, Config, PolicyFile, out, root_of, store_of


def command(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN|COMPARISON]", help="Take its results as true. Without it, plan ahead."
        ),
    ] = None,
    run: Annotated[
        bool, typer.Option("--run", help="The name is a run's; by default, latest.")
    ] = False,
    rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="The pass rate to assume.")
    ] = None,
    difference: Annotated[
        float | None, typer.Option(min=-1, max=1, help="The true difference to assume.")
    ] = None,
    discordance: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of cases assumed to change.")
    ] = None,
    config: Config = None,
    policy: PolicyFile = None,
    as_json: AsJson = False,
) -> None:
    """Say how many cases give each rule an 80% chance of a decision."""
    from oloproof.api import sizing

    root = root_of(config)
    if target or run:
        with store_of(config) as store:
            sizes = sizing.from_results(store, target or "latest", root, policy, only_runs=run)
    else:
        sizes = sizing.ahead(root, policy, rate, difference, discordance)
    if as_json:
        return out().json({"power": 0.8, "rules": sizes})
    out().line("Cases for an 80% chance of a decision")
    for size in sizes:
        if size.total_cases:
            more = (
                f" ({size.more_cases:,} more than now)"
                if size.current_cases and size.more_cases
                else ""
            )
            enough = f" (the {size.current_cases:,} now are enough)" if not size.more_cases else ""
            groups = f" in {size.total_groups:,} groups" if size.total_groups else ""
            words = f"{size.total_cases:,} cases{groups}{more}{enough} to {size.outcome}"
        else:
            words = size.note or ""
        out().prose(
            f"{size.rule_id}: {words}" + (f", given {size.assumes}" if size.assumes else ""), 2
        )
    return out().prose(
        "Reach the size in one step: after two undecided sizes, a rule gets a wider interval."
    )
