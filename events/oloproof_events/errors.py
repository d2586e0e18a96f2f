"""The root of every exception that Oloproof raises, and those that all layers share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

FieldPath = tuple[str | int, ...]


class OloproofError(Exception):
    """Catch this for anything that Oloproof raises on purpose."""


class StoreError(OloproofError):
    """The store cannot be read or written. The message names the file and the remedy."""


class DamagedStore(StoreError):
    pass


class VerificationError(OloproofError):
    """Evidence that fails verification."""

    def __init__(self, stream: str, seq: int | None, problem: str) -> None:
        super().__init__(f"{stream}{'' if seq is None else f', event {seq}'}: {problem}")
        self.stream, self.seq = stream, seq


class ConfigError(OloproofError, ValueError):
    """A mistake in the configuration, the data or the call, or a broken contract: exit 2.

    `field` is the path of the faulty setting, such as `("rules", 0, "min")`. Whoever read the
    settings from a file turns it into a file name and a line.
    """

    def __init__(self, message: str, *field: str | int) -> None:
        super().__init__(message)
        self.field: FieldPath = field


class RunPruned(ConfigError):
    """The run that was asked for has been removed by `prune`."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A " Did you mean 'x'?" to end a message with, or nothing when no name is close."""
    from difflib import get_close_matches

    folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[close[0]]}'?" if close else ""


@contextmanager
def within(*field: str | int) -> Iterator[None]:
    """Place any `ConfigError` raised inside under `field`."""
    try:
        yield
    except ConfigError as error:
        error.field = (*field, *error.field)
        raise
