"""Holds a run to its budget. Calls already in flight may overshoot it; cached work is free."""

import threading
from collections.abc import Callable

from oloproof.config.plan import Plan
from oloproof.config.pricing import PriceList
from oloproof.config.project import Budget
from oloproof.engine.control import Control
from oloproof.errors import ConfigError, nearest
from oloproof.evaluators import ModelClassifier
from oloproof.evaluators.base import CallingEvaluator
from oloproof_events.model_calls import TokenUsage
from oloproof_events.run import Usage
from oloproof_events.vocabulary import StopCause


def checked_prices(plan: Plan, warn: Callable[[str], None]) -> PriceList:
    judges = (one for one in plan.evaluators if isinstance(one, CallingEvaluator))
    user = plan.settings.simulated_user
    models = [model for one in judges for model in one.models] + ([user.model] if user else [])
    prices = PriceList(plan.settings.pricing, models)
    _check_budget(plan, prices, warn)
    return prices


def _check_budget(plan: Plan, prices: PriceList, warn: Callable[[str], None]) -> None:
    """Refuse a budget in dollars that a judge's calls would never count against."""
    budget, priced = plan.settings.budget, list(prices.listed)
    if budget is None or not (budget.usd or budget.tokens):
        return
    user = plan.settings.simulated_user
    roles = [(user.model, "plays the user")] if user else []
    for judge in plan.evaluators:
        if not isinstance(judge, CallingEvaluator) or isinstance(judge, ModelClassifier):
            continue
        if judge.needs_validation and not judge.models:
            warn(f"'{judge.criterion}' reports no tokens, so only `model_calls` can limit it.")
        roles += [(model, f"judges '{judge.criterion}'") for model in judge.models]
    for model, role in roles:
        if budget.usd and model not in priced:
            raise ConfigError(
                f"a budget in dollars needs a price for '{model}', which {role}."
                f"{nearest(model, priced)} Add it to `pricing`, as "
                f"{{model: {model}, input_per_mtok: DOLLARS, output_per_mtok: DOLLARS}}.",
                "budget",
                "usd",
            )


class Meter:
    def __init__(self, budget: Budget | None, prices: PriceList, control: Control) -> None:
        self._budget, self._control = budget, control
        self._prices = prices.listed
        self._lock = threading.Lock()
        self._calls, self._tokens, self._usd = (
            control.board.spent if control.board else control.spent
        )
        self._uncounted: str | None = None
        self._unpriced: str | None = None
        self.counts_calls = bool(budget and budget.model_calls)

    def admit(self) -> bool:
        """Count a call that is about to be made, or stop the run."""
        if self._budget is None:
            return True
        with self._lock:
            if objection := self._objection(self._budget):
                self._control.warn(objection)
                self._control.stop(StopCause.budget)
                return False
            self._calls += 1
            self._share()
        return True

    def _share(self) -> None:
        """A process that replaces this one, if it freezes, gets no second budget."""
        self._control.spent = self._calls, self._tokens, self._usd
        if board := self._control.board:
            board.spent = self._control.spent

    def _objection(self, budget: Budget) -> str | None:
        for name, spent, limit in (
            ("model_calls", self._calls, budget.model_calls),
            ("tokens", self._tokens, budget.tokens),
            ("usd", round(self._usd, 9), budget.usd),
        ):
            if limit and spent >= limit:
                return f"The budget ({name}: {limit:.15g}) is spent, so the run stops."
        if self._uncounted and (budget.tokens or budget.usd):
            return (
                f"{self._uncounted} answered without saying how many tokens it used, so the budget "
                "cannot be kept and the run stops. Limit it with `model_calls` instead."
            )
        if self._unpriced and budget.usd:
            return (
                f"The system called {self._unpriced}, which has no price, so the budget in dollars "
                "cannot be kept and the run stops. Add the model to `pricing`."
            )
        return None

    def waive_call(self) -> bool:
        """Let a case that will probably be replayed start without counting as a call."""
        with self._lock:
            waived = self._budget is not None and not self._objection(self._budget)
            self._calls -= waived
        return waived

    def recount(self, calls: int) -> None:
        """A case was admitted as one call, and this corrects that once its own are known."""
        with self._lock:
            self._calls += calls
            self._share()

    def spend_call(
        self, model: str | None, tokens: TokenUsage | None, usd: float | None, *, must_count: bool
    ) -> None:
        """One live model call of the system. With `must_count`, an unknown figure stops the run."""
        if self._budget is None:
            return
        with self._lock:
            self._calls += 1
            self._tokens += tokens.input + tokens.output if tokens else 0
            self._usd += usd or 0
            self._share()
            if must_count and not tokens:
                self._uncounted = f"The system's model {model}"
            elif must_count and usd is None:
                self._unpriced = model or "a model"

    def spend(self, usage: Usage, model: str | None = None, role: str = "judge") -> None:
        """What an answered call used. A system reports its own cost, or nothing.

        `model` is a judge's or the simulated user's, whose cost comes from `pricing`.
        """
        budget = self._budget
        if budget is None:
            return
        tokens = usage.input_tokens or 0, usage.output_tokens or 0
        price = self._prices.get(model or "")
        with self._lock:
            self._tokens += sum(tokens)
            self._usd += price.cost(*tokens) if price else usage.cost_usd or 0
            self._share()
            if model and None in (usage.input_tokens, usage.output_tokens):
                self._uncounted = f"The {role} {model}"
            elif not model and budget.usd and any(tokens) and usage.cost_usd is None:
                self._control.warn(
                    "The system reports tokens but no `cost_usd`, so it does not count against "
                    "the budget in dollars."
                )
