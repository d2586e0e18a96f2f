"""What models cost: the project's own prices, and the published ones of an optional package."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, Literal

from oloproof.errors import ConfigError
from oloproof.settings.section import Section
from oloproof_events.model_calls import TokenUsage
from oloproof_events.policy import Name
from oloproof_events.run import Amount

PUBLISHED = "published"


class Price(Section, frozen=True, kw_only=True, omit_defaults=True):
    """Dollars for a million tokens of the model that a judge or the system asks for."""

    model: Name
    input_per_mtok: Amount
    output_per_mtok: Amount
    cache_read_per_mtok: Amount | None = None
    cache_write_per_mtok: Amount | None = None
    """For input read from, and written to, the provider's prompt cache. By default, as input."""

    def cost(
        self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0
    ) -> float:
        cost = input_tokens * self.input_per_mtok + output_tokens * self.output_per_mtok
        for tokens, rate in (
            (cache_read, self.cache_read_per_mtok),
            (cache_write, self.cache_write_per_mtok),
        ):
            cost += 0 if rate is None else min(tokens, input_tokens) * (rate - self.input_per_mtok)
        return max(cost, 0) / 1e6


Pricing = Literal["published"] | tuple[Price | Literal["published"], ...]


class PriceList:
    """A price that the project lists comes before the published one."""

    def __init__(self, pricing: Pricing, judges_models: Iterable[str] = ()) -> None:
        entries: Sequence[Price | str] = [pricing] if isinstance(pricing, str) else pricing
        self._own = {price.model: price for price in entries if isinstance(price, Price)}
        self.listed = dict(self._own)
        """With the published rates of the judges' models, so that the run can record them."""
        self._package: Any = None
        if PUBLISHED in entries:
            try:
                self._package = import_module("genai_prices")
            except ImportError:
                raise ConfigError(
                    "`pricing: published` needs the `prices` extra. Install Oloproof as "
                    "`PATH[prices]`, or list the prices.",
                    "pricing",
                ) from None
            self._published("", TokenUsage(0, 0))  # loads the table, so that no case waits for it
        for model in set(judges_models) - self.listed.keys():
            rates = [self._published(model, TokenUsage(*one)) for one in ((1000, 0), (0, 1000))]
            if rates[0] is not None and rates[1] is not None:
                self.listed[model] = Price(
                    model=model,
                    input_per_mtok=round(rates[0] * 1000, 9),
                    output_per_mtok=round(rates[1] * 1000, 9),
                )

    def cost(
        self,
        tokens: TokenUsage,
        model: str | None,
        served_model: str | None,
        url: str | None = None,
    ) -> float | None:
        if price := self._own.get(model or "") or self._own.get(served_model or ""):
            return price.cost(tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)
        if not tokens.input + tokens.output:
            return 0.0
        for name in filter(None, (served_model, model) if self._package else ()):
            for address in (url, None):
                if (cost := self._published(name, tokens, address)) is not None:
                    return cost
        return None

    def _published(self, model: str, tokens: TokenUsage, url: str | None = None) -> float | None:
        if self._package:
            with suppress(LookupError, ValueError):
                usage = self._package.Usage(
                    input_tokens=tokens.input,
                    output_tokens=tokens.output,
                    cache_read_tokens=tokens.cache_read,
                    cache_write_tokens=tokens.cache_write,
                )
                return float(
                    self._package.calc_price(usage, model, provider_api_url=url).total_price
                )
        return None
