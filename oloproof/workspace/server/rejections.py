"""The HTTP status of each error."""

import logging

from starlette.exceptions import HTTPException

from oloproof.errors import ConfigError, StoreError, VerificationError
from oloproof.workspace import errors

_STATUSES = {
    errors.Refusal: 400,
    errors.Unidentified: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Erased: 410,
    errors.TooLarge: 413,
    errors.TooMany: 429,
}
_log = logging.getLogger("oloproof.workspace")


class Rejection(ConfigError):
    """An error as the server answers it. Raise one directly only for a fault of HTTP itself."""

    def __init__(self, status: int, message: str, code: str = errors.Refusal.code) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def rejection_of(error: Exception) -> Rejection:
    match error:
        case Rejection():
            return error
        case errors.Refusal():
            return Rejection(_STATUSES[type(error)], str(error), error.code)
        case ConfigError():
            return Rejection(422, str(error))
        case VerificationError():
            return Rejection(422, f"The evidence fails verification. {error}.", "unsound")
        case HTTPException():
            return Rejection(error.status_code, f"{error.detail}.")
        case StoreError() | OSError():
            _log.error("%s", error)
            return Rejection(503, "The workspace cannot use its disk. Its log says why.", "storage")
    _log.error("Internal error. Please report it:", exc_info=error)
    return Rejection(
        500, "The workspace met an internal error. Its log has the details.", "internal"
    )
