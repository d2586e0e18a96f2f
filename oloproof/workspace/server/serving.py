"""Starting the server."""

import secrets
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from oloproof.errors import ConfigError
from oloproof.workspace.accounts import members
from oloproof.workspace.jobs.salvage import clear_scratch
from oloproof.workspace.protocol.addresses import is_loopback, origin_of
from oloproof.workspace.server.app import application
from oloproof.workspace.server.listening import HttpListener
from oloproof.workspace.server.state import ServerState
from oloproof.workspace.storage.site import Site


def serve(
    folder: Path,
    host: str,
    port: int,
    public_url: str | None,
    tls: tuple[Path, Path] | None,
    say: Callable[[str], None],
) -> None:
    """Until it is interrupted. `tls` is the certificate's file and the key's."""
    if not (is_loopback(host) or tls or public_url):
        raise ConfigError(
            f"On {host}, passwords and tokens would cross the network unencrypted. Give --certfile "
            "and --keyfile, or put a TLS proxy in front and name it with --public-url."
        )
    server = ServerState(Site(folder), public_url and origin_of(public_url))
    listener = HttpListener(application(server), host, port, tls)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "serve.lock").acquire(blocking=False)
    except Timeout:
        raise ConfigError(f"Another server is using {folder}. Stop it first.") from None
    with lock, closing(server.site) as site, listener:
        clear_scratch(folder)
        site.address = server.public_url or listener.url
        if not members.any_owner(site):
            server.setup_secret = secrets.token_hex(24)
            say(f"Create the owner, once, at {site.address}/setup/{server.setup_secret}")
        say(f"Serving {folder} at {listener.url}")
        listener.run()
