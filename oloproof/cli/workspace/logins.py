"""`login` and `logout`."""

from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import err, out
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.workspace.protocol import DeviceCodes

Url = Annotated[
    str | None, typer.Option(help="The workspace's address. By default, the one in use.")
]


def login(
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


def logout(url: Url = None) -> None:
    """Revoke the saved token, and forget it."""
    from oloproof.workspace.client.connection import Connection
    from oloproof.workspace.client.logins import Logins
    from oloproof.workspace.protocol import Done

    logins = Logins.read()
    address = logins.address(url)
    if address not in logins.tokens:
        return out().line(f"You are not signed in to {address or 'any workspace'}.")
    token = logins.tokens.pop(address)
    logins.write()
    try:
        with Connection(address, token) as connection:
            connection.call("DELETE", "/login", Done)
    except ConfigError as error:
        if getattr(error, "status", None) != 401:
            err().prose(f"oloproof: The token is forgotten here, but was not revoked. {error}")
    return out().line(f"Signed out of {address}.")
