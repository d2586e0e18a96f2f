"""Holds a run to its budget. Calls already in flight may overshoot it; cached work is free."""

import threading
from collections.abc import Callable, Sequence

from oloproof.config.plan import Plan
from oloproof.config.project import Budget, Price
from oloproof.engine.control import Control
from oloproof.errors import ConfigError, nearest
from oloproof.evaluators import ModelClassifier
from oloproof.evaluators.base import CallingEvaluator
from oloproof_events.run import Usage
from oloproof_events.vocabulary import StopCause


def check_budget(plan: Plan, warn: Callable[[str], None]) -> None:
    """Refuse a budget in dollars that a judge's calls would never count against."""
    budget, priced = plan.settings.budget, [price.model for price in plan.settings.pricing]
    if budget is None or not (budget.usd or budget.tokens):
        return
    for judge in plan.evaluators:
        if not isinstance(judge, CallingEvaluator) or isinstance(judge, ModelClassifier):
            continue
        if judge.needs_validation and not judge.models:
            warn(f"'{judge.criterion}' reports no tokens, so only `model_calls` can limit it.")
        for model in judge.models:
            if budget.usd and model not in priced:
                raise ConfigError(
                    f"a budget in dollars needs a price for '{model}', which judges "
                    f"'{judge.criterion}'.{nearest(model, priced)} Add it to `pricing`, as "
                    f"{{model: {model}, input_per_mtok: DOLLARS, output_per_mtok: DOLLARS}}.",
                    "budget",
                    "usd",
                )


class Meter:
    def __init__(self, budget: Budget | None, pricing: Sequence[Price], control: Control) -> None:
        self._budget, self._control = budget, control
        self._prices = {price.model: price for price in pricing}
        self._lock = threading.Lock()
        self._calls, self._tokens, self._usd = control.board.spent if control.board else (0, 0, 0.0)
        self._uncounted: str | None = None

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
        if board := self._control.board:
            board.spent = self._calls, self._tokens, self._usd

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
        return None

    def spend(self, usage: Usage, model: str | None = None) -> None:
        """What an answered call used. A system reports its own cost, or nothing.

        `model` is a judge's, whose cost comes from `pricing`.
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
                self._uncounted = f"The judge {model}"
            elif not model and budget.usd and any(tokens) and usage.cost_usd is None:
                self._control.warn(
                    "The system reports tokens but no `cost_usd`, so it does not count against "
                    "the budget in dollars."
                )
