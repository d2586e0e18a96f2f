"""`serve`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from oloproof.cli.shell import out
from oloproof.errors import ConfigError

Data = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The server's folder. By default, one in your data folder."),
]


def data_folder(named: Path | None) -> Path:
    from platformdirs import user_data_path

    folder = named or user_data_path("oloproof", appauthor=False) / "server"
    return folder.expanduser().absolute()


def need_server_extra() -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise ConfigError(
            "This command needs the `server` extra. Install Oloproof again with it: in its "
            "checkout, `pip install '.[server]'`."
        )


def serve(
    data: Data = None,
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
    from oloproof.workspace.listening import tls_files
    from oloproof.workspace.server import serving

    tls = tls_files(certfile, keyfile)
    serving.serve(data_folder(data), host, port, public_url, tls, out().line)
