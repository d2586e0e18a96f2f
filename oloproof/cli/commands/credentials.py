"""`credentials`: the keys that jobs send to systems and providers."""

import sys
from typing import Annotated

import typer

from oloproof.cli.shell import AsJson, group, out
from oloproof.cli.workspace.pushing import connect
from oloproof.errors import ConfigError

_NAME_HELP = "As a header or `api_key_env` names it."
_MAX_CHARACTERS = 1 << 16


def set_(
    given: Annotated[list[str], typer.Argument(metavar="NAME", help=_NAME_HELP)],
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="The only place it may be sent. Repeatable."),
    ] = None,
) -> None:
    """Save a value, from standard input or a hidden prompt. For an owner."""
    from oloproof.workspace.protocol.hosts import named_hosts
    from oloproof.workspace.protocol.jobs import Credential, NewCredential

    name, *stray = given
    if stray or "=" in name:  # the parser's own refusal would print it
        raise ConfigError(
            "The value is never an argument, which other users and the shell's history can see. "
            "Give the name alone, and type the value or pipe it in."
        )
    hosts = named_hosts(host or [])
    with connect() as connection:
        if sys.stdin.isatty():
            value = typer.prompt(f"Value of {name}", hide_input=True, err=True)
        else:
            value = sys.stdin.buffer.read(_MAX_CHARACTERS).decode("utf-8-sig", "replace")
        saved = connection.inside(
            "PUT", "/credentials", Credential, NewCredential(name, value, hosts)
        )
    out().prose(f"Saved {saved.name}. Jobs may send it only to {', '.join(saved.hosts)}.")


def list_(as_json: AsJson = False) -> None:
    """List the credentials' names and hosts, and never their values. For an owner."""
    from oloproof.workspace.protocol.jobs import Credential

    with connect() as connection:
        saved = connection.inside("GET", "/credentials", list[Credential])
    if as_json:
        return out().json(saved)
    for line in [f"{c.name}  {', '.join(c.hosts)}" for c in saved] or ["There is no credential."]:
        out().line(line)
    return None


def delete(name: Annotated[str, typer.Argument(help=_NAME_HELP)]) -> None:
    """Remove a credential. For an owner."""
    from oloproof.workspace.protocol.api import Done

    with connect() as connection:
        connection.inside("DELETE", "/credentials", Done, name=name)
    out().line(f"Deleted {name}.")


command = group("Secrets that the workspace keeps for jobs.", set_, list_, delete)
