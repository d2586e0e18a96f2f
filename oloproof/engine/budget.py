"""Holds a run to its budget. Calls already in flight may overshoot it; cached work is free."""

import threading
from collections.abc import Sequence

from oloproof.config.project import Budget, Price
from oloproof.engine.control import Control
from oloproof_events.run_events import Usage
from oloproof_events.vocabulary import StopCause


class Meter:
    def __init__(self, budget: Budget | None, pricing: Sequence[Price], control: Control) -> None:
        self._budget, self._control = budget, control
        self._prices = {price.model: price for price in pricing}
        self._lock = threading.Lock()
        self._calls = self._tokens = 0
        self._usd = 0.0

    def admit(self) -> bool:
        """Count a call that is about to be made, or stop the run."""
        budget = self._budget
        if budget is None:
            return True
        with self._lock:
            for name, spent, limit in (
                ("model_calls", self._calls, budget.model_calls),
                ("tokens", self._tokens, budget.tokens),
                ("usd", self._usd, budget.usd),
            ):
                if limit and spent >= limit:
                    self._control.warn(f"The budget of {limit:g} {name} is spent; the run stops.")
                    self._control.stop(StopCause.budget)
                    return False
            self._calls += 1
        return True

    def spend(self, usage: Usage, model: str | None = None) -> None:
        """`model` is a judge's, whose cost comes from `pricing`. A system reports its own."""
        if self._budget is None:
            return
        tokens = usage.input_tokens or 0, usage.output_tokens or 0
        price = self._prices.get(model or "")
        with self._lock:
            self._tokens += sum(tokens)
            self._usd += price.cost(*tokens) if price else usage.cost_usd or 0
