"""A model's key: fixed, or printed by a command and fetched again once it has expired."""

import threading
from collections.abc import Sequence
from pathlib import Path

from oloproof.errors import ConfigError
from oloproof.masking import register_credential
from oloproof.processes.programs import output_of

_COMMAND_TIMEOUT_S = 60


def checked_key(key: str, source: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f"{source} holds a line break or a character that is not ASCII. It must be the key "
            "alone."
        )
    return key


class Key:
    """`source` says in messages where it came from. `value` is empty if there is none."""

    is_token = False

    def __init__(self, value: str, source: str) -> None:
        self.value, self.source = value, source

    def renew(self, rejected: str) -> bool:
        """Whether there is now another key than the one that the server rejected."""
        return False


class CommandKey(Key):
    is_token = True

    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._command, self._folder = command, folder
        self._lock = threading.Lock()
        self._failure: ConfigError | None = None
        self.source = "the output of `api_key_command`"
        self.value = self._fetch()

    def _fetch(self) -> str:
        key = output_of(
            self._command, self._folder, _COMMAND_TIMEOUT_S, "`api_key_command`"
        ).strip()
        if not key:
            raise ConfigError("`api_key_command` printed nothing. It must print the key.")
        register_credential(key)
        return checked_key(key, self.source)

    def renew(self, rejected: str) -> bool:
        """All the requests in flight are rejected together, and only the first runs the command."""
        with self._lock:
            if self.value == rejected and not self._failure:
                try:
                    self.value = self._fetch()
                except ConfigError as error:
                    self._failure = error
            if self._failure:
                raise self._failure
            return self.value != rejected
