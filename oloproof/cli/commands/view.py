"""`oloproof view`."""

from contextlib import suppress
from typing import Annotated

import typer

from oloproof.cli.shell import AsJson, Config, out, store_of
from oloproof.config.location import project_file


def command(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on loopback. 0 is any free one.")
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Browse the runs and their cases, on this machine alone."""
    import webbrowser
    from threading import Thread

    from oloproof.viewer.local_runs import LocalRuns
    from oloproof.viewer.pages import ViewerPages
    from oloproof.viewer.server import ViewerServer

    with store_of(config) as existing:
        folder, own_projects = existing.folder, existing.journal.own_projects
    with LocalRuns(folder, project_file(config)) as store, ViewerServer(port) as server:
        store.journal.own_projects, store.journal.latest_is_any = own_projects, True
        server.respond = ViewerPages(store, f"/{server.secret}").respond
        if as_json:
            out().json({"url": server.url}, indent=0)
        else:
            out().line(server.url)
            out().prose("Whoever has this address can read the store from here. Ctrl-C stops it.")
        if not no_browser:  # a browser that runs in the terminal would never return
            Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()
