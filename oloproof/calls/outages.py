"""Tells an outage, which a rerun tries again, from a failure of the system itself, which stands.

Errors of HTTP and model clients are recognised by their status and class names, so that none of
those packages is imported.
"""

import errno
import re
from contextlib import suppress

from oloproof.errors import TransientError

NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance( is too low|_exhausted)|spend_limit_exceeded"
    r"|usage_limit_exceeded|billing_(error|not_active|hard_limit)|specified \w* ?API usage limits"
)
BAD_KEY = re.compile(r"API key (not valid|expired)|API_KEY_INVALID|Incorrect API key")
"""What providers say when they report a refused key with status 400."""

_STATUSES = frozenset({401, 402, 403, 429, 502, 503, 504, 529})
_NEVER_CONNECTED = frozenset(
    {
        "ConnectionRefusedError",
        "gaierror",
        "ConnectError",
        "ConnectTimeout",
        "ConnectTimeoutError",
        "NewConnectionError",
        "ClientConnectorError",
        "EndpointConnectionError",
        "ProxyError",
    }
)
# A server that takes a request and then hangs up, or never answers, may have crashed on that case.
_NEVER_ANSWERED = frozenset(
    {
        "TimeoutError",
        "Timeout",
        "TimeoutException",
        "APITimeoutError",
        "RemoteDisconnected",
        "RemoteProtocolError",
        "ProtocolError",
        "ReadError",
        "BrokenPipeError",
        "ConnectionResetError",
    }
)
_NO_CONNECTION = frozenset({"ConnectionError", "APIConnectionError"})
_NO_ROUTE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)


def is_outage_reply(status: int, text: str) -> bool:
    """Whether an HTTP reply reports a refused key, an empty account, a limit or no service."""
    if status == 400:
        return bool(NO_CREDIT.search(text) or BAD_KEY.search(text))
    return status in _STATUSES


def is_outage(error: BaseException) -> bool:
    """Whether the error is an outage, or was raised while handling one.

    An exception settles the matter itself with a boolean attribute `outage`.
    """
    with suppress(Exception):  # the app's exception may have properties that raise
        return _is_outage(error)
    return False


def _is_outage(error: BaseException) -> bool:
    classes: set[str] = set()
    for link in _chain(error):
        if isinstance(stated := getattr(link, "outage", None), bool):
            return stated
        if isinstance(link, TransientError):
            return True
        if isinstance(link, BaseExceptionGroup):
            return all(map(_is_outage, link.exceptions))
        if status := _status(link):
            return is_outage_reply(status, str(link))
        if isinstance(link, OSError) and link.errno in _NO_ROUTE:
            return True
        classes.update(kind.__name__ for kind in type(link).__mro__)
    if classes & _NEVER_CONNECTED or {"URLError", "TimeoutError"} <= classes:
        return True  # urllib wraps a time-out in URLError only until the request is sent
    return bool(classes & _NO_CONNECTION) and not classes & _NEVER_ANSWERED


def _chain(error: BaseException) -> list[BaseException]:
    links = [error]
    while (cause := links[-1].__cause__ or links[-1].__context__) and cause not in links:
        links.append(cause)
    return links


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    candidates = [getattr(error, name, None) for name in ("status_code", "status", "code")]
    candidates.append(getattr(response, "status_code", None))
    if isinstance(response, dict):  # botocore
        candidates.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((s for s in candidates if isinstance(s, int) and 400 <= s < 600), None)
