"""Which addresses a run may call, and where the secrets for them come from."""

import os
from collections.abc import Mapping


class Network:
    """The user's own machine: any address, with its variables and through its proxies."""

    uses_proxies = True

    def check(self, url: str) -> None:
        """Raise a `ConfigError` for an address that must not be called."""

    def variables(self, url: str) -> Mapping[str, str]:
        """What `${NAME}` and `api_key_env` stand for in a request to this address."""
        return os.environ


LOCAL = Network()
