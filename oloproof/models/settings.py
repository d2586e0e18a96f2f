"""Which model to ask, at what address and with what key. Judges and systems share these settings.

This module is loaded at every start, so the protocols are imported only when a model is used.
"""

import os
from typing import TYPE_CHECKING, Literal, NamedTuple

from oloproof.errors import ConfigError
from oloproof.masking import looks_random
from oloproof.network.access import Network, is_loopback
from oloproof.settings.section import Seconds, Section
from oloproof_events.policy import Name

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import Limits, ModelAccess

ChatProvider = Literal["openai", "openai_compatible", "anthropic"]


class Provider(NamedTuple):
    protocol: str
    key_variable: str
    address: str | None = None
    address_variables: tuple[str, ...] = ()
    """Those with which the vendor's own clients are pointed at a gateway."""


_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
PROVIDERS = {
    "openai": Provider("openai", "OPENAI_API_KEY", "https://api.openai.com/v1", _OPENAI_VARIABLES),
    "openai_compatible": Provider("openai", "OPENAI_API_KEY", None, _OPENAI_VARIABLES),
    "anthropic": Provider(
        "anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1", ("ANTHROPIC_BASE_URL",)
    ),
    "tei": Provider("tei", "OLOPROOF_MODEL_API_KEY"),
}
PROVIDER_ADDRESSES = {
    each.key_variable: each.address for each in PROVIDERS.values() if each.address
}
"""Each vendor's own address, by the name that its key usually has."""


class ModelSettings(Section, frozen=True, kw_only=True):
    provider: ChatProvider | Literal["tei"]
    model: Name
    base_url: str | None = None
    api_key_env: str | None = None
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
            raise ConfigError(
                f"`{self.provider}` has no address of its own. Set `base_url` to your server's, "
                f"such as http://localhost:11434/v1{variables}.",
                "base_url",
            )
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
                if self.protocol != "anthropic":
                    return address
                # Anthropic's clients add /v1 to their variable, and OpenAI's expect it there.
                path, mark, query = address.partition("?")
                return f"{path.rstrip('/').removesuffix('/v1')}/v1{mark}{query}"
        return None

    @property
    def key_variable(self) -> str:
        return self.api_key_env or PROVIDERS[self.provider].key_variable

    @property
    def needs_key(self) -> bool:
        return self.protocol == "anthropic" or not is_loopback(self.address)

    @property
    def endpoint(self) -> tuple[str, str, str]:
        """Whatever asks the same model on the same server shares its `Limits`."""
        return self.protocol, self.address, self.model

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

    def access(self, network: Network, limits: "Limits", *, role: str, name: str) -> "ModelAccess":
        """Read the key. Messages speak of the `role`, such as "judge", with this `name`."""
        from oloproof.models.endpoint import ModelAccess

        address, variable = self.address, self.key_variable
        key = network.variables(address).get(variable, "").strip()
        if self.needs_key and not key:
            raise ConfigError(
                f"{variable} is unset or empty, and the {role} '{name}' needs it as its key. "
                "Set it, or name another variable with `api_key_env`."
            )
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(
                f"{variable} holds a line break or a character that is not ASCII. Set it to the "
                "key alone."
            )
        return ModelAccess(
            role=role,
            base_url=address,
            model=self.model,
            key=key or None,
            key_variable=variable,
            timeout_s=self.timeout_s,
            limits=limits,
            network=network,
        )

    def open_chat(self, access: "ModelAccess") -> "Chat":
        from oloproof.models.chat import AnthropicChat, OpenAiChat

        return (AnthropicChat if self.protocol == "anthropic" else OpenAiChat)(access)
