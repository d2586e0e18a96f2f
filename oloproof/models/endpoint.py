"""One model on one server: its key, its limits, and which of its errors stop a run."""

import threading
from collections.abc import Callable, Mapping
from ipaddress import ip_address
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, json

from oloproof.calls import MAX_RETRY_AFTER_S, CallTimeout, Steps, Wait, retry_wait
from oloproof.errors import ConfigError, TransientError
from oloproof.network.access import Network
from oloproof.network.http import Connections, HttpError, Reply, Unreachable
from oloproof_events.run import ModelUse, Usage

CALL_ERRORS = (HttpError, TransientError, CallTimeout)
"""What leaves a case missing, once there is to be no other attempt."""


class Tally(Struct, gc=False):
    """What one judge has spent on one case so far. It outlives a failure."""

    attempts: int = 0
    served_model: str | None = None
    input_tokens: int | None = 0
    output_tokens: int | None = 0

    def answered(self, model: str, input_tokens: int | None, output_tokens: int | None) -> None:
        self.served_model = model[:200]
        self.input_tokens = _sum(self.input_tokens, input_tokens)
        self.output_tokens = _sum(self.output_tokens, output_tokens)

    def uses(self) -> tuple[ModelUse, ...]:
        """With no answer there is no served model, and the tokens are unknown."""
        if not self.attempts:
            return ()
        usage = Usage(self.input_tokens, self.output_tokens) if self.served_model else None
        return (ModelUse(served_model=self.served_model, attempts=self.attempts, usage=usage),)


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second


class Limits:
    """What the judges of a run that ask the same model on the same server have in common."""

    def __init__(self, concurrency: int, warn: Callable[[str], None]) -> None:
        self.seats = threading.Semaphore(concurrency)
        self.warn = warn
        self.resume_at, self.pause_cause = 0.0, ""
        self.has_answered = False
        self.seems_down = False
        self.refused: frozenset[str] = frozenset()
        """The request parameters that it has turned down."""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def read_key(
    variables: Mapping[str, str], variable: str, criterion: str, *, required: bool
) -> str | None:
    key = variables.get(variable, "").strip()
    if required and not key:
        raise ConfigError(
            f"{variable} is unset or empty, and the judge '{criterion}' needs it as its key. "
            "Set it, or name another variable with `api_key_env`."
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f"{variable} holds a line break or a character that is not ASCII. Set it to the key "
            "alone."
        )
    return key or None


class ModelAccess(Struct, frozen=True, kw_only=True):
    """How one judge reaches its model."""

    base_url: str
    model: str
    key: str | None
    key_variable: str
    timeout_s: float
    limits: Limits
    network: Network


class Endpoint:
    """Subclasses speak a protocol over this."""

    def __init__(self, access: ModelAccess) -> None:
        self.access, self.limits = access, access.limits
        secrets = [access.key] if access.key else []
        self._connections = Connections(
            access.base_url, self.headers(), access.timeout_s, secrets, access.network
        )
        self.name = f"{access.model} at {self._connections.address}"
        self.close = self._connections.close

    def headers(self) -> Mapping[str, str]:
        return {"authorization": f"Bearer {self.access.key}"} if self.access.key else {}

    def url(self, path: str) -> str:
        parts = urlsplit(self.access.base_url)
        return parts._replace(path=f"{parts.path.rstrip('/')}/{path}").geturl()

    def setup_fault(self, reply: Reply) -> str | None:
        """The cause and the fix, if this failed reply would be every case's.

        Some gateways answer 403 to one text that they dislike, so it counts only at the start.
        """
        if reply.status == 401 or (reply.status == 403 and not self.limits.has_answered):
            variable = self.access.key_variable
            if self.access.key:
                return f"rejected the key in {variable}. Set a valid one"
            return f"wants a key. Set {variable}"
        return None

    def exchange(self, url: str, body: Callable[[], Any] | None, tally: Tally) -> Steps[Reply]:
        """A reply that asking again would not change. No `body` makes it an unmetered GET.

        The body is made at the last moment, so that it reflects what was learnt while waiting.
        """
        limits, attempts = self.limits, 0
        with limits.seats:
            while True:
                yield from self._pause()
                call = self._connections.call(
                    "POST" if body else "GET", url, json.encode(body()) if body else None
                )
                call.metered = body is not None
                attempts += 1
                tally.attempts += call.metered
                try:
                    return self._checked((yield call))
                except (TransientError, CallTimeout) as error:
                    wait = self._after(error, attempts)
                yield wait

    def _pause(self) -> Steps[None]:
        limits = self.limits
        while (left := limits.resume_at - monotonic()) > 0:
            if left > MAX_RETRY_AFTER_S:
                raise TransientError(f"not asked, as {limits.pause_cause}")
            yield Wait(min(left, 1))  # whoever was told to wait has announced it

    def _checked(self, reply: Reply) -> Reply:
        if reply.status < 300:
            self.limits.has_answered = True
        elif fault := self.setup_fault(reply):
            raise ConfigError(
                f"The judge {self.name} {fault}, and run again: finished work is kept. "
                f"It said HTTP {reply.status}: {reply.excerpt}".removesuffix(": ")
            )
        elif reply.status in (408, 429) or reply.status >= 500:
            reply.check()
        return reply

    def _after(self, error: TransientError | CallTimeout, attempts: int) -> Wait:
        """The wait before another attempt. A server that was never there gets one for each case."""
        limits = self.limits
        asked = getattr(error, "retry_after", None) or 0
        if asked and monotonic() + asked > limits.resume_at:
            limits.pause_cause = f"{self.name} asked for a pause of {asked:.0f} s"
            limits.resume_at = monotonic() + asked
            if asked > MAX_RETRY_AFTER_S:
                limits.warn(
                    f"The judge {self.name} asks for a pause past the limit of "
                    f"{MAX_RETRY_AFTER_S} s, so its cases are missing meanwhile. Run again later."
                )
        absent = isinstance(error, Unreachable) and not limits.has_answered
        if absent and limits.seems_down:
            raise error
        try:
            return retry_wait(error, attempts, timeouts=True)
        except Unreachable:
            limits.seems_down = True
            limits.warn(f"Nothing answers for the judge {self.name}. Is its server running?")
            raise
