"""`init` and `schema`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import Config, out


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Copy an example; `list` names them.")
    ] = None,
    system: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Evaluate this function of yours.")
    ] = None,
    config: Config = None,
) -> None:
    """Start a project that runs as it is. No file is ever overwritten."""
    from oloproof import examples

    if example == "list":
        return out().table(["Example", "What it shows"], list(examples.listed().items()))
    folder = config.parent if config and folder == Path() else folder
    written = examples.write(folder, examples.files(example, system, folder))
    for name in written:
        out().line(f"Created {folder / name}")
    where = "" if folder == Path() else f"cd {folder} && "
    first = "put your own cases in the dataset, then " if system else ""
    return out().prose(f"Next: {first}{where}oloproof run")


def schema(
    output: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("schemas", "v1"),
    config: Config = None,
) -> None:
    """Write the JSON Schemas of the two configuration files and of the results."""
    from oloproof.report.schemas import write_schemas

    for path in write_schemas(output):
        out().line(f"Wrote {path}")
