"""A request that cannot be met as it stands."""

from collections.abc import Iterable

FieldPath = tuple[str | int, ...]


class ConfigError(ValueError):
    """A mistake in the configuration, the data or the call, or a broken contract: exit 2.

    `field` is the path of the faulty setting, such as `("rules", 0, "min")`. Whoever read the
    settings from a file turns it into a file name and a line.
    """

    def __init__(self, message: str, *field: str | int) -> None:
        super().__init__(message)
        self.field: FieldPath = field


def nearest(name: str, known: Iterable[str]) -> str:
    """A " Did you mean 'x'?" to end a message with, or nothing when no name is close."""
    from difflib import get_close_matches

    folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[close[0]]}'?" if close else ""
