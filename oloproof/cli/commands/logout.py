"""`oloproof logout`."""

from typing import TYPE_CHECKING

from oloproof.cli.shell import err, out
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    pass
from oloproof.cli.workspace.logins import Url


def command(url: Url = None) -> None:
    """Revoke the saved token, and forget it."""
    from oloproof.workspace.client.connection import Connection
    from oloproof.workspace.client.logins import Logins
    from oloproof.workspace.protocol.api import Done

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
