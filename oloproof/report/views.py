"""What every rendering of a run or a comparison starts from, and their JSON documents."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.vocabulary import Completeness, RunStatus
from oloproof_projections.assessment import Assessment, recorded
from oloproof_projections.run_state import CacheCounts, RunState

if TYPE_CHECKING:
    from oloproof_projections.comparison import Comparison


class Miss(Struct, frozen=True):
    count: int
    reason: str | None


class RunDocument(Struct, frozen=True, kw_only=True):
    """What `inspect --json` and `replay --json` print, and `run --json` ends with."""

    run_id: str
    status: RunStatus
    completeness: Completeness
    verdict: Gate | None
    metrics: list[Metric]
    cache: CacheCounts
    cache_misses: list[Miss]
    project: str
    system: str
    system_version: str | None
    cases: int
    events: int
    head: str


class Changes(Struct, frozen=True):
    fixed: list[str]
    broken: list[str]


class ComparisonDocument(Struct, frozen=True, kw_only=True):
    """What `compare --json` prints."""

    id: str
    differences: list[Metric]
    gate: Gate | None
    candidate: str
    baseline: str
    paired_cases: int
    changes: dict[str, Changes]
    advice: dict[str, str]


class View:
    """Metrics, and the gate that a policy made of them. Slices go by their values."""

    is_comparison = False

    def __init__(self, metrics: list[Metric], gate: Gate | None, policy: ReleasePolicy) -> None:
        self.metrics, self.gate, self.policy = metrics, gate, policy
        self.overall = [metric for metric in metrics if metric.scope == GLOBAL]
        self.slices = [metric for metric in metrics if metric.scope != GLOBAL]

    def metric(self, name: str, scope: str) -> Metric:
        return next(m for m in self.metrics if (m.metric, m.scope) == (name, scope))

    @property
    def rulings(self) -> list[tuple[Rule, Decision, Metric]]:
        """Each decision with its rule and the metric that it read."""
        rules = {rule.id: rule for rule in self.policy.rules}
        decisions = self.gate.decisions if self.gate else ()
        return [(rules[d.rule_id], d, self.metric(d.metric, d.scope)) for d in decisions]


class RunView(View):
    """By default, the run as it recorded itself."""

    def __init__(
        self, state: RunState, found: Assessment | None = None, policy: ReleasePolicy | None = None
    ) -> None:
        found = found or recorded(state)
        super().__init__(
            state.slices.named(found.metrics), found.gate, policy or state.started.policy
        )
        self.state = state

    def document(self, **more: Any) -> dict[str, Any]:
        state, started = self.state, self.state.started
        document = RunDocument(
            run_id=state.run,
            status=state.status,
            completeness=state.completeness,
            verdict=self.gate,
            metrics=self.metrics,
            cache=state.cache,
            cache_misses=[Miss(*miss) for miss in state.misses],
            project=started.project,
            system=started.system.name,
            system_version=started.system.version,
            cases=started.cases,
            events=state.length,
            head=state.head.hex(),
        )
        return structs.asdict(document) | more


class ComparisonView(View):
    is_comparison = True

    def __init__(self, comparison: "Comparison") -> None:
        from oloproof_projections.planning import if_it_holds

        super().__init__(comparison.differences(), comparison.gate(), comparison.policy)
        self.comparison = comparison
        self.changes = {
            metric.metric: Changes(*comparison.changes(metric.metric))
            for metric in self.overall
            if metric.unit == "rate" and metric.type != "ranking"
        }
        self.advice = {
            rule.id: line
            for rule, decision, _ in self.rulings
            if (line := if_it_holds(comparison, rule, decision))
        }

    def metric(self, name: str, scope: str) -> Metric:
        return self.comparison.difference(name, scope)

    def document(self) -> ComparisonDocument:
        comparison = self.comparison
        return ComparisonDocument(
            id=comparison.id,
            differences=self.metrics,
            gate=self.gate,
            candidate=comparison.candidate.run,
            baseline=comparison.baseline.run,
            paired_cases=comparison.paired,
            changes=self.changes,
            advice=self.advice,
        )
