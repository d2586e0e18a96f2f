"""The `system:` block, which is also what `@system` and `@rag_system` declare."""

import re
from typing import Any, Literal

from oloproof.capture.replay import ReplayHosts
from oloproof.errors import ConfigError
from oloproof.settings.section import Positive, Seconds, Section
from oloproof.systems.artifacts import checked_kind
from oloproof_events.policy import Name

_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?")

DECLARED = "__oloproof_system__"
"""The attribute under which a decorator leaves its `SystemSettings`."""


class HttpSettings(Section, frozen=True, kw_only=True):
    url: str
    method: Literal["POST", "GET", "PUT"] = "POST"
    output_path: str | None = None
    artifacts: dict[str, str] = {}
    headers: dict[str, str] = {}
    timeout_s: Seconds = 30
    version: str | None = None


class RagSettings(Section, frozen=True, kw_only=True):
    object: str
    depth: Positive | None = None
    top_k: Positive | None = None
    token_budget: Positive | None = None
    index_version: str | None = None
    citations_path: str | None = None


class SystemSettings(Section, frozen=True, kw_only=True):
    name: Name
    version: Name | None = None
    callable: str | None = None
    http: HttpSettings | None = None
    rag: RagSettings | None = None
    config: dict[str, Any] | None = None
    params: dict[str, Any] = {}
    """What a sweep varies. Templates read them as `{{ params.x }}`."""
    code_paths: tuple[str, ...] = ()
    records: tuple[str, ...] | None = None
    timeout_s: Seconds | None = None
    replay: ReplayHosts = "auto"

    def __post_init__(self) -> None:
        for at, kind in enumerate(self.records or ()):
            checked_kind(kind, "records", at)
        for number, host in enumerate(() if isinstance(self.replay, str) else self.replay):
            if not _HOST.fullmatch(host):
                raise ConfigError(
                    f"'{host}' is no host. Write a name with an optional port, such as "
                    "llm.example.com or localhost:8080.",
                    "replay",
                    number,
                )
        if self.http and self.replay != "auto":
            raise ConfigError(
                "`replay` is for a Python system: the model calls of a server cannot be seen from "
                "here. Remove it.",
                "replay",
            )
        if self.records and (self.rag or self.http):
            how = "list them under `http.artifacts`" if self.http else "its stages record their own"
            raise ConfigError(f"`records` is for a callable system: {how}.", "records")
