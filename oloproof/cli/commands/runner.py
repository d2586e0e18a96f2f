"""`runner`: the keys that sign runs."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import AsJson, group, out
from oloproof.cli.workspace.pushing import connect


def keygen(
    output: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the private key.")],
) -> None:
    """Make a runner's Ed25519 key, and print only its public half."""
    from oloproof.store.signing import Signer, key_text

    out().line(key_text(Signer.generate(output).key))


def register(
    key: Annotated[str, typer.Argument(metavar="PUBLIC_KEY", help="What `keygen` printed.")],
    name: Annotated[str, typer.Option(help="What to call the runner.")],
) -> None:
    """Have the workspace believe a key's signatures. For an owner."""
    from oloproof.store.signing import key_text, public_key
    from oloproof.workspace.protocol.api import Done
    from oloproof.workspace.protocol.jobs import NewRunner

    new = NewRunner(name, key_text(public_key(key)))
    with connect() as connection:
        connection.inside("POST", "/runners", Done, new)
    out().prose(f"Registered {name}. Set OLOPROOF_RUNNER_KEY to its key's file where it runs.")


def revoke(name: Annotated[str, typer.Argument(help="A runner's name.")]) -> None:
    """Stop believing a key for good, on runs old and new. For an owner."""
    from oloproof.workspace.protocol.api import Done

    with connect() as connection:
        connection.inside("DELETE", "/runners", Done, name=name)
    out().prose(f"Revoked {name}. No run that it signed counts as signed any more.")


def list_(as_json: AsJson = False) -> None:
    """List the registered runners and their public keys."""
    from oloproof.workspace.protocol.jobs import Runner

    with connect() as connection:
        runners = connection.inside("GET", "/runners", list[Runner])
    if as_json:
        return out().json(runners)
    for line in [f"{r.name}  {r.key}" for r in runners] or ["No runner is registered."]:
        out().line(line)
    return None


command = group("Keys that sign runs.", keygen, register, revoke, list_)
