"""The table of commands. Each module imports what it needs only when its command runs."""

import gc
from importlib import import_module
from keyword import iskeyword
from typing import Annotated

import typer

from oloproof.cli.shell import MISTAKE, Fault, command_line, guarded, out
from oloproof.version import VERSION

COMMANDS = {
    "Start": ("init", "schema"),
    "Run and decide": ("run", "eval", "sweep", "gate", "compare", "baseline", "plan", "diagnose"),
    "Read": ("view", "runs", "inspect", "report", "scores"),
    "The log": (
        "resume",
        "replay",
        "log",
        "verify",
        "export",
        "import",
        "rebuild",
        "erase",
        "prune",
        "key",
    ),
    "Judges": ("prefer", "review", "labels", "evaluators"),
    "From production": ("traces",),
    "Workspace": (
        "login",
        "logout",
        "push",
        "policy",
        "signoff",
        "collect",
        "runner",
        "credentials",
        "job",
        "worker",
        "serve",
        "admin",
    ),
}
"""By help panel. Each is a module of `commands`."""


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
        for name in commands:
            if known and name != only:
                continue
            command = import_module(f"oloproof.cli.commands.{name}{'_' * iskeyword(name)}").command
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(guarded(command))
    return app


def execute(arguments: list[str]) -> int:
    Fault.exit_code = MISTAKE
    command_line[:] = arguments
    gc.set_threshold(50_000)  # importing and folding make many objects, and next to no cycles
    try:
        build(next(iter(arguments), None))(arguments, prog_name="oloproof")
    except SystemExit as done:
        if done.code == MISTAKE:  # Typer may have refused the line before any command saw it
            from oloproof.cli.result_files import void_named

            void_named(arguments)
        return done.code if isinstance(done.code, int) else 0
    return 0
