"""Starting the server."""

import logging
import secrets
import socket
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout

from oloproof.errors import ConfigError
from oloproof.workspace.protocol import is_loopback, origin_of
from oloproof.workspace.records.site import Site
from oloproof.workspace.server.app import application
from oloproof.workspace.server.state import Server


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --host "
            "or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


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
    server = Server(Site(folder), public_url and origin_of(public_url))
    config = uvicorn.Config(
        application(server),
        ssl_certfile=tls and str(tls[0]),
        ssl_keyfile=tls and str(tls[1]),
        lifespan="off",
        ws="none",
        log_level=logging.WARNING,
        access_log=False,  # an invitation's secret is in its address
        server_header=False,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=10,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise ConfigError(f"Cannot use --certfile and --keyfile: {error}.") from None
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "serve.lock").acquire(blocking=False)
    except Timeout:
        raise ConfigError(f"Another server is using {folder}. Stop it first.") from None
    with lock, closing(server.site) as site, _listen(host, port) as listener:
        name = f"[{host}]" if ":" in host else host
        local = f"http{'s' if tls else ''}://{name}:{listener.getsockname()[1]}"
        site.address = server.public_url or local
        if not site.has_owner():
            server.setup_secret = secrets.token_hex(24)
            say(f"Create the owner, once, at {site.address}/setup/{server.setup_secret}")
        say(f"Serving {folder} at {local}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
