"""A workspace's address."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from oloproof.errors import ConfigError
from oloproof.network.http import check_url


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def origin_of(url: str) -> str:
    """A workspace's address in its one spelling. Secrets cross plain HTTP only on loopback."""
    url = url.strip()
    check_url(url)
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment:
        raise ConfigError("A workspace's address has a host and no more: https://evals.example.")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ConfigError(
            f"{url} is plain HTTP, which would show tokens and passwords to the network. Use https."
        )
    usual = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual)}"
