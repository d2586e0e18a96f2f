"""The table of commands. Each module imports what it needs only when its command runs."""

import gc
from typing import Annotated

import typer

from oloproof.cli import (
    auditing,
    deciding,
    judging,
    planning,
    reading,
    reporting,
    running,
    sharing,
    starting,
    workspace,
)
from oloproof.cli.shell import Commands, guarded, out
from oloproof.version import VERSION

COMMANDS: dict[str, Commands] = {
    "Start": {"init": starting.init, "schema": starting.schema},
    "Run and decide": {
        "run": running.run,
        "gate": deciding.gate,
        "compare": deciding.compare,
        "plan": planning.plan,
    },
    "Read": {"runs": reading.runs, "inspect": reading.inspect, **reporting.COMMANDS},
    "The log": {
        "resume": running.resume,
        "replay": auditing.replay,
        "log": auditing.log,
        "verify": auditing.verify,
        "export": sharing.export,
        "import": sharing.import_,
        "rebuild": auditing.rebuild,
        "erase": sharing.erase,
        "key": sharing.key,
    },
    "Judges": judging.COMMANDS,
    "Workspace": workspace.COMMANDS,
}
"""By help panel."""

_GROUPS = {
    "scores": "Gate per-case results that another tool made.",
    "labels": "Get people's verdicts on a run's cases.",
    "evaluators": "List, validate, calibrate and retire evaluators.",
    "policy": "How the workspace decides this project.",
    "runner": "Keys that sign runs.",
    "credentials": "Secrets that the workspace keeps for jobs.",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        out().line(f"oloproof {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Does the evidence show that this version may be released?"""


def build(only: str | None = None) -> typer.Typer:
    """With just the command `only`, if there is one of that name: building them all takes time."""
    app = typer.Typer(callback=_options, no_args_is_help=True, pretty_exceptions_enable=False)
    known = any(only in commands for commands in COMMANDS.values())
    for panel, commands in COMMANDS.items():
        for name, command in commands.items():
            if known and name != only:
                continue
            if isinstance(command, dict):
                group = typer.Typer(help=_GROUPS[name], no_args_is_help=True)
                for subname, subcommand in command.items():
                    group.command(subname)(guarded(subcommand))
                app.add_typer(group, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(guarded(command))
    return app


def execute(arguments: list[str]) -> int:
    gc.set_threshold(50_000)  # importing and folding make many objects, and next to no cycles
    try:
        build(next(iter(arguments), None))(arguments, prog_name="oloproof")
    except SystemExit as done:
        return done.code if isinstance(done.code, int) else 0
    return 0
