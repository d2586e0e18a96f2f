"""`oloproof worker`."""

import signal
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import out
from oloproof.cli.workspace.pushing import connect

if TYPE_CHECKING:
    pass


def command(
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="Let jobs call this host. Repeatable."),
    ] = None,
    lease: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=1, max=3600, help="How long a job waits for a silent worker."
        ),
    ] = 30,
) -> None:
    """Run the workspace's jobs, until interrupted. It runs none of their Python."""
    from oloproof.workspace.protocol.hosts import named_hosts
    from oloproof.workspace.worker.working import work

    hosts = named_hosts(allow_host or [])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with connect() as connection, suppress(KeyboardInterrupt):
        work(connection, hosts, lease, out().line)
