"""`oloproof key`."""

from oloproof.cli.shell import Config, out, store_of


def command(config: Config = None) -> None:
    """Print the project key. Set as OLOPROOF_PROJECT_KEY elsewhere, it lets runs be paired."""
    with store_of(config, create=True) as store:
        out().line(store.key.secret)
