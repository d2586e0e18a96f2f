"""What a run spent. Work taken from the cache is free."""

from msgspec import Struct

from oloproof_events.run import ModelCalled, ModelUse, Usage

NOTHING_SPENT = Usage(0, 0)


class Spent(Struct):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """As the system reported it. A judge's cost comes from the project's prices."""
    unreported: int = 0
    """Cases whose tokens are unknown, which makes the totals a floor."""
    unpriced: int = 0
    """Model calls whose tokens are known and whose price is not."""

    def add(self, usage: Usage | None, calls: int) -> None:
        usage = usage or Usage()
        self.calls += calls
        self.input_tokens += usage.input_tokens or 0
        self.output_tokens += usage.output_tokens or 0
        self.unreported += usage.input_tokens is None or usage.output_tokens is None
        if usage.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + usage.cost_usd


class Spending(Struct):
    system: Spent | None = None
    """What the system reported, beyond the model calls that were recorded."""
    models: dict[str | None, Spent] = {}
    """The system's live model calls, by the requested model."""
    accounted: int = 0
    """The executions of which it is known what they spent."""
    judges: dict[tuple[int, int], Spent] = {}
    """By evaluator and stage."""
    simulated_user: Spent | None = None

    def add_system(self, usage: Usage) -> None:
        self.accounted += 1
        if usage != NOTHING_SPENT:
            self.system = self.system or Spent()
            self.system.add(usage, 1)

    def add_model_call(self, event: ModelCalled) -> None:
        if not (spent := self.models.get(event.model)):
            spent = self.models[event.model] = Spent()
        tokens = event.tokens
        spent.add(Usage(tokens.input, tokens.output, event.cost_usd) if tokens else None, 1)
        spent.unpriced += bool(tokens and tokens.input + tokens.output and event.cost_usd is None)

    def add_simulated_user(self, use: ModelUse) -> None:
        self.simulated_user = self.simulated_user or Spent()
        self.simulated_user.add(use.usage, use.attempts)

    def add_judge(self, evaluator: int, use: ModelUse) -> None:
        self.judges.setdefault((evaluator, use.stage), Spent()).add(use.usage, use.attempts)
