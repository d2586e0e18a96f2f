"""What every judge that asks one model has: an address, a key, and a tally of its calls.

These modules are loaded at every start, so the providers are imported only when a judge is used.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from msgspec import structs

from oloproof.calls import Failure, Steps
from oloproof.errors import ConfigError
from oloproof.evaluators.base import (
    CallingEvaluator,
    ExecutedCase,
    Services,
    Setup,
    Unreadable,
    Verdict,
)
from oloproof.settings.section import Seconds
from oloproof_events.policy import Name

if TYPE_CHECKING:
    from oloproof.models.chat import Chat
    from oloproof.models.endpoint import ModelAccess, Tally

_PASTED_KEY = re.compile(r"(?=[A-Za-z]*\d|[A-Z\d]*[a-z][a-z\d]*[A-Z])[A-Za-z\d]{20}")
"""Twenty letters and digits in a row, mixed as no one mixes them in a name."""
_DEFAULTS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "tei": ("", "OLOPROOF_MODEL_API_KEY"),
}
PROVIDER_ADDRESSES = {variable: address for address, variable in _DEFAULTS.values() if address}
"""By the name that each provider's key usually has."""


class ModelJudge(CallingEvaluator, frozen=True, kw_only=True, dict=True):
    model: Name
    base_url: str | None = None
    api_key_env: str | None = None
    timeout_s: Seconds = 60

    OUTSIDE_IDENTITY: ClassVar[frozenset[str]] = frozenset(
        {"on_execution_error", "api_key_env", "timeout_s", "provider"}
    )

    @property
    def protocol(self) -> str:
        raise NotImplementedError

    @property
    def address(self) -> str:
        return (self.base_url or _DEFAULTS[self.protocol][0]).rstrip("/")

    @property
    def key_variable(self) -> str:
        return self.api_key_env or _DEFAULTS[self.protocol][1]

    @property
    def needs_key(self) -> bool:
        from oloproof.models.endpoint import is_loopback

        return self.protocol == "anthropic" or not is_loopback(self.address)

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model,)

    def resolved(self, setup: Setup) -> Self:
        from oloproof.network.http import check_url

        check_url(self.address, "base_url")
        name = self.api_key_env
        if name is not None and (not name.isidentifier() or _PASTED_KEY.search(name)):
            raise ConfigError(
                "`api_key_env` is the name of the variable that holds the key, such as "
                f"{_DEFAULTS[self.protocol][1]}, with no $. Never write the key itself here.",
                "api_key_env",
            )
        return super().resolved(setup)

    def declaration(self) -> dict[str, Any]:
        from oloproof.network.http import printable_url

        return super().declaration() | {"base_url": printable_url(self.address)}

    def identity(self) -> dict[str, Any]:
        """A query may choose the model, so its values count, though they are never stored."""
        from oloproof.network.http import without_login

        place = {"base_url": without_login(self.address), "protocol": self.protocol}
        return super().identity() | place

    def access(self, services: Services) -> "ModelAccess":
        from oloproof.models.endpoint import Limits, ModelAccess, read_key

        variables = services.network.variables(self.address)
        key = read_key(variables, self.key_variable, self.criterion, required=self.needs_key)
        endpoint = self.protocol, self.address, self.model
        if endpoint not in services.shared:
            services.shared[endpoint] = Limits(services.judge_concurrency, services.warn)
            services.workers += services.judge_concurrency
        return ModelAccess(
            base_url=self.address,
            model=self.model,
            key=key,
            key_variable=self.key_variable,
            timeout_s=self.timeout_s,
            limits=services.shared[endpoint],
            network=services.network,
        )


def tallied(
    ask: Callable[[ExecutedCase, "Tally"], Steps[Verdict]],
) -> Callable[[ExecutedCase], Steps[Verdict]]:
    """Whatever goes wrong with one case leaves it missing, with what it spent."""
    from oloproof.models.chat import CutOff, Refused
    from oloproof.models.endpoint import CALL_ERRORS, Tally

    faults = (*CALL_ERRORS, CutOff, Refused, Unreadable)

    def judge(case: ExecutedCase) -> Steps[Verdict]:
        tally = Tally()
        try:
            verdict = yield from ask(case, tally)
        except faults as error:
            verdict = Verdict(error=Failure.of(error))
        return structs.replace(verdict, models=tally.uses())

    return judge


class ChatJudge(ModelJudge, frozen=True, kw_only=True, dict=True):
    provider: Literal["openai", "openai_compatible", "anthropic"]

    @property
    def protocol(self) -> str:
        return "anthropic" if self.provider == "anthropic" else "openai"

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        from oloproof.models.chat import AnthropicChat, OpenAiChat

        chat = (AnthropicChat if self.protocol == "anthropic" else OpenAiChat)(
            self.access(services)
        )
        services.on_close.append(chat.close)
        return tallied(lambda case, tally: self.ask(chat, case, tally))

    def ask(self, chat: "Chat", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        raise NotImplementedError

    def read(self, case: ExecutedCase) -> Any:
        return {"input": case.scenario.input, "expected": case.expected, "output": case.output}
