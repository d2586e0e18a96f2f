"""What the commands that run a server share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from oloproof.errors import ConfigError

DataFolder = Annotated[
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
