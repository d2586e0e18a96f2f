"""`oloproof erase`."""

from typing import Annotated

import typer

from oloproof.cli.shell import Config, out, store_of
from oloproof.errors import ConfigError
from oloproof_events.vocabulary import Category


def command(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="By default, every run.")
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this case. Repeatable.")
    ] = None,
    category: Annotated[
        list[Category] | None,
        typer.Option(case_sensitive=False, help="Only this content. Repeatable."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: Config = None,
) -> None:
    """Remove content for good. The events, and so each head and decision, stay."""
    from oloproof.store.erasing import Eraser

    if not (runs or case or category):
        raise ConfigError("Say what to erase: a run, --case ID or --category NAME.")
    with store_of(config, any_latest=True) as store:
        erasing = Eraser(store, runs or (), case or (), category or ())
        if not (erasing.counts or erasing.traces):
            erasing.carry_out()
            return out().line("None of that is here, and none of it will be taken in later.")
        out().line("This removes for good, with its copies in runs that reused it:")
        for stream, counts in erasing.counts.items():
            out().prose(
                f"{stream}: {', '.join(f'{n} {name}' for name, n in sorted(counts.items()))}", 2
            )
        if erasing.traces:
            out().prose(f"{len(erasing.traces):,} trace(s)", 2)
        if runs and len(store.journal.runs) > len(runs):
            out().prose(
                "Each other run keeps its own copy of the dataset. To reach all, name no run."
            )
        try:
            agreed = yes or typer.confirm("Erase it?", err=True)
        except typer.Abort:
            agreed = False
        if not agreed:
            raise ConfigError("Nothing was erased. Answer y, or pass --yes.")
        erasing.carry_out()
    return out().prose("Erased. Case ids stay, as do exports, pushes and backups made before now.")
