"""`oloproof login`."""

from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import out
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.workspace.protocol.accounts import DeviceCodes
from oloproof.cli.workspace.logins import Url


def command(
    url: Url = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Sign in to a workspace, by approving a code in a browser."""
    import webbrowser

    from oloproof.workspace.client.connection import Connection
    from oloproof.workspace.client.device import obtain_token
    from oloproof.workspace.client.logins import Logins

    address = Logins.read().address(url)
    if address is None:
        raise ConfigError("Say which workspace with --url, such as --url https://evals.example.")

    def show(codes: "DeviceCodes") -> None:
        link = codes.verification_uri_complete
        out().line(f"Open {link}")
        out().line(f"and approve the code {codes.user_code}. Waiting...")
        if not no_browser and link.startswith(f"{address}/"):
            webbrowser.open(link)

    token = obtain_token(address, show)
    logins = Logins.read()
    logins.tokens.pop(address, None)
    logins.tokens[address] = token
    logins.write()
    with Connection(address, token) as connection:
        who = connection.identity
    out().line(f"Signed in to {who.workspace} at {address} as {who.name} ({who.role}).")
