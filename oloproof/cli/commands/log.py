"""`oloproof log`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import AsJson, Config, RunName, out, store_of

if TYPE_CHECKING:
    pass


_FOLLOW_EVERY_S = 0.1


def command(
    run: RunName = "latest",
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on until the run is sealed.")
    ] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's events. With --json, exactly as they are stored."""
    from oloproof.report.terminal.events import event_line
    from oloproof_events.chain import Chain

    with store_of(config, any_latest=True) as store:
        chain = Chain(store.journal.resolve(run))
        while True:
            closed = store.journal.runs[chain.name].closed
            for block in store.blocks(chain.name, chain.length, content=False):
                chain.check(block)
                if as_json:
                    out().json_lines(block.lines)
                    continue
                for seq, line in enumerate(block.lines, block.first):
                    out().line(event_line(seq, line))
            if closed:
                chain.check_end(closed.length, closed.head)
            if closed or not follow:
                return
            time.sleep(_FOLLOW_EVERY_S)
            store.seal_abandoned()
