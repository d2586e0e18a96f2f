"""Which addresses a run may call, and where the secrets for them come from."""

import os
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit


class Network:
    """The user's own machine: any address, with its variables and through its proxies."""

    uses_proxies = True

    def check(self, url: str) -> None:
        """Raise a `ConfigError` for an address that must not be called."""

    def check_command(self, setting: str) -> None:
        """Raise a `ConfigError` if the program that this setting names must not be started."""

    def variables(self, url: str) -> Mapping[str, str]:
        """What `${NAME}` and `api_key_env` stand for in a request to this address."""
        return os.environ


LOCAL = Network()


def is_loopback(url: str) -> bool:
    """Whether the address is this machine's. A call to 0.0.0.0, which servers print, is too."""
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
