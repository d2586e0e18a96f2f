"""One model on one server: its key, its limits, and which of its errors stop a run."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, json

from oloproof.calls.outages import BAD_KEY
from oloproof.calls.steps import (
    ATTEMPTS,
    MAX_RETRY_AFTER_S,
    Call,
    CallTimeout,
    Steps,
    Wait,
    retry_wait,
)
from oloproof.errors import ConfigError, TransientError
from oloproof.masking import quotable
from oloproof.models.keys import Key
from oloproof.network.access import Network
from oloproof.network.headers import ResolvedHeader
from oloproof.network.http import Connections, HttpError, Reply, Unreachable
from oloproof.network.ramp import Concurrency, most_in_flight
from oloproof.network.throttle import Throttle, shared_throttle
from oloproof_events.run import ModelUse, Usage

CALL_ERRORS = (HttpError, TransientError, CallTimeout)
"""What leaves a case missing, once there is to be no other attempt."""


class Tally(Struct, gc=False):
    """What one case has spent on one model so far. It outlives a failure."""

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
    """What a run has learnt of one model on one server, shared by all that ask it."""

    def __init__(self, concurrency: Concurrency, warn: Callable[[str], None]) -> None:
        self.concurrency = concurrency
        self.seats = threading.Semaphore(most_in_flight(concurrency))
        self.throttle: Throttle | None = None
        self.warn = warn
        self.closed_until = 0.0
        """The end of a pause that is too long to wait for."""
        self.has_answered = False
        self.seems_down = False
        self.refused: frozenset[str] = frozenset()
        """The request parameters that it has turned down."""
        self.top_logprobs = 0
        """The most that it gives, once it has refused more."""

    def threads_wanted(self) -> int:
        """How many threads its requests can keep busy just now."""
        if isinstance(self.concurrency, int):
            return self.concurrency
        return self.throttle.threads_wanted if self.throttle else 0


class ModelAccess(Struct, frozen=True, kw_only=True):
    """How one judge or system reaches its model."""

    role: str
    """What messages call the model, such as "judge"."""
    base_url: str
    model: str
    key: Key
    headers: dict[str, ResolvedHeader]
    parameters: dict[str, Any]
    timeout_s: float
    limits: Limits
    network: Network


def _rejects_key(reply: Reply) -> bool:
    return reply.status == 401 or (reply.status == 400 and bool(BAD_KEY.search(reply.text)))


class Endpoint:
    """Subclasses speak a protocol over this."""

    def __init__(self, access: ModelAccess) -> None:
        self.access, self.limits = access, access.limits
        secrets = [secret for header in access.headers.values() for secret in header.credentials]
        self._headers = {name.lower(): header.value for name, header in access.headers.items()}
        self._connections = Connections(
            access.base_url, {}, access.timeout_s, [access.key.value, *secrets], access.network
        )
        self.name = f"{access.model} at {self._connections.address}"
        self.role = access.role
        held = ExitStack()
        held.callback(self._connections.close)
        self.throttle = held.enter_context(shared_throttle(self.name))
        self.limits.throttle = self.throttle
        if not isinstance(self.limits.concurrency, int):
            self.throttle.find_limit(self.limits.concurrency)
        self.close = held.close

    def headers(self, key: str) -> dict[str, str]:
        """The protocol's own, which the user's `headers` override."""
        return {"authorization": f"Bearer {key}"} if key else {}

    def url(self, path: str) -> str:
        parts = urlsplit(self.access.base_url)
        return parts._replace(path=f"{parts.path.rstrip('/')}/{path}").geturl()

    def setup_fault(self, reply: Reply) -> str | None:
        """The cause and the fix, if this failed reply would be every case's.

        Some gateways answer 403 to one text that they dislike, so it counts only at the start.
        """
        if _rejects_key(reply) or (reply.status == 403 and not self.limits.has_answered):
            key = self.access.key
            if key.value:
                return f"rejected the key in {key.source}. Set a valid one"
            return f"wants a key. Set {key.source}"
        return None

    def exchange(self, url: str, body: Callable[[], Any] | None, tally: Tally) -> Steps[Reply]:
        """A reply that asking again would not change. No `body` makes it an unmetered GET.

        The body is made at the last moment, so that it reflects what was learnt while waiting.
        """

        sent_key = ""

        def request() -> Call:
            nonlocal sent_key
            sent_key, data = self.access.key.value, json.encode(body()) if body else None
            headers = self.headers(sent_key) | self._headers
            call = self._connections.call("POST" if body else "GET", url, data, headers)
            tally.attempts += body is not None
            return Call(self._send, (call,), call.timeout_s, metered=body is not None)

        limits, attempts = self.limits, 0
        with limits.seats:
            while True:
                if (left := limits.closed_until - monotonic()) > MAX_RETRY_AFTER_S:
                    raise TransientError(f"not asked, as {self.name} wants a pause of {left:.0f} s")
                attempts += 1
                try:
                    reply = yield from self.throttle.send(request, limits.warn)
                    if attempts < ATTEMPTS and self._renewed_key(reply, sent_key):
                        continue
                    return self._checked(reply)
                except (TransientError, CallTimeout) as error:
                    wait = self._after(error, attempts)
                yield wait

    def _renewed_key(self, reply: Reply, sent_key: str) -> bool:
        """Some services answer an expired token with 403."""
        key = self.access.key
        renewed = (_rejects_key(reply) or reply.status == 403) and key.renew(sent_key)
        if renewed:
            self._connections.hide([key.value])
        return renewed

    def _send(self, call: Call) -> Reply:
        return self.with_true_status(call.function(*call.args))

    def with_true_status(self, reply: Reply) -> Reply:
        """For a protocol in which a reply with status 200 may hold an error."""
        return reply

    def _checked(self, reply: Reply) -> Reply:
        if reply.status < 300:
            self.limits.has_answered = True
        elif fault := self.setup_fault(reply):
            raise ConfigError(
                f"The {self.role} {self.name} {fault}, and run again: finished work is kept. "
                f"It said {quotable(reply.complaint) or f'HTTP {reply.status}.'}"
            )
        elif reply.status in (408, 429) or reply.status >= 500:
            reply.check()
        return reply

    def _after(self, error: TransientError | CallTimeout, attempts: int) -> Wait:
        """The wait before another attempt. Once one case has used all its attempts on a server
        that has never answered, later cases get a single attempt each."""
        limits = self.limits
        asked = getattr(error, "retry_after", None) or 0
        if asked > MAX_RETRY_AFTER_S:
            limits.closed_until = monotonic() + asked
            limits.warn(
                f"The {self.role} {self.name} asks for a pause past the limit of "
                f"{MAX_RETRY_AFTER_S} s, so its cases are missing meanwhile. Run again later."
            )
        absent = isinstance(error, Unreachable) and not limits.has_answered
        if absent and limits.seems_down:
            raise error
        try:
            return retry_wait(error, attempts, timeouts=True)
        except Unreachable:
            limits.seems_down = True
            place = self.name + self._connections.through
            limits.warn(f"Nothing answers for the {self.role} {place}. Is its server running?")
            raise
