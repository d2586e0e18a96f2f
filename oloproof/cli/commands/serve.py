"""`oloproof serve`."""

from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import out
from oloproof.cli.workspace.serving import DataFolder, data_folder, need_server_extra


def command(
    data: DataFolder = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8700,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where people reach it, behind a proxy.")
    ] = None,
    certfile: Annotated[Path | None, typer.Option(help="A TLS certificate chain, in PEM.")] = None,
    keyfile: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
) -> None:
    """Run a team workspace. The first start prints a link that creates the owner."""
    need_server_extra()
    from oloproof.workspace.server import serving
    from oloproof.workspace.server.listening import tls_files

    tls = tls_files(certfile, keyfile)
    serving.serve(data_folder(data), host, port, public_url, tls, out().line)
