"""`oloproof eval`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.running import carry_out
from oloproof.cli.shell import AsJson, column_option, err
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

PROJECT = "eval"
"""A project of its own, so that a gate in the same folder never takes one of these runs."""


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Cases, each with its output.")],
    evaluator: Annotated[
        list[str] | None,
        typer.Option(
            "--evaluator",
            "-e",
            metavar="TYPE",
            help="A type, or a whole entry in YAML. Repeat it for more. By default, exact_match.",
        ),
    ] = None,
    input: Annotated[str | None, column_option("inputs")] = None,
    expected: Annotated[str | None, column_option("references")] = None,
    output: Annotated[str | None, column_option("outputs")] = None,
    id: Annotated[str | None, column_option("case ids")] = None,
    floor: Annotated[
        float | None,
        typer.Option("--min", min=0, max=1, help="Gate: every metric must reach this."),
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Gate by this policy.")
    ] = None,
    repeats: Annotated[
        Literal["sampled"] | None,
        typer.Option(help="Equal inputs are separate draws from real traffic, and not copies."),
    ] = None,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Judge the outputs that a file holds already. It needs no project."""
    from functools import partial

    from oloproof.config.policy import Policy
    from oloproof.config.project import LocalProject
    from oloproof.datasets.guessing import column_names
    from oloproof.engine.setup.request import RunRequest
    from oloproof.settings.loading import Settings, convert_settings
    from oloproof.store.project import ProjectStore
    from oloproof.systems.building import from_settings

    shown, place = Output(as_json, summary, junit), project_file()
    if policy and floor is not None:
        raise ConfigError("--min and --policy both say what to gate. Choose one.")
    given = {"input": input, "expected": expected, "output": output, "id": id}
    entries = list(map(_entry, evaluator or ["exact_match"]))
    declared = {
        "project": PROJECT,
        "dataset": {"path": str(file.absolute()), **_columns(file, given)},
        "system": {"name": file.stem, "recorded": True},
        "evaluators": entries,
    }
    config, root = convert_settings(declared, LocalProject), place.parent
    chosen = Policy.chosen(policy, root, compares=False) if policy else Policy()
    if floor is not None:
        names = [entry["criterion"] for entry in entries]
        rules = [{"id": name, "metric": name, "min": floor} for name in names]
        # The default methods decide nothing on groups, unless a policy allows approximate ones.
        methods = {"interval_methods": "efficient@1"} if "group_id" in column_names(file) else {}
        chosen = Policy.given({"rules": rules, **methods})
    request = RunRequest(
        project=PROJECT,
        root=root,
        settings=config,
        dataset=config.dataset,
        systems=[partial(from_settings, config.system, root)],
        policy=chosen,
        repeats_sampled=bool(repeats),
    )
    with ProjectStore.of(root, create=True) as store:
        return carry_out(request, store, Settings(config, place, None), shown)


def _entry(text: str) -> dict[str, Any]:
    """An evaluator's criterion is its type, unless it names one."""
    from oloproof.settings.yaml_tree import parse_yaml

    entry = parse_yaml(text, "--evaluator") if text.lstrip().startswith("{") else {"type": text}
    return {"criterion": entry.get("type"), **entry}


def _columns(file: Path, given: dict[str, str | None]) -> dict[str, str]:
    """A column that was chosen by its name is announced, so that a wrong choice shows."""
    from oloproof.datasets.guessing import column_names, guessed_columns

    names, named = column_names(file), {part: name for part, name in given.items() if name}
    columns = guessed_columns(names, named)
    for part in "input", "output":
        if part not in columns:
            raise ConfigError(
                f"{file.name} has no column named '{part}'. Name the one to use with --{part}. "
                f"Its columns are: {', '.join(names[:30]) or 'none'}."
            )
    mapped = {part: name for part, name in columns.items() if name != part}
    if guesses := [f"--{part} {name}" for part, name in mapped.items() if part not in named]:
        err().prose(f"Going by the columns' names: {' '.join(guesses)}")
    return mapped
