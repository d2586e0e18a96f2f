"""`export`, `import`, `erase` and `key`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import Config, Run, err, home_of, out
from oloproof.errors import ConfigError
from oloproof_events.vocabulary import Category


def export(
    output: Annotated[Path, typer.Option(help="The file to write; gzipped if it ends in .gz.")],
    run: Run = "latest",
    include: Annotated[
        list[Category] | None,
        typer.Option(
            case_sensitive=False, help="Content to include. By default, none. Repeatable."
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Write a run to a file that verifies and replays anywhere."""
    from oloproof.store import transfer

    with home_of(config) as home:
        header = transfer.export(home.evidence(run), output, include or ())
    out().prose(f"Exported {header.run} to {output}: {header.length} events")
    out().line(f"Head: {header.head.hex()}")
    included = [category for category in Category if category not in header.withheld]
    out().prose(
        f"Included: {', '.join(included) or 'no content'}. Case ids and metric names always go."
    )
    out().prose(f"Withheld: {', '.join(header.withheld) or 'nothing'}")


def import_(
    bundle: Annotated[Path, typer.Argument(help="An exported run.")], config: Config = None
) -> None:
    """Check an exported run and add it to the store. The cache never reuses it."""
    from oloproof.store.transfer import import_run
    from oloproof_projections.run.reader import Evidence

    evidence = Evidence.bundled(bundle)
    with home_of(config, create=True) as home:
        state, is_new = import_run(home, evidence)
        out().line(f"{'Imported' if is_new else 'Already here:'} {state.run}")
        if state.started.key_id != home.key.id:
            err().prose(
                "oloproof: It was made with another project key, so it cannot be compared with "
                "runs made here. Set OLOPROOF_PROJECT_KEY to what `oloproof key` prints there."
            )


def erase(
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
    from oloproof.store.erasing import Erasing

    if not (runs or case or category):
        raise ConfigError("Say what to erase: a run, --case ID or --category NAME.")
    with home_of(config) as home:
        erasing = Erasing(home, runs or (), case or (), category or ())
        if not erasing.counts:
            erasing.carry_out()
            return out().line("None of that is here, and none of it will be taken in later.")
        out().line("This removes for good, with its copies in runs that reused it:")
        for stream, counts in erasing.counts.items():
            out().prose(
                f"{stream}: {', '.join(f'{n} {name}' for name, n in sorted(counts.items()))}", 2
            )
        if runs and len(home.journal.runs) > len(runs):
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


def key(config: Config = None) -> None:
    """Print the project key. Set as OLOPROOF_PROJECT_KEY elsewhere, it lets runs be paired."""
    with home_of(config, create=True) as home:
        out().line(home.key.secret)
