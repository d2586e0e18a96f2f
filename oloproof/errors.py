"""The exceptions that users raise or catch."""

from oloproof_events.errors import (
    ConfigError,
    DamagedStore,
    FieldPath,
    OloproofError,
    StoreError,
    VerificationError,
    nearest,
    within,
)

__all__ = [
    "ConfigError",
    "DamagedStore",
    "FieldPath",
    "GateWarning",
    "OloproofError",
    "StoreError",
    "TransientError",
    "VerificationError",
    "nearest",
    "within",
]


class TransientError(OloproofError):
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
