"""The option that `login` and `logout` share."""

from typing import Annotated

import typer

Url = Annotated[
    str | None, typer.Option(help="The workspace's address. By default, the one in use.")
]
