"""The exceptions that users raise or catch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

FieldPath = tuple[str | int, ...]


class ConfigError(ValueError):
    """A mistake in the configuration, the data or the call, or a broken contract: exit 2.

    `field` is the path of the faulty setting, such as `("rules", 0, "min")`. Whoever read the
    settings from a file turns it into a file name and a line.
    """

    def __init__(self, message: str, *field: str | int) -> None:
        super().__init__(message)
        self.field: FieldPath = field


class TransientError(Exception):
    """A failure that may pass. With `retryable=True` the call gets four attempts in all."""

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.status = status


class GateWarning(UserWarning):
    """The gate allows the release, with a warning."""


@contextmanager
def within(*field: str | int) -> Iterator[None]:
    """Place any `ConfigError` raised inside under `field`."""
    try:
        yield
    except ConfigError as error:
        error.field = (*field, *error.field)
        raise


def nearest(name: str, known: Iterable[str]) -> str:
    """A " Did you mean 'x'?" to end a message with, or nothing when no name is close."""
    from difflib import get_close_matches

    folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[close[0]]}'?" if close else ""
