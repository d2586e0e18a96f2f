"""Which calls a run replays, and its check that each model is still the recorded one."""

import threading
from collections import Counter
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from oloproof.capture.protocols import ModelAddress

ReplayHosts = Literal["auto", "always", "never"] | tuple[str, ...]

CHECK_ATTEMPTS = 10
"""After this many failed checks the served model counts as unknown, and nothing is replayed."""
_CHECKS_WITH_FAILURES = 2


class ReplayRules(Struct, frozen=True, kw_only=True):
    hosts: ReplayHosts = "auto"
    reads_recordings: bool = True
    """False under `--no-cache`, and in a signed run or a job."""
    paced: bool = False
    """Whether a replayed call takes its recorded time."""
    salt: bytes = b""

    @property
    def may_replay(self) -> bool:
        return self.reads_recordings and self.hosts != "never"

    def covers(self, address: "ModelAddress") -> bool:
        return self.hosts != "never" and (address.is_vendor or self.vouches_for(address))

    def vouches_for(self, address: "ModelAddress") -> bool:
        """Whether the user has said that this host's models do not change unannounced."""
        if isinstance(self.hosts, str):
            return self.hosts == "always"
        host = f"[{address.host}]" if ":" in address.host else address.host
        return any(name.lower() in (host, f"{host}:{address.port}") for name in self.hosts)


class Checker(Protocol):
    def is_worth_waiting_for(self, blocking: bool) -> bool:
        """Whether its check can still finish while the caller waits."""


class ServedModels:
    """The model that each route serves now, learnt from one live request. Threads share this."""

    def __init__(self) -> None:
        self.known: dict[bytes, str | None] = {}
        """None where it could not be learnt."""
        self._checkers: dict[bytes, Checker] = {}
        self._attempts: Counter[bytes] = Counter()
        self._with_failures: Counter[bytes] = Counter()
        self._lock = threading.Lock()

    def claim(self, route: bytes, checker: Checker, *, blocking: bool) -> bool:
        """Whether the caller is to send the check. If not, it waits until the route is `known`."""
        with self._lock:
            other = self._checkers.get(route)
            if route in self.known or (other and other.is_worth_waiting_for(blocking)):
                return False
            if self._attempts[route] >= CHECK_ATTEMPTS:
                self.known[route] = None
                return False
            self._attempts[route] += 1
            self._checkers[route] = checker
            return True

    def may_check_with_failure(self, route: bytes) -> bool:
        """A request that failed before may always fail, so only a few of them are tried."""
        with self._lock:
            self._with_failures[route] += 1
            return self._with_failures[route] <= _CHECKS_WITH_FAILURES

    def excuse(self, route: bytes) -> None:
        """Give back an attempt whose failure says nothing of the model."""
        with self._lock:
            self._attempts[route] -= 1
