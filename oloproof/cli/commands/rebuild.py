"""`oloproof rebuild`."""

from typing import TYPE_CHECKING

from oloproof.cli.shell import Config, out, store_of

if TYPE_CHECKING:
    pass


def command(config: Config = None) -> None:
    """Drop the store's index and fold it again from the log."""
    from oloproof.store import verifying

    with store_of(config) as store:
        out().line(f"Rebuilt the cache index from {verifying.rebuild(store)} run(s).")
