"""`oloproof collect`."""

import signal
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import Config, out, root_of, store_of
from oloproof.cli.workspace.pushing import connect
from oloproof.cli.workspace.serving import need_server_extra
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.store.project import ProjectStore
    from oloproof.workspace.protocol.review import PinnedKey


def _signer(url: str | None, key: str | None) -> "PinnedKey":
    from oloproof.workspace.protocol.review import PinnedKey

    if url and key:
        return PinnedKey(url, key)
    if url or key:
        raise ConfigError("--url and --key go together. Give both, or sign in and give neither.")
    with connect() as connection:
        return connection.inside("GET", "/ticket-signer", PinnedKey)


def _stores(stack: ExitStack, bundles: list[Path], config: Path | None) -> list["ProjectStore"]:
    from tempfile import TemporaryDirectory

    from oloproof.store.project import ProjectStore, has_store
    from oloproof.workspace.server.collector import load_bundle

    stores = []
    if not bundles or has_store(root_of(config)):
        stores.append(stack.enter_context(store_of(config)))
        out().line(f"Reading {stores[0].path}")
    if bundles:
        folder = stack.enter_context(TemporaryDirectory(prefix="oloproof-collect-"))
        stores.append(stack.enter_context(ProjectStore(Path(folder))))
        for path in bundles:
            out().line(f"Read {load_bundle(stores[-1], path)} from {path}")
    return stores


def command(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8701,
    bundle: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An exported run. Repeatable.")
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The workspace, with no sign-in.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="With --url: its public key.")] = None,
    certfile: Annotated[Path | None, typer.Option(help="A TLS certificate chain, in PEM.")] = None,
    keyfile: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    config: Config = None,
) -> None:
    """Serve case content to reviewers' browsers, so that it never reaches the workspace."""
    need_server_extra()
    from oloproof.workspace.protocol.addresses import is_loopback
    from oloproof.workspace.server.collector import Collector
    from oloproof.workspace.server.listening import HttpListener, tls_files

    tls = tls_files(certfile, keyfile)
    if not (tls or is_loopback(host)):
        raise ConfigError(
            f"On {host}, case content would cross the network unencrypted. Give --certfile and "
            "--keyfile, or stay on loopback behind a TLS proxy."
        )
    signer = _signer(url, key)
    with ExitStack() as stack:
        # So that the bundles' content is removed from the temporary folder.
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        collector = Collector(signer, _stores(stack, bundle or [], config))
        listener = stack.enter_context(HttpListener(collector, host, port, tls))
        out().line(f"Answering only {collector.origin}, for tickets signed by {signer.key}")
        out().line("An owner registers the address that browsers reach it by, on the Review page.")
        out().line(f"Collecting at {listener.url}")
        listener.run()
