"""Why a workspace turns a request down. The server gives each kind its status."""

from oloproof.errors import ConfigError


class Refusal(ConfigError):
    """The message is for people, and `code` is for programs."""

    code = "refused"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Unidentified(Refusal):
    """The token or ticket is absent, expired or unknown."""

    code = "unauthorized"


class Forbidden(Refusal):
    code = "forbidden"


class NotFound(Refusal):
    pass


class Erased(Refusal):
    code = "erased"


class Conflict(Refusal):
    """The request does not fit the workspace's present state."""


class TooLarge(Refusal):
    pass


class TooMany(Refusal):
    pass
