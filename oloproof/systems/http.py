"""A system behind an HTTP endpoint."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from msgspec import json, structs, to_builtins

from oloproof.calls.steps import Call, Steps, Wait
from oloproof.errors import ConfigError, within
from oloproof.masking import masked, quotable
from oloproof.network.access import LOCAL, Network, is_loopback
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
from oloproof.network.streams import stream_events
from oloproof.network.throttle import shared_throttle
from oloproof.systems.artifacts import checked_kind
from oloproof.systems.attempts import attempt
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.media import input_as_json, without_bytes
from oloproof.systems.recorder import CaseRecorder
from oloproof.systems.settings import HttpSettings, SystemSettings
from oloproof.systems.streamed import joined
from oloproof.values.json import listed_keys
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.case import Case

if TYPE_CHECKING:
    from oloproof.systems.server import StartedServer


def _received(body: Any) -> str:
    if isinstance(body, dict):
        return masked(f"its keys are: {listed_keys(body)}")
    return "it is not an object"


class HttpSystem(System):
    kind = "http"
    runs_here = False
    artifacts_setting = "http.artifacts"
    timings = frozenset({"latency_ms", "first_token_ms"})
    known_params: frozenset[str] | None = frozenset()
    _body: Callable[[Any], Any] | None = None
    _server: "StartedServer | None" = None

    def __init__(
        self,
        settings: SystemSettings,
        http: HttpSettings,
        network: Network = LOCAL,
        root: Path = Path(),
    ) -> None:
        self.name, self.version = settings.name, settings.version or http.version
        self.timeout_s, self._network, self._root = http.timeout_s, network, root
        with within("http"):
            self._http = http = self._filled(http, settings.params)
            check_url(http.url, "url")
            if http.start:
                self._check_start(http.start)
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

    def _filled(self, http: HttpSettings, params: Mapping[str, Any]) -> HttpSettings:
        """Fill `params` into the address and the command, and compile the body."""
        if http.body is None and not http.start and "{{" not in http.url:
            return http
        from oloproof.systems.templates import Templates

        templates = Templates(params)
        url = templates.setting(http.url, "url", as_text=True)
        with within("start"):
            start = http.start and tuple(templates.command(http.start))
        if http.body is not None:
            with within("body"):
                self._body, self.checks_cases = templates.value(http.body), True
                if not templates.reads_input:
                    raise ConfigError(
                        "the body never reads the input, so every case would send the same. Put "
                        '"{{ input }}" in it.'
                    )
        self.known_params = templates.known_params
        return structs.replace(http, url=url, start=start)

    def _check_start(self, command: Sequence[str]) -> None:
        from oloproof.processes.programs import named_files

        self._network.check_command("http.start")
        if not is_loopback(self._http.url):
            raise ConfigError("`start` starts a server here, so `url` must be on localhost.", "url")
        self.code_paths, self.starts_process = named_files(command, self._root), True

    def _request_body(self, given: Any) -> bytes:
        return json.encode(self._body(given) if self._body else given)

    def check_case(self, case: Case) -> None:
        self._request_body(without_bytes(case.input))

    def open(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._connections = Connections(
            self._http.url, self._headers, self.timeout_s, self._secrets, self._network
        )
        self._held = ExitStack()
        self._held.callback(self._connections.close)
        if self._http.start:
            from oloproof.systems.server import shared_server

            server = shared_server(self._http.start, self._root, self._http)
            self._server = self._held.enter_context(server)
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
            if self._server:
                raise
            place = self._connections.address + self._connections.through
            self._warn(f"Nothing answers at {place}. Is the system running?")
            raise

    def execute(self, task: Task) -> Steps[Execution]:
        http, recorder = self._http, CaseRecorder(task.replicate, None)
        call = self._connections.call(
            http.method, http.url, self._request_body(input_as_json(task))
        )
        streaming_ms: list[float] = []
        steps = attempt(
            lambda: Call(self._send, (call,), call.timeout_s),
            recorder,
            lambda reply: self._read(reply, recorder, streaming_ms),
            retry_timeouts=True,
        )
        execution = yield from self._throttled(steps, recorder)
        if execution.error:
            if self._server:  # else each later case would count as an outage
                self._server.check_running()
        elif streaming_ms:
            execution.first_token_ms = round(max(execution.latency_ms - streaming_ms[-1], 0), 3)
        return execution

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

    def _read(self, reply: Reply, recorder: CaseRecorder, streaming_ms: list[float]) -> Any:
        """For a stream, the time from its first piece of output to its end goes in the list."""
        reply.check()
        if (events := stream_events(reply)) is None:
            bodies = [reply.json()]
            output = lookup(bodies[0], self._http.output_path)
        else:
            output, first, bodies = joined(events, self._http.output_path)
            streaming_ms.append((reply.ended - (first or reply.ended)) * 1000)
        body = bodies[-1] if bodies else None
        if output is ABSENT:
            raise HttpError(f"the reply has no {self._http.output_path}; {_received(body)}")
        for kind, path in self._artifacts.items():
            held = [value for one in bodies if (value := lookup(one, path)) is not ABSENT]
            payload = next(filter(None, reversed(held)), held[-1]) if held else ABSENT
            if payload is ABSENT:
                recorder.violation = ConfigError(
                    f"a reply has no {path}, which `http.artifacts` declares for {kind}"
                    f"{quotable(f'; {_received(body)}')}."
                )
                break
            recorder.artifact(kind, payload)
        return output
