"""`oloproof init`."""

import os
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import AsJson, Config, column_option, out, root_of
from oloproof.errors import ConfigError


class Service(StrEnum):
    github = "github"


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Copy an example; `list` names them.")
    ] = None,
    system: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Evaluate this function of yours.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the cases from this file of yours.")
    ] = None,
    input: Annotated[str | None, column_option("inputs")] = None,
    expected: Annotated[str | None, column_option("references")] = None,
    id: Annotated[str | None, column_option("case ids")] = None,
    ci: Annotated[
        Service | None,
        typer.Option(case_sensitive=False, help="Add a workflow, also to a project that exists."),
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Start a project that runs as it is. No file is ever overwritten."""
    from oloproof import examples

    if example == "list" and as_json:
        return out().json(examples.listed())
    if example == "list":
        return out().table(["Example", "What it shows"], list(examples.listed().items()))
    if folder.is_file() and not data:
        folder, data = Path(), folder
    if example and (system or data):
        raise ConfigError(
            "An example has its own system and data, so it takes no --system or --data."
        )
    given = {"id": id, "input": input, "expected": expected}
    named = {part: name for part, name in given.items() if name}
    if named and not data:
        raise ConfigError(f"--{next(iter(named))} names a column of a file. Add --data FILE.")
    folder = config.parent if config and folder == Path() else folder
    existing = _project_at(folder) if ci and not (example or system or data) else None
    texts: Mapping[str, str | bytes]
    if system or data:
        texts, to_do, columns, _ = examples.fitted_files(folder, system, data, named)
    else:
        texts, to_do, columns = {} if existing else examples.files(example), "", {}
    folder = existing or folder
    if ci:
        from oloproof.examples.workflow import github_workflow

        path, text = github_workflow(folder)
        if path.exists():
            raise ConfigError(f"{path} exists already. Remove it to have it written again.")
        texts = {**texts, os.path.relpath(path, folder.resolve()): text}
    created = [os.path.normpath(folder / name) for name in examples.write(folder, texts)]
    if as_json:
        return out().json({"created": created, "to_do": to_do or None})
    for name in created:
        out().line(f"Created {name}")
    if columns:
        mapped = "; ".join(f"{part}: {_column_words(names)}" for part, names in columns.items())
        out().prose(f"Columns ({mapped}). If that is wrong, edit `dataset` in oloproof.yaml.")
    if not existing:
        where = "" if folder == Path() else f"cd {folder} && "
        first = f"{to_do}, then " if to_do else ""
        out().prose(f"Next: {first}{where}oloproof run")
    return _say_what_ci_needs() if ci else None


def _column_words(names: str | list[str] | dict[str, str]) -> str:
    if isinstance(names, str):
        return names
    return ", ".join(names.values() if isinstance(names, dict) else names)


def _project_at(folder: Path) -> Path | None:
    """The project in a folder that was named; else the one that we are in."""
    from oloproof.config.location import PROJECT_FILE
    from oloproof.settings.loading import find_settings

    root = root_of(None) if folder == Path() else folder
    return root if find_settings(root / PROJECT_FILE) else None


def _say_what_ci_needs() -> None:
    from oloproof.examples.workflow import installed_from

    out().line("Before the workflow can run, in the project's folder:")
    out().line("  oloproof key | gh secret set OLOPROOF_PROJECT_KEY")
    out().line("  oloproof key | gh secret set OLOPROOF_PROJECT_KEY --app dependabot")
    if not installed_from():
        out().line("  gh variable set OLOPROOF_SOURCE --body git+https://HOST/PATH@COMMIT")
        out().prose("The variable says where to install Oloproof from: a git URL, or ./PATH.")
