"""`oloproof schema`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import Config, out


def command(
    output: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("schemas", "v1"),
    config: Config = None,
) -> None:
    """Write the JSON Schemas of the two configuration files and of the results."""
    from oloproof.report.schemas import write_schemas

    for path in write_schemas(output):
        out().line(f"Wrote {path}")
