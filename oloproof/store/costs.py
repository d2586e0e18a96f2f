"""What a run spent, at the prices that it was made with."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, ValidationError, convert, structs

from oloproof.values.paths import lookup
from oloproof_projections.run.spending import Spending, Spent
from oloproof_projections.run.state import RunState

_STAGES = ("first", "then")


class Cost(Struct, frozen=True, kw_only=True):
    """What the system, or one stage of one judge, spent. None is unknown."""

    role: Literal["system", "judge", "simulated_user"]
    name: str
    """The system's name, or the judge's criterion."""
    stage: str | None = None
    model: str | None = None
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None
    unreported: int
    """The cases, or calls to the system's model, whose usage is unknown and so left out."""
    unpriced: int = 0
    """The system's model calls that are left out of `usd`, because they have no price."""


class Costs(Struct, frozen=True):
    """Work that came from the cache is free, and a system that reports nothing has no line."""

    lines: list[Cost]
    usd: float | None
    is_floor: bool
    """Whether some of what the lines spent is missing from `usd`."""


def costs(state: RunState) -> Costs:
    started = state.started
    return priced(
        state.spending,
        state.declaration,
        started.system.name,
        state.cache.execution_misses,
        [evaluator.criterion for evaluator in started.evaluators],
    )


def total_costs(states: Sequence[RunState]) -> Costs:
    """What several runs spent together."""
    alike: dict[object, list[Cost]] = {}
    for line in (line for state in states for line in costs(state).lines):
        alike.setdefault((line.role, line.name, line.stage, line.model), []).append(line)

    def added(lines: list[Cost], field: str) -> Any:
        known = [value for line in lines if (value := getattr(line, field)) is not None]
        return sum(known) if known else None

    fields = "calls", "input_tokens", "output_tokens", "usd", "unreported", "unpriced"
    return _totalled(
        [structs.replace(own[0], **{f: added(own, f) for f in fields}) for own in alike.values()]
    )


def priced(
    spending: Spending,
    declaration: dict[str, Any],
    system: str,
    executions: int,
    criteria: Sequence[str],
) -> Costs:
    """`declaration` has the evaluators and the prices. If it is withheld, judges have no cost."""
    lines = [
        Cost(
            role="system",
            name=system,
            model=model,
            calls=spent.calls,
            usd=spent.cost_usd if spent.cost_usd or not spent.unpriced else None,
            unreported=spent.unreported,
            unpriced=spent.unpriced,
            **_tokens(spent),
        )
        for model, spent in sorted(spending.models.items(), key=lambda pair: pair[0] or "")
    ]
    if spent := spending.system:
        lines.append(
            Cost(
                role="system",
                name=system,
                calls=executions - (spending.accounted - spent.calls),
                usd=spent.cost_usd,
                unreported=executions - spending.accounted,
                **_tokens(spent),
            )
        )
    if spent := spending.simulated_user:
        line = _judge("simulated user", 0, spent, declaration, "simulated_user")
        lines.append(structs.replace(line, role="simulated_user"))
    for (number, stage), spent in sorted(spending.judges.items()):
        lines.append(_judge(criteria[number], stage, spent, declaration, f"evaluators.{number}"))
    return _totalled(lines)


def _totalled(lines: list[Cost]) -> Costs:
    known = [line.usd for line in lines if line.usd is not None]
    floor = any(line.usd is None or line.unreported or line.unpriced for line in lines)
    return Costs(lines, sum(known) if known else None, floor)


def _tokens(spent: Spent) -> dict[str, Any]:
    counts = {"input_tokens": spent.input_tokens, "output_tokens": spent.output_tokens}
    return {name: count or (None if spent.unreported else 0) for name, count in counts.items()}


def _judge(criterion: str, stage: int, spent: Spent, declaration: Any, path: str) -> Cost:
    from oloproof.config.pricing import Price

    kind = lookup(declaration, f"{path}.type")
    part = _STAGES[min(stage, 1)] if kind == "cascade" or stage else None
    model = lookup(declaration, f"{path}.{part}.model" if part else f"{path}.model")
    try:
        prices = convert(declaration.get("pricing", []), list[Price])
    except ValidationError:
        prices = []
    price = next((price for price in prices if price.model == model), None)
    usd = None
    if spent.input_tokens or spent.output_tokens:
        usd = price.cost(spent.input_tokens, spent.output_tokens) if price else None
    elif not spent.unreported:
        usd = 0.0  # a classifier has no tokens to pay for
    return Cost(
        role="judge",
        name=criterion,
        stage=part,
        model=model if isinstance(model, str) else None,
        calls=spent.calls,
        usd=usd,
        unreported=spent.unreported,
        **_tokens(spent),
    )
