"""`run --estimate`."""

from oloproof.api.estimating import CostEstimate, estimate
from oloproof.cli.shell import err, out
from oloproof.config.project import Budget, ProjectConfig
from oloproof.engine.setup.request import RunRequest
from oloproof.report.terminal.costs import show_costs
from oloproof.store.costs import Costs, priced
from oloproof.store.project import ProjectStore


def show_estimate(request: RunRequest, store: ProjectStore, as_json: bool) -> int:
    settings = request.settings
    assert isinstance(settings, ProjectConfig)
    found = estimate(request, store, lambda message: err().prose(f"oloproof: {message}"))
    criteria = [evaluator["criterion"] for evaluator in found.declaration["evaluators"]]
    cost = priced(
        found.spending, found.declaration, settings.system.name, found.executions, criteria
    )
    passed = _limits_passed(settings.budget, found, cost)
    if as_json:
        out().json(
            {
                "cases": found.cases,
                "executions": found.executions,
                "basis": found.basis.run if found.basis else None,
                "cost": cost,
                "changed_judges": found.changed,
                "over_budget": passed,
            }
        )
        return 0
    calls = f"{'up to ' * bool(found.later_turns)}{found.executions + found.later_turns:,}"
    out().prose(
        f"Estimate for {found.cases:,} case(s), with {calls} call(s) to the system. "
        "Nothing was called."
    )
    show_costs(out(), cost, notes=found.basis is not None)
    for note in _notes(found, cost, passed):
        out().prose(note)
    return 0


def _limits_passed(budget: Budget | None, found: CostEstimate, cost: Costs) -> list[str]:
    system_calls = sum(spent.calls for spent in found.spending.models.values())
    needed = {
        "model_calls": (system_calls or found.executions + found.later_turns)
        + sum(c.calls for c in cost.lines if c.role != "system"),
        "tokens": sum((c.input_tokens or 0) + (c.output_tokens or 0) for c in cost.lines),
        "usd": cost.usd or 0,
    }
    return [name for name, need in needed.items() if 0 < (getattr(budget, name, None) or 0) < need]


def _notes(found: CostEstimate, cost: Costs, passed: list[str]) -> list[str]:
    if found.basis is None:
        notes = [
            "There is no earlier run to take tokens and cost from. For a cheap sample, run once "
            "with `budget: {model_calls: 50}`, and ask again."
        ]
    elif cost.lines:
        notes = [
            f"Scaled from {found.basis.executed:,} case(s) of run {found.basis.run[-8:]}, at "
            "today's prices. Whatever the cache holds is free, so a rerun may cost less."
        ]
    else:
        notes = []
    if found.basis and not (found.spending.system or found.spending.models):
        notes.append("The system reports no usage, so its own cost is unknown.")
    if found.changed:
        notes.append(f"Changed since that run, so less certain: {', '.join(found.changed)}.")
    if passed:
        notes.append(f"With nothing reused, this is past the budget's {' and '.join(passed)}.")
    return notes
