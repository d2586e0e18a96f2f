"""What makes two requests the same request."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

from msgspec import json

from oloproof.capture.protocols.base import Json, WireFormat
from oloproof.masking import is_credential, register_credential

HALF_KEY = 8
"""A key starts with this many bytes of its slot, so that a case's recordings lie together."""

_AMBIENT_HEADERS = re.compile(
    r"host|accept-encoding|connection|content-length|user-agent|baggage|b3|date|expect"
    r"|x-goog-api-client|x-amz-date|x-amz-content-sha256|x-server-timeout"
    r"|(x-stainless|amz-sdk|x-b3|x-datadog)-.*"
    r"|.*(trace|idempotency|(request|correlation|session|conversation)[-_]?id).*"
)
_CREDENTIAL_HEADERS = re.compile(r"(proxy-)?authorization|cookie|.*(api-?key|-token)")
_MOST_VALUES = 100
"""A header with more values than this is signed afresh each time, as AWS's are, and is no key."""
_values_met: Counter[str] = Counter()
_encode = json.Encoder().encode


@lru_cache(maxsize=4096)
def _selects_behaviour(name: str, value: str) -> bool:
    """An unknown header may choose a model at a gateway, so it counts. A credential is also
    registered, in case a prompt or a reply repeats it."""
    name = name.lower()
    if _AMBIENT_HEADERS.fullmatch(name):
        return False
    if _CREDENTIAL_HEADERS.fullmatch(name) or is_credential(name, value):
        _values_met[name] += 1
        if _values_met[name] <= _MOST_VALUES and not value.startswith("AWS4-"):
            register_credential(value)
        return False
    return True


def behaviour_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return sorted((name.lower(), v) for name, v in headers if _selects_behaviour(name, v))


def meaning_of(wire: WireFormat, request: Json) -> bytes:
    """The body without what frameworks draw at random. It changes `request`.

    The order of keys below the top level is kept, since a model reads a schema in that order.
    """
    request.pop("prompt_cache_key", None)
    numbers: dict[str, int] = {}
    for holder, name in wire.call_ids(request):
        if isinstance(call_id := holder.get(name), str):
            holder[name] = numbers.setdefault(call_id, len(numbers))
    return _encode([(name, request[name]) for name in sorted(request)])


def short_digest(salt: bytes, data: bytes) -> bytes:
    return blake2b(data, key=salt, digest_size=HALF_KEY).digest()
