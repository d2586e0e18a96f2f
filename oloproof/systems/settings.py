"""The `system:` block, which is also what `@system` and `@rag_system` declare."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from oloproof.capture.replay import ReplayHosts
from oloproof.errors import ConfigError
from oloproof.models.settings import CommandLine, ModelSettings
from oloproof.settings.loading import convert_settings
from oloproof.settings.section import Positive, Seconds, Section
from oloproof.systems.artifacts import checked_kind
from oloproof_events.policy import Name

_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?")

KINDS = ("callable", "http", "rag", "prompt", "command", "recorded")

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
    body: Any = None
    """A JSON value whose strings are templates. By default the input is the body."""
    start: CommandLine | None = None
    ready: Annotated[str, Meta(pattern=r"^/($|[^/\\])")] | None = None
    """A path that answers a GET with 2xx once the started server can take requests."""
    start_timeout_s: Seconds = 60

    def __post_init__(self) -> None:
        if self.ready and not self.start:
            raise ConfigError("`ready` goes with `start`. Add that, or remove it.", "ready")


class PromptSettings(Section, frozen=True, kw_only=True):
    """It repeats the fields of `ModelSettings`, since here they may be templates of `params`."""

    provider: Name
    model: Name
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: CommandLine | None = None
    headers: dict[str, str] = {}
    parameters: dict[str, Any] | str = {}
    timeout_s: Seconds = 60
    template: str | list[dict[str, Any]] | None = None
    template_file: str | None = None
    tools: str | list[dict[str, Any]] | None = None
    """A list, or a YAML or JSON file that holds one. So too for `response_schema`."""
    response_schema: str | dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.template is not None and self.template_file is not None:
            raise ConfigError("give `template` or `template_file`, not both.", "template_file")

    def model_settings(self) -> ModelSettings:
        """For a block whose templates have been filled in."""
        given = {name: getattr(self, name) for name in ModelSettings.__struct_fields__}
        given["parameters"] = self.parameters if isinstance(self.parameters, dict) else {}
        model = convert_settings(given, ModelSettings)
        if model.provider == "tei":
            raise ConfigError("`tei` serves classifiers, which take no prompt.", "provider")
        return model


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
    prompt: PromptSettings | None = None
    command: CommandLine | None = None
    recorded: bool = False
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
        if (self.http or self.command or self.recorded) and self.replay != "auto":
            raise ConfigError(
                "`replay` is for a Python system or a prompt: the model calls of another program "
                "cannot be seen from here. Remove it.",
                "replay",
            )
        if self.records and (self.rag or self.http):
            how = "list them under `http.artifacts`" if self.http else "its stages record their own"
            raise ConfigError(f"`records` is for a callable system: {how}.", "records")
        if self.records and (self.prompt or self.command or self.recorded):
            raise ConfigError("`records` is for a callable system. Remove it.", "records")

    def declared(self, own: dict[str, Any]) -> dict[str, Any]:
        """The declaration of a system: what every kind has, and its `own`."""
        params = {"params": self.params} if self.params else {}
        return {"name": self.name, "version": self.version, "config": self.config, **params, **own}

    def with_params(self, params: dict[str, Any]) -> "SystemSettings":
        """These settings, with `params` laid over their own."""
        changed = structs.replace(self, params=self.params | params)
        vars(changed).update(vars(self))  # which fields were written out
        return changed
