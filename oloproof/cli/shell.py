"""What the commands share: their streams, their common options and how they fail."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from oloproof.config.location import project_file
from oloproof.errors import ConfigError, StoreError, VerificationError
from oloproof.report.terminal import Terminal
from oloproof_events.results import Gate

if TYPE_CHECKING:
    from oloproof.store.project import ProjectStore

Config = Annotated[
    Path | None, typer.Option(help="The project file. By default, the nearest oloproof.yaml.")
]
PolicyFile = Annotated[
    Path | None,
    typer.Option("--policy", help="The policy. By default, the project's release.yaml."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunName = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="An id, a unique start or end of one, latest, latest~N or baseline."
    ),
]

Command = Callable[..., int | None]

MISTAKE, UNFINISHED = 2, 5
_results: list[TextIO] = []
command_line: list[str] = []
"""The arguments of the command that is running. `sys.argv` is cleared for the app's sake."""


class Fault:
    """What an unforeseen failure exits with. A command raises it once it has started a run."""

    exit_code = MISTAKE


def keep_stdout() -> None:
    """Keep standard output for results: what the app or its children print goes to stderr."""
    _results.append(os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding))
    os.dup2(2, 1)
    sys.stdout = sys.stderr


@cache
def out() -> Terminal:
    return Terminal(_results[0] if _results else sys.stdout)


@cache
def err() -> Terminal:
    return Terminal(sys.stderr)


def root_of(config: Path | None) -> Path:
    return project_file(config).parent


def store_of(
    config: Path | None, *, create: bool = False, any_latest: bool = False
) -> "ProjectStore":
    """With `any_latest`, `latest` may be a part of a suite or a sweep's variant."""
    from oloproof.store.project import ProjectStore

    def own_projects() -> set[str] | None:
        from oloproof.api.staleness import project_names

        return project_names(project_file(config))

    def speaking(runs: list[str]) -> Iterable[str]:
        from oloproof.api.staleness import speaking_for_project

        return speaking_for_project(store, project_file(config), say_once, runs)

    say_once = cache(lambda note: err().line(f"oloproof: {note}"))
    store = ProjectStore.of(root_of(config), create=create)
    store.journal.speaking_for_project = speaking
    store.journal.own_projects, store.journal.latest_is_any = own_projects, any_latest
    return store


def exit_code(gate: Gate | None, *, partial: bool = False) -> int:
    return gate.exit_code if gate else UNFINISHED if partial else 0


def _fail(kind: str, message: str, code: int, as_json: bool) -> int:
    """Say why on standard error and, in place of a JSON result, on standard output too."""
    for line in f"oloproof: {message}".split("\n"):
        err().line(line)
    if as_json and not out().has_document:
        shown = None if out().is_public else message  # it may quote a case
        with suppress(OSError):  # writing there may be what failed
            out().json(
                {"type": "error", "kind": kind, "exit_code": code, "message": shown}, indent=0
            )
    return code


def guarded(command: Command) -> Callable[..., None]:
    """Exit with what the command returns. No failure may exit as a decision would."""

    @wraps(command)
    def run(*args: Any, **options: Any) -> None:
        fail = partial(_fail, as_json=bool(options.get("as_json")))
        try:
            code = command(*args, **options) or 0
        except ConfigError as error:
            code = fail("mistake", str(error), MISTAKE)
        except VerificationError as error:
            message = f"The evidence fails verification, so it is not used. {error}."
            code = fail("verification", message, MISTAKE)
        except (StoreError, OSError) as error:
            code = fail("io", str(error), Fault.exit_code)
        except (KeyboardInterrupt, typer.Abort):
            code = fail("interrupted", "Interrupted.", UNFINISHED)
        except BaseException:
            from traceback import format_exc

            message = f"Internal error. Please report it:\n{format_exc()}"
            code = fail("internal", message, Fault.exit_code)
        raise typer.Exit(code)

    return run


def group(help: str, *subcommands: Command) -> typer.Typer:
    """Each subcommand is named after its function, less a trailing underscore."""
    commands = typer.Typer(help=help, no_args_is_help=True)
    for subcommand in subcommands:
        commands.command(subcommand.__name__.rstrip("_"))(guarded(subcommand))
    return commands


def column_option(what: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The column of {what}.")
