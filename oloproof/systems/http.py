"""A system behind an HTTP endpoint."""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from msgspec import json, to_builtins

from oloproof.calls import Call, Steps, Wait
from oloproof.errors import ConfigError, within
from oloproof.masking import MASK, is_credential, looks_random, masked
from oloproof.network.access import LOCAL, Network
from oloproof.network.http import (
    Connections,
    HttpError,
    Reply,
    Unreachable,
    check_url,
    printable_url,
    without_url_credentials,
)
from oloproof.network.throttle import shared_throttle
from oloproof.systems.artifacts import checked_kind
from oloproof.systems.attempts import attempt
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.recorder import CaseRecorder
from oloproof.systems.settings import HttpSettings, SystemSettings
from oloproof.values.paths import ABSENT, lookup

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_NAMED_PART = re.compile(r"\s*([\w.-]+)=(?=[^=])")
_SESSION = re.compile(r"(sess(ion)?([_-]?id)?|\bsid)$", re.IGNORECASE)
SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


class _Header(NamedTuple):
    value: str
    credentials: list[str]
    identity: str
    """The value without its credentials, so that rotating one keeps the cache."""


def _resolve(name: str, template: str, environment: Mapping[str, str]) -> _Header:
    if "${" in VARIABLE.sub("", template) or not _HEADER_NAME.fullmatch(name):
        raise ConfigError("write a header as `Authorization: Bearer ${TOKEN}`.", "headers", name)
    for variable in VARIABLE.findall(template):
        if not environment.get(variable):
            raise ConfigError(
                f"{variable} is unset or empty. Set it, and run again.", "headers", name
            )
    value = VARIABLE.sub(lambda match: environment[match[1]], template)
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(
            f"the header {name} holds a line break or a character that is not ASCII. Remove it.",
            "headers",
            name,
        )
    credentials: list[str] = []
    parts = [_identity(name, part, environment, credentials) for part in template.split(";")]
    return _Header(value.strip(), credentials, ";".join(parts))


def _identity(
    header: str, part: str, environment: Mapping[str, str], credentials: list[str]
) -> str:
    """One part of a header, filled in except for its credentials, which are added to the list.

    A part such as a cookie's `variant=b` goes by its own name, since it may select behaviour.
    A session, or a random value under an unknown name, may be a credential or select behaviour.
    It is masked in outputs, and yet stays in the part.
    """
    named = _NAMED_PART.match(part)
    name = named[1] if named else header
    is_session = bool(_SESSION.search(name))

    def filled(match: re.Match[str]) -> str:
        value = environment[match[1]]
        certain = is_credential(name, value) or is_credential(match[1], value)
        if certain or is_session or looks_random(value):
            credentials.append(value)
        return match[0] if certain else value

    if VARIABLE.search(part):
        return VARIABLE.sub(filled, part)
    literal = part[named.end() :] if named else part.strip().rpartition(" ")[2]
    certain = bool(literal) and is_credential(name, literal)
    if certain or (literal and is_session):
        credentials.append(literal)
    return part.replace(literal, MASK) if certain else part


def _received(body: Any) -> str:
    if isinstance(body, dict):
        return masked(f"its keys are: {', '.join(list(body)[:20]) or 'none'}")
    return "it is not an object"


class HttpSystem(System):
    kind = "http"
    runs_here = False
    artifacts_setting = "http.artifacts"

    def __init__(
        self,
        settings: SystemSettings,
        http: HttpSettings,
        network: Network = LOCAL,
    ) -> None:
        self.name, self.version = settings.name, settings.version or http.version
        self.timeout_s, self._http, self._network = http.timeout_s, http, network
        with within("http"):
            check_url(http.url, "url")
            self._artifacts = {
                checked_kind(k, "artifacts", k): v for k, v in http.artifacts.items()
            }
            environment = network.variables(http.url)
            resolved = {name: _resolve(name, v, environment) for name, v in http.headers.items()}
        self._headers = {name: header.value for name, header in resolved.items()}
        self._secrets = [secret for header in resolved.values() for secret in header.credentials]
        self.records = frozenset(self._artifacts)
        shown = {"url": printable_url(http.url), "headers": sorted(http.headers), "timeout_s": None}
        self.declaration = {
            "name": self.name,
            "version": self.version,
            "config": settings.config,
            "http": {k: v for k, v in (to_builtins(http) | shown).items() if v},
        }
        if settings.params:
            self.declaration["params"] = settings.params
        identities = {name: header.identity for name, header in resolved.items()}
        self.unstored = without_url_credentials(http.url), identities
        self.not_reusable = None if self.version else "no version declared"

    def open(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._connections = Connections(
            self._http.url, self._headers, self.timeout_s, self._secrets, self._network
        )
        self._held = ExitStack()
        self._held.callback(self._connections.close)
        self._throttle = self._held.enter_context(shared_throttle(self._connections.address))

    def close(self) -> None:
        self._held.close()

    def _send(self, call: Call) -> Any:
        try:
            return call.function(*call.args)
        except Unreachable:
            place = self._connections.address + self._connections.through
            self._warn(f"Nothing answers at {place}. Is the system running?")
            raise

    def execute(self, task: Task) -> Steps[Execution]:
        http, recorder = self._http, CaseRecorder(task.replicate, None)
        call = self._connections.call(http.method, http.url, json.encode(task.input()))
        steps = attempt(
            lambda: Call(self._send, (call,), call.timeout_s),
            recorder,
            lambda reply: self._read(reply, recorder),
            retry_timeouts=True,
        )
        return self._throttled(steps, recorder)

    def _throttled(self, steps: Steps[Execution], recorder: CaseRecorder) -> Steps[Execution]:
        """Run `steps` with each call put through the throttle, whose waits are not latency."""
        requests, waiting_since = 0, 0.0

        def start(call: Call) -> Call:
            nonlocal requests, waiting_since
            now = perf_counter()
            recorder.queued_s += now - waiting_since
            requests, waiting_since = requests + 1, now
            return call

        try:
            step = next(steps)
            while True:
                if isinstance(step, Wait):
                    step = steps.send((yield step))
                    continue
                waiting_since = perf_counter()
                try:
                    reply = yield from self._throttle.send(partial(start, step), self._warn)
                except Exception as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(reply)
        except StopIteration as finished:
            execution: Execution = finished.value
        execution.attempts = requests
        return execution

    def _read(self, reply: Reply, recorder: CaseRecorder) -> Any:
        reply.check()
        body = reply.json()
        output = lookup(body, self._http.output_path)
        if output is ABSENT:
            raise HttpError(f"the reply has no {self._http.output_path}; {_received(body)}")
        for kind, path in self._artifacts.items():
            payload = lookup(body, path)
            if payload is ABSENT:
                recorder.violation = ConfigError(
                    f"a reply has no {path}, which `http.artifacts` declares for {kind}; "
                    f"{_received(body)}."
                )
                break
            recorder.artifact(kind, payload)
        return output
