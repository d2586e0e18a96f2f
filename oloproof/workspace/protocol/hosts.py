"""Hosts, as allow lists and credentials name them: `HOST` is HTTPS on its usual port, and
`HOST:PORT` is any other port. Each has one spelling, so matching is equality."""

import re

from oloproof.errors import ConfigError

_HOST = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:[0-9]{1,5})?")


def host_of(url: str) -> str:
    """As the client that makes the call reads the address. Plain HTTP always has its port."""
    import httpx

    try:
        parsed = httpx.URL(url)
        name = parsed.raw_host.decode().lower()
    except (httpx.InvalidURL, ValueError):
        parsed, name = httpx.URL(), ""
    port = parsed.port or (443 if parsed.scheme == "https" else 80)
    host = f"[{name}]" if ":" in name else name
    host += "" if (parsed.scheme, port) == ("https", 443) else f":{port}"
    if parsed.scheme not in ("http", "https") or not _HOST.fullmatch(host) or port > 65535:
        raise ConfigError(
            "A host is a name such as api.openai.com, for HTTPS, or a name and a port such as "
            "10.0.0.5:8000. There are no wildcards."
        )
    return host


def named_hosts(names: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """What a person typed: each a host, or a whole address."""
    urls = (name.strip() if "://" in name else f"https://{name.strip()}" for name in names)
    return tuple(sorted(set(map(host_of, urls))))
