"""The exceptions that users raise or catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from oloproof_projections.errors import ConfigError, FieldPath, nearest

__all__ = ["ConfigError", "FieldPath", "GateWarning", "TransientError", "nearest", "within"]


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
