"""A system behind an HTTP endpoint."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any

from msgspec import json, to_builtins

from oloproof.calls import Call, Steps, Wait
from oloproof.errors import ConfigError, within
from oloproof.masking import masked
from oloproof.network.access import LOCAL, Network
from oloproof.network.headers import resolve_header
from oloproof.network.http import (
    Connections,
    HttpError,
    Reply,
    Unreachable,
    check_url,
    printable_url,
    without_url_credentials,
)
from oloproof.network.ramp import Auto
from oloproof.network.throttle import shared_throttle
from oloproof.systems.artifacts import checked_kind
from oloproof.systems.attempts import attempt
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.recorder import CaseRecorder
from oloproof.systems.settings import HttpSettings, SystemSettings
from oloproof.values.paths import ABSENT, lookup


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
            resolved = {
                name: resolve_header(name, v, environment) for name, v in http.headers.items()
            }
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

    def find_limit(self, auto: Auto) -> Callable[[], int]:
        self._throttle.find_limit(auto)
        return lambda: self._throttle.threads_wanted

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
