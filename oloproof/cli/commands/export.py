"""`oloproof export`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import Config, RunName, out, store_of
from oloproof_events.vocabulary import Category


def command(
    output: Annotated[Path, typer.Option(help="The file to write; gzipped if it ends in .gz.")],
    run: RunName = "latest",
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

    with store_of(config, any_latest=True) as store:
        header = transfer.export(store.evidence(run), output, include or ())
    out().prose(f"Exported {header.run} to {output}: {header.length} events")
    out().line(f"Head: {header.head.hex()}")
    included = [category for category in Category if category not in header.withheld]
    out().prose(
        f"Included: {', '.join(included) or 'no content'}. Case ids and metric names always go."
    )
    out().prose(f"Withheld: {', '.join(header.withheld) or 'nothing'}")
