"""A system behind an HTTP endpoint."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import json, to_builtins

from oloproof.calls import Call, Steps
from oloproof.errors import ConfigError, within
from oloproof.network.access import LOCAL, Network
from oloproof.network.http import (
    Connections,
    HttpError,
    Reply,
    Unreachable,
    check_url,
    printable_url,
    without_login,
)
from oloproof.systems.artifacts import checked_kind
from oloproof.systems.attempts import attempt
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.recorder import CaseRecorder
from oloproof.systems.settings import HttpSettings, SystemSettings
from oloproof.values.paths import ABSENT, lookup

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


def _resolve(name: str, template: str, environment: Mapping[str, str]) -> tuple[str, list[str]]:
    """A header's value, and the secrets in it."""
    if "${" in VARIABLE.sub("", template) or not _HEADER_NAME.fullmatch(name):
        raise ConfigError("write a header as `Authorization: Bearer ${TOKEN}`.", "headers", name)
    secrets = []
    for variable in VARIABLE.findall(template):
        if not environment.get(variable):
            raise ConfigError(
                f"{variable} is unset or empty. Set it, and run again.", "headers", name
            )
        secrets.append(environment[variable])
    value = VARIABLE.sub(lambda match: environment[match[1]], template)
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(
            f"the header {name} holds a line break or a character that is not ASCII. Remove it.",
            "headers",
            name,
        )
    if not secrets and SECRET_HEADER.search(name):
        secrets = value.split()[-1:]
    return value.strip(), secrets


def _received(body: Any) -> str:
    if isinstance(body, dict):
        return f"its keys are: {', '.join(list(body)[:20]) or 'none'}"
    return "it is not an object"


class HttpSystem(System):
    kind = "http"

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
        self._headers = {name: value for name, (value, _) in resolved.items()}
        self._secrets = [secret for _, secrets in resolved.values() for secret in secrets]
        self.records = frozenset(self._artifacts)
        shown = {"url": printable_url(http.url), "headers": sorted(http.headers), "timeout_s": None}
        self.declaration = {
            "name": self.name,
            "version": self.version,
            "config": settings.config,
            "http": {k: v for k, v in (to_builtins(http) | shown).items() if v},
        }
        self.unstored = without_login(http.url), http.headers
        self.not_reusable = None if self.version else "no version declared"

    def open(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._connections = Connections(
            self._http.url, self._headers, self.timeout_s, self._secrets, self._network
        )

    def close(self) -> None:
        self._connections.close()

    def _send(self, call: Call) -> Any:
        try:
            return call.function(*call.args)
        except Unreachable:
            self._warn(f"Nothing answers at {self._connections.address}. Is the system running?")
            raise

    def execute(self, task: Task) -> Steps[Execution]:
        http, recorder = self._http, CaseRecorder(task.replicate, None)
        call = self._connections.call(http.method, http.url, json.encode(task.input()))
        return attempt(
            lambda: Call(self._send, (call,), call.timeout_s),
            recorder,
            lambda reply: self._read(reply, recorder),
            retry_timeouts=True,
        )

    def _read(self, reply: Reply, recorder: CaseRecorder) -> Any:
        reply.check()
        body = reply.json()
        output = lookup(body, self._http.output_path)
        if output is ABSENT:
            raise HttpError(f"the reply has no {self._http.output_path}; {_received(body)}")
        for kind, path in self._artifacts.items():
            found = lookup(body, path)
            if found is ABSENT:
                recorder.violation = ConfigError(
                    f"a reply has no {path}, which `http.artifacts` declares for {kind}; "
                    f"{_received(body)}."
                )
                break
            recorder.artifact(kind, found)
        return output
