"""What a run would spend if it reused nothing, scaled from the cases of an earlier run."""

from collections import Counter
from collections.abc import Callable
from math import ceil
from typing import Any

from msgspec import Struct, structs, to_builtins

from oloproof.config.pricing import PriceList
from oloproof.engine.setup.prepare import prepare
from oloproof.engine.setup.request import RunRequest
from oloproof.evaluators.base import CallingEvaluator
from oloproof.store.project import ProjectStore
from oloproof_events.run import CaseExecuted, CaseJudged, ModelCalled, UserSimulated
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.run.reader import Page
from oloproof_projections.run.spending import Spending, Spent
from oloproof_projections.run.state import RunState


class CostEstimate(Struct, kw_only=True):
    cases: int
    executions: int
    later_turns: int
    """The most calls that conversations can add."""
    declaration: dict[str, Any]
    """Today's evaluators and prices."""
    spending: Spending
    basis: RunState | None = None
    changed: list[str] = []
    """The judges whose figures come from another version of them."""


class _PastSpending:
    """What each case of a run cost when it was first made, so the cache's hits count too."""

    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self.spending = Spending()
        self.judged: Counter[int] = Counter()

    def visit(self, page: Page, _: RunState) -> None:
        for event in page.events:
            if isinstance(event, CaseExecuted) and event.usage:
                # A reused execution comes without its model calls.
                self.spending.add_system(
                    event.usage if event.source else event.spent or event.usage
                )
            elif isinstance(event, ModelCalled) and event.case is not None and not event.discarded:
                usd = event.tokens and self._prices.cost(
                    event.tokens, event.model, event.served_model
                )
                self.spending.add_model_call(
                    event if usd is None else structs.replace(event, cost_usd=usd)
                )
            elif isinstance(event, UserSimulated):
                for use in event.models:
                    self.spending.add_simulated_user(use)
            elif isinstance(event, CaseJudged):
                self.judged[event.evaluator] += 1
                for use in event.models:
                    self.spending.add_judge(event.evaluator, use)


def estimate(request: RunRequest, store: ProjectStore, warn: Callable[[str], None]) -> CostEstimate:
    """Calls nothing. A judge with no history is given one call a case, of unknown size."""
    settings = request.settings
    with prepare(
        structs.replace(request, systems=()), store.key, store.folder, warn, store.journal
    ) as prepared:
        plan, suite = prepared.plan, prepared.suite
    declared = [evaluator.declaration() for evaluator in plan.evaluators]
    found = CostEstimate(
        cases=len(suite),
        executions=len(suite) * settings.replicates,
        later_turns=sum(turns - 1 for turns in suite.conversations.values()) * settings.replicates,
        declaration={
            "evaluators": declared,
            "simulated_user": settings.simulated_user and settings.simulated_user.declaration(),
            "pricing": to_builtins(list(prepared.prices.listed.values())),
        },
        spending=Spending(),
    )
    sample, before = _PastSpending(prepared.prices), {}
    if run := _basis(store, request.project):
        found.basis = store.evidence(run).fold(visit=sample.visit)
        evaluators = enumerate(found.basis.started.evaluators)
        before = {(info.criterion, info.type): (at, info.version) for at, info in evaluators}
        factor = found.executions / max(found.basis.executed, 1)
        if spent := sample.spending.system:
            found.spending.system = _scaled(spent, factor)
        if spent := sample.spending.simulated_user:
            found.spending.simulated_user = _scaled(spent, factor)
        found.spending.accounted = round(sample.spending.accounted * factor)
        for model, spent in sample.spending.models.items():
            found.spending.models[model] = _scaled(spent, factor)
    skipped = Counter(at for excluded in suite.excluded.values() for at, _ in excluded)
    for at, judge in enumerate(plan.evaluators):
        if not (judge.needs_validation or (isinstance(judge, CallingEvaluator) and judge.models)):
            continue
        if at in plan.idle:
            continue
        units = (len(suite) - skipped[at]) * settings.replicates
        old, version = before.get((judge.criterion, judge.type_name), (-1, None))
        stages = {s: spent for (e, s), spent in sample.spending.judges.items() if e == old}
        for stage, spent in stages.items():
            found.spending.judges[at, stage] = _scaled(spent, units / sample.judged[old])
        if not stages:
            found.spending.judges[at, 0] = Spent(calls=units, unreported=units)
        elif version != prepared.definitions.evaluators[at].version:
            found.changed.append(judge.criterion)
    return found


def _basis(store: ProjectStore, project: str) -> str | None:
    """The newest finished run of the project; failing that, the newest that was stopped."""
    for statuses in ((RunStatus.DECIDED, RunStatus.DECIDED_EARLY), (RunStatus.CANCELLED,)):
        for run, entry in reversed(store.journal.runs.items()):
            opened = entry.opened
            own = opened.project == project and not (opened.against or opened.diagnoses)
            if own and entry.closed and entry.closed.status in statuses:
                return run
    return None


def _scaled(spent: Spent, factor: float) -> Spent:
    return Spent(
        calls=round(spent.calls * factor),
        input_tokens=round(spent.input_tokens * factor),
        output_tokens=round(spent.output_tokens * factor),
        cost_usd=None if spent.cost_usd is None else spent.cost_usd * factor,
        unreported=ceil(spent.unreported * factor),
        unpriced=ceil(spent.unpriced * factor),
    )
