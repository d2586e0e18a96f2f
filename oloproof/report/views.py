"""What every rendering of a run or a comparison starts from, and their JSON documents."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from oloproof.report.cost import Costs, costs
from oloproof.report.numbers import some
from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.vocabulary import Completeness, RunStatus
from oloproof_projections.gate.release import Release, recorded
from oloproof_projections.run.state import CacheCounts, RunState

if TYPE_CHECKING:
    pass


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
    cost: Costs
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


class MetricTable(Struct, frozen=True):
    overall: list[Metric]
    slices: list[Metric]
    difference: bool


class View:
    """Metrics, and the gate that a policy made of them. Slices go by their values.

    A run rule reads `metrics` and a comparison rule reads `differences`, so one gate may mix the
    two. `title` names what was decided, `link` is its page, and `notes` are sentences that a
    reader should see beside the verdict.
    """

    is_comparison = False

    def __init__(
        self,
        metrics: list[Metric],
        gate: Gate | None,
        policy: ReleasePolicy,
        *,
        differences: Sequence[Metric] = (),
        title: str | None = None,
        link: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.metrics, self.gate, self.policy = metrics, gate, policy
        self.differences = list(differences)
        self.title, self.link, self.notes = title, link, list(notes)
        self.overall = [metric for metric in metrics if metric.scope == GLOBAL]
        self.slices = [metric for metric in metrics if metric.scope != GLOBAL]
        self.runs: list[RunState] = []
        """The run, or the candidate and the baseline, where they are at hand."""
        self.advice: dict[str, str] = {}
        """By rule: how many more cases would settle it."""

    def metric(self, name: str, scope: str) -> Metric:
        return next(m for m in self.metrics if (m.metric, m.scope) == (name, scope))

    def is_difference(self, rule: Rule) -> bool:
        return rule.compares

    def metric_of(self, rule: Rule) -> Metric:
        """What a rule read. If that was never measured, a metric of no cases."""
        for metric in self.differences if self.is_difference(rule) else self.metrics:
            if (metric.metric, metric.scope) == (rule.metric, rule.scope):
                return metric
        like = next((m for m in self.metrics if m.metric == rule.metric), None)
        return Metric(
            metric=rule.metric,
            scope=rule.scope,
            type=like.type if like else "mean",
            unit=like.unit if like else "value",
            estimate=None,
            interval=None,
            method=None,
            n_total=0,
            n_eligible=0,
            n_observed=0,
            n_missing=0,
        )

    @property
    def rulings(self) -> list[tuple[Rule, Decision, Metric]]:
        """Each decision with its rule and the metric that it read."""
        rules = {rule.id: rule for rule in self.policy.rules}
        decisions = self.gate.decisions if self.gate else ()
        return [(rules[d.rule_id], d, self.metric_of(rules[d.rule_id])) for d in decisions]

    @property
    def tables(self) -> list[MetricTable]:
        """The run's metrics and then the differences, leaving out whichever there is none of."""
        parts = [(self.differences, True)]
        if not self.is_comparison:
            parts.insert(0, (self.metrics, False))
        return [
            MetricTable(
                [metric for metric in metrics if metric.scope == GLOBAL],
                [metric for metric in metrics if metric.scope != GLOBAL],
                difference,
            )
            for metrics, difference in parts
            if metrics
        ]

    def addressed(self, words: str) -> str:
        """With the commands that `words` suggest made ready to paste."""
        if not self.runs:
            return words
        short = self.runs[0].run[-8:]
        if any(run.partial and run.started.system.kind == "imported" for run in self.runs):
            words = words.replace("with `oloproof resume`", "in its own tool, and import it again")
        return words.replace(" RUN ", f" {short} ").replace(" plan`", f" plan {short}`")


class RunView(View):
    """By default, the run as it recorded itself."""

    def __init__(self, state: RunState, release: Release | None = None) -> None:
        release = release or recorded(state)
        metrics = state.slices.named(release.metrics)
        super().__init__(metrics, release.gate, release.policy, title=f"Run {state.run}")
        self.state, self.runs = state, [state]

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
            cost=costs(state),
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

    def __init__(self, release: Release) -> None:
        from oloproof_projections.gate.planning import if_it_holds

        assert release.comparison
        comparison, self._own_metrics = release.comparison, release.metrics
        differences = comparison.differences()
        super().__init__(
            differences,
            release.gate,
            comparison.policy,
            differences=differences,
            title=f"Comparison of {comparison.candidate.run} against {comparison.baseline.run}",
        )
        self.comparison, self.runs = comparison, [comparison.candidate, comparison.baseline]
        ours, theirs = (len(run.ids) for run in self.runs)
        if comparison.paired < max(ours, theirs):
            self.notes.append(
                f"Only shared cases are compared: the candidate has {ours} and the "
                f"baseline {theirs}. The two have {comparison.paired} in common, unchanged."
            )
        if comparison.uncompared:
            self.notes.append(
                f"Not measured alike by both runs, so not compared: {some(comparison.uncompared)}"
            )
        self.changes = {
            metric.metric: Changes(*comparison.changes(metric.metric))
            for metric in self.overall
            if metric.unit == "rate" and metric.type != "ranking"
        }
        self.advice = {
            rule.id: line
            for rule, decision, _ in self.rulings
            if rule.compares and (line := if_it_holds(comparison, rule, decision))
        }

    def metric_of(self, rule: Rule) -> Metric:
        if rule.compares:
            return self.comparison.difference(rule.metric, rule.scope)
        return next(metric for metric in self._own_metrics if metric.metric == rule.metric)

    def addressed(self, words: str) -> str:
        named = f"`oloproof plan {self.comparison.id[7:19]}`"
        return super().addressed(words.replace("`oloproof plan`", named))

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
