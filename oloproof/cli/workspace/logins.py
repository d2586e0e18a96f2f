"""The option that `login` and `logout` share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    pass


Url = Annotated[
    str | None, typer.Option(help="The workspace's address. By default, the one in use.")
]
