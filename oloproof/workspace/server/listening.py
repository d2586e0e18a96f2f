"""An ASGI application on a socket, with or without TLS."""

import logging
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from oloproof.errors import ConfigError


def tls_files(certfile: Path | None, keyfile: Path | None) -> tuple[Path, Path] | None:
    if bool(certfile) != bool(keyfile):
        raise ConfigError("--certfile and --keyfile go together. Give both.")
    return (certfile, keyfile) if certfile and keyfile else None


class HttpListener:
    """`tls` is the certificate's file and the key's. Entering it binds the port."""

    def __init__(self, app: ASGIApp, host: str, port: int, tls: tuple[Path, Path] | None) -> None:
        self._host, self._port, self._scheme = host, port, "https" if tls else "http"
        self._config = uvicorn.Config(
            app,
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
            self._config.load()
        except (OSError, ssl.SSLError) as error:
            raise ConfigError(f"Cannot use --certfile and --keyfile: {error}.") from None

    def __enter__(self) -> Self:
        host, port = self._host, self._port
        try:
            self._socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with "
                "--host or --port."
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    @property
    def url(self) -> str:
        name = f"[{self._host}]" if ":" in self._host else self._host
        return f"{self._scheme}://{name}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Until it is interrupted."""
        with suppress(KeyboardInterrupt):
            uvicorn.Server(self._config).run([self._socket])
