"""Which model to ask, at what address and with what key. Judges and systems share these settings.

This module is loaded at every start, so the protocols are imported only when a model is used.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta

from oloproof.errors import ConfigError
from oloproof.masking import looks_random, register_settings, without_secrets
from oloproof.network.access import Network, is_loopback
from oloproof.settings.section import Seconds, Section
from oloproof_events.policy import Name

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import Limits, ModelAccess

ChatProvider = Literal[
    "openai", "openai_compatible", "openai_responses", "azure", "anthropic", "gemini"
]
CommandLine = Annotated[tuple[str, ...], Meta(min_length=1)]
"""A program and its arguments."""


class Provider(NamedTuple):
    protocol: str
    key_variable: str
    address: str | None = None
    address_variables: tuple[str, ...] = ()
    """Those with which the vendor's own clients are pointed at a gateway."""
    version_path: str = ""
    """What those clients add to the address in the variable."""


_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
PROVIDERS = {
    "openai": Provider("openai", "OPENAI_API_KEY", "https://api.openai.com/v1", _OPENAI_VARIABLES),
    "openai_compatible": Provider("openai", "OPENAI_API_KEY", None, _OPENAI_VARIABLES),
    "openai_responses": Provider(
        "openai_responses", "OPENAI_API_KEY", "https://api.openai.com/v1", _OPENAI_VARIABLES
    ),
    "azure": Provider("azure", "AZURE_OPENAI_API_KEY", None, ("AZURE_OPENAI_ENDPOINT",)),
    "anthropic": Provider(
        "anthropic",
        "ANTHROPIC_API_KEY",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_BASE_URL",),
        "/v1",
    ),
    "gemini": Provider(
        "gemini",
        "GEMINI_API_KEY",
        "https://generativelanguage.googleapis.com/v1beta",
        ("GOOGLE_GEMINI_BASE_URL",),
        "/v1beta",
    ),
    "tei": Provider("tei", "OLOPROOF_MODEL_API_KEY"),
}
PROVIDER_ADDRESSES = {
    each.key_variable: each.address for each in PROVIDERS.values() if each.address
}
"""Each vendor's own address, by the name that its key usually has."""
_OWN_PARAMETERS = ("model", "messages", "input", "contents", "stream")


class ModelSettings(Section, frozen=True, kw_only=True):
    provider: ChatProvider | Literal["tei"]
    model: Name
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: CommandLine | None = None
    headers: dict[str, str] = {}
    parameters: dict[str, Any] = {}
    """More fields of the request, in the provider's own terms."""
    timeout_s: Seconds = 60

    @property
    def protocol(self) -> str:
        return PROVIDERS[self.provider].protocol

    @property
    def address(self) -> str:
        """`base_url`, or else the gateway that the environment names, or else the vendor's own."""
        address = self.base_url or self._gateway() or PROVIDERS[self.provider].address
        if not address:
            variables = "".join(f", or {v}" for v in PROVIDERS[self.provider].address_variables[:1])
            example = (
                "https://NAME.openai.azure.com"
                if self.provider == "azure"
                else "http://localhost:11434/v1"
            )
            raise ConfigError(
                f"`{self.provider}` has no address of its own. Set `base_url` to your server's, "
                f"such as {example}{variables}.",
                "base_url",
            )
        if self.provider == "azure" and not (parts := urlsplit(address)).path.strip("/"):
            address = parts._replace(path="/openai/v1").geturl()
        return address.rstrip("/")

    def _gateway(self) -> str | None:
        from oloproof.network.http import is_url

        for variable in PROVIDERS[self.provider].address_variables:
            if address := os.environ.get(variable, "").strip():
                if not is_url(address):
                    raise ConfigError(
                        f"{variable} is not an address like https://gateway.example.com/v1. "
                        "Correct it, or set `base_url`."
                    )
                if not (version := PROVIDERS[self.provider].version_path):
                    return address
                path, mark, query = address.partition("?")
                return f"{path.rstrip('/').removesuffix(version)}{version}{mark}{query}"
        return None

    @property
    def key_variable(self) -> str:
        return self.api_key_env or PROVIDERS[self.provider].key_variable

    @property
    def needs_key(self) -> bool:
        """Whether `key_variable` must be set. A command or a header may give the key instead."""
        from oloproof.network.headers import SECRET_HEADER

        if self.api_key_command or any(map(SECRET_HEADER.search, self.headers)):
            return self.api_key_env is not None
        return self.protocol == "anthropic" or not is_loopback(self.address)

    @property
    def endpoint(self) -> tuple[str, str, str]:
        """Whatever asks the same model on the same server shares its `Limits`."""
        return self.protocol, self.address, self.model

    def request_declaration(self) -> dict[str, Any]:
        """The `headers` and `parameters`, if there are any, as they may be stored.

        A header is a digest of its value less any credential, so a rotated key is no change.
        """
        from hashlib import sha256

        from oloproof.network.headers import header_identity

        headers = {
            name: sha256(header_identity(name, value, os.environ).encode()).hexdigest()[:16]
            for name, value in self.headers.items()
        }
        declared = {"headers": headers, "parameters": without_secrets(self.parameters)}
        return {name: value for name, value in declared.items() if value}

    def check(self) -> None:
        """Refuse a bad address, or a key pasted in place of its variable's name."""
        from oloproof.network.http import check_url

        check_url(self.address, "base_url")
        name = self.api_key_env
        if name is not None and (not name.isidentifier() or looks_random(name)):
            raise ConfigError(
                "`api_key_env` is the name of the variable that holds the key, such as "
                f"{PROVIDERS[self.provider].key_variable}, with no $. Never write the key itself "
                "here.",
                "api_key_env",
            )
        if name and self.api_key_command:
            raise ConfigError(
                "give `api_key_env` or `api_key_command`, not both.", "api_key_command"
            )
        for own in _OWN_PARAMETERS:
            if own in self.parameters:
                raise ConfigError(f"Oloproof sets `{own}` itself. Remove it.", "parameters", own)

    def access(
        self, network: Network, limits: "Limits", root: Path, *, role: str, name: str
    ) -> "ModelAccess":
        """Read the key. Messages speak of the `role`, such as "judge", with this `name`."""
        from oloproof.models.endpoint import ModelAccess
        from oloproof.models.keys import CommandKey, Key, checked_key
        from oloproof.network.headers import resolve_header

        address, variable = self.address, self.key_variable
        variables = network.variables(address)
        key: Key
        if self.api_key_command:
            network.check_command("api_key_command")
            key = CommandKey(self.api_key_command, root)
        else:
            key = Key(checked_key(variables.get(variable, "").strip(), variable), variable)
        if self.needs_key and not key.value:
            raise ConfigError(
                f"{variable} is unset or empty, and the {role} '{name}' needs it as its key. "
                "Set it, or name another variable with `api_key_env`."
            )
        register_settings(self.parameters)
        return ModelAccess(
            role=role,
            base_url=address,
            model=self.model,
            key=key,
            headers={name: resolve_header(name, v, variables) for name, v in self.headers.items()},
            parameters=self.parameters,
            timeout_s=self.timeout_s,
            limits=limits,
            network=network,
        )

    def open_chat(self, access: "ModelAccess") -> "Chat":
        from oloproof.models.anthropic import AnthropicChat
        from oloproof.models.gemini import GeminiChat
        from oloproof.models.openai_chat import AzureChat, OpenAiChat
        from oloproof.models.openai_responses import ResponsesChat

        chats: dict[str, type[Chat]] = {
            "openai": OpenAiChat,
            "azure": AzureChat,
            "openai_responses": ResponsesChat,
            "anthropic": AnthropicChat,
            "gemini": GeminiChat,
        }
        return chats[self.protocol](access)
