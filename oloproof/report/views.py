"""The view model of a run and of a comparison, which every output renders.

A view decides what there is to show and in what words. The terminal, Markdown, JUnit and the
pages only arrange its `conclusion`, `rules`, `tables`, `changes` and `remarks`.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

from msgspec import structs

from oloproof.report.cases.changes import (
    Changes,
    case_gains,
    changed_cases,
    lower_is_better,
    with_counts_swapped,
)
from oloproof.report.documents import ComparisonDocument, MissCount, RunDocument
from oloproof.report.rows import Explanation, MetricTable, RuleRow
from oloproof.report.wording import numbers
from oloproof.report.wording.conclusion import (
    Conclusion,
    conclude,
    gravity,
    marked_stale,
    signed_off,
    undecided,
)
from oloproof.report.wording.judges import judge_notes, pair_notes
from oloproof.report.wording.rules import Explainer, WorkspaceCircumstances, run_notes, staleness
from oloproof.report.wording.signoff import Signoff
from oloproof.store.costs import Costs, costs
from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Gate, Metric
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Action, Reason
from oloproof_projections.gate.history import history_notes
from oloproof_projections.gate.release import Release, recorded
from oloproof_projections.run.state import RunState

_WITHHELD = "(withheld)"
_UNITS = {
    "latency_ms": " ms",
    "input_tokens": " tokens",
    "output_tokens": " tokens",
    "cost_usd": " USD",
}


class View:
    """Metrics, and the gate that a policy made of them.

    A run rule reads `metrics` and a comparison rule reads `differences`, so one gate may mix the
    two. `title` names what was decided, and `link` is its page. `runs` is the candidate and any
    baseline, where they are at hand, and `trust` is what the gate knew of their evaluators.
    """

    is_comparison = False

    def __init__(
        self,
        metrics: Sequence[Metric],
        gate: Gate | None,
        policy: ReleasePolicy,
        *,
        differences: Sequence[Metric] = (),
        title: str | None = None,
        link: str | None = None,
        notes: Sequence[str] = (),
        runs: Sequence[RunState] = (),
        trust: Mapping[str, Trust] | None = None,
        workspace: WorkspaceCircumstances | None = None,
        signoff: Signoff | None = None,
    ) -> None:
        self.metrics, self.differences = list(metrics), list(differences)
        self.gate, self.policy = gate, policy
        self.title, self.link, self.runs = title, link, list(runs)
        self.notes = list(notes)
        """Sentences to show beside the verdict. They go to every output, so hold no content."""
        self.stale: list[str] = []
        """What has changed since the run, as short phrases. They may be content."""
        self.with_content = True
        """If False, the view leaves out small slices' values, file names and judges' models."""
        self.changes: dict[str, Changes] = {}
        self.now_crashing: list[str] = []
        """The cases whose call now fails, although the baseline answered them."""
        self.advice: dict[str, str] = {}
        """By rule: how many more cases would settle it."""
        self.undecided_step: str | None = None
        """For a view that was only measured: how to have it decided."""
        self.signoff = signoff
        """Its reasons are content that their authors wrote for every output to show."""
        self._explainer = Explainer(self.runs, trust or {}, workspace=workspace)

    def without_content(self) -> Self:
        view = copy(self)
        view.with_content = False
        return view

    @property
    def measured(self) -> list[Metric]:
        """What the view is about: a run's metrics, or a comparison's differences."""
        return self.differences if self.is_comparison else self.metrics

    @property
    def overall(self) -> list[Metric]:
        return [metric for metric in self.measured if metric.scope == GLOBAL]

    @property
    def slices(self) -> list[Metric]:
        return [metric for metric in self.measured if metric.scope != GLOBAL]

    @property
    def units(self) -> dict[str, str]:
        """By metric, for those that measure time, tokens or money."""
        metrics = (metric for run in self.runs[:1] for metric in run.started.metrics)
        return {metric.id: _UNITS.get(metric.source, "") for metric in metrics if metric.source}

    @property
    def confidence(self) -> str:
        return numbers.confidence(self.policy.confidence_level)

    @property
    def conclusion(self) -> Conclusion:
        if self.gate:
            conclusion = conclude(self.gate, self.rules, self.blocks)
        else:
            conclusion = undecided(self.blocks, self.undecided_step, compares=self.is_comparison)
        if self.signoff and self.is_signed_off:
            conclusion = signed_off(conclusion, self.signoff)
        if way_out := self.way_out:
            conclusion = structs.replace(conclusion, next_steps=[*conclusion.next_steps, way_out])
        return marked_stale(conclusion) if self.stale else conclusion

    @property
    def is_signed_off(self) -> bool:
        return bool(self.gate and self.gate.release_action is Action.SIGNED_OFF)

    @property
    def way_out(self) -> str | None:
        """How to have a blocked run signed off, where that would release it."""
        workspace, signoff = self._explainer.workspace, self.signoff
        if not (workspace and signoff) or signoff.unavailable:
            return None
        return None if self.is_signed_off or self.block_codes else signoff.way_out(workspace.run)

    @property
    def stale_warning(self) -> str | None:
        return staleness(self.stale, with_content=self.with_content) if self.stale else None

    @property
    def block_codes(self) -> tuple[Reason, ...]:
        """What blocks besides the rules."""
        return self._explainer.gate_reasons(self.gate)

    @property
    def blocks(self) -> Explanation:
        return self._explainer.of_gate(self.gate)

    @property
    def rules(self) -> list[RuleRow]:
        """Each decided rule, in the policy's order."""
        rules, rows = {rule.id: rule for rule in self.policy.rules}, []
        for decision in self.gate.decisions if self.gate else ():
            rule = rules[decision.rule_id]
            metric = self._read_by(rule)
            rows.append(
                RuleRow(
                    rule=rule,
                    decision=decision,
                    metric=metric,
                    subject=numbers.scoped(rule.metric, self._scope_of(rule, metric)),
                    explanation=self._explainer.of_rule(rule, decision, metric),
                    advice=self.advice.get(rule.id),
                    unit=self.units.get(rule.metric, ""),
                )
            )
        return rows

    @property
    def blocking(self) -> list[RuleRow]:
        """The rules that block, which are what a sign-off waives."""
        return [row for row in self.gravest_first if row.decision.release_action is Action.BLOCK]

    @property
    def gravest_first(self) -> list[RuleRow]:
        return sorted(self.rules, key=gravity)

    @property
    def tables(self) -> list[MetricTable]:
        """The run's metrics and then the differences, leaving out whichever there is none of."""
        own = "The candidate's own metrics" if self.is_comparison else "Metrics"
        parts = [(own, self.metrics, False), ("Changes from the baseline", self.differences, True)]
        return [
            MetricTable.of(title, self._shown(metrics), self.units, difference=difference)
            for title, metrics, difference in parts
            if metrics
        ]

    @property
    def hidden_slices(self) -> int:
        """How many slices have a value that this view withholds."""
        return len({metric.scope for metric in self.slices} & self._aliases().keys())

    @property
    def remarks(self) -> list[str]:
        """The notes, and what happened to each run."""
        whose = ("Candidate: ", "Baseline: ") if len(self.runs) > 1 else ("",)
        runs = zip(whose, self.runs, strict=False)
        return self.notes + [name + note for name, run in runs for note in run_notes(run)]

    @property
    def costs(self) -> list[Costs]:
        """Of each run. A judge's model is part of the configuration, which is content."""
        spent = list(map(costs, self.runs))
        if self.with_content:
            return spent
        return [
            structs.replace(one, lines=[structs.replace(line, model=None) for line in one.lines])
            for one in spent
        ]

    def explained(self) -> dict[str, Any]:
        """The fields that every JSON document of a gate has beside the gate itself."""
        explanations = [row.explanation for row in self.rules]
        explanations += [self.blocks] if self.block_codes else []
        changed = self.stale if self.with_content else [_WITHHELD] * len(self.stale)
        return {"explanations": explanations, "changed_since_run": changed, "notes": self.remarks}

    def _read_by(self, rule: Rule) -> Metric:
        """The metric that a rule read. If that was never measured, a metric of no cases."""
        for metric in self.differences if rule.compares else self.metrics:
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

    def _aliases(self) -> dict[str, str]:
        """For each slice whose value this view withholds, the digest that stands for it."""
        parts = [] if self.with_content else [p for run in self.runs for p in run.slices.all]
        public = {part.scope for part in parts if part.is_public}
        return {part.scope: part.public_scope for part in parts if part.scope not in public}

    def _scope_of(self, rule: Rule, metric: Metric) -> str:
        """A slice with no cases has no digest, and its value is withheld as a small one's is."""
        if self.with_content or rule.scope == GLOBAL:
            return rule.scope
        if not metric.n_total:
            return f"{rule.scope.partition('=')[0]}={_WITHHELD}"
        return self._aliases().get(rule.scope, rule.scope)

    def _shown(self, metrics: list[Metric]) -> list[Metric]:
        """A withheld slice goes by its digest. One too small for an interval is left out."""
        aliases = self._aliases()
        masked = [
            structs.replace(metric, scope=aliases[metric.scope])
            for metric in metrics
            if metric.scope in aliases and metric.interval
        ]
        masked.sort(key=lambda metric: metric.scope)  # the values' own order would be a hint
        return [metric for metric in metrics if metric.scope not in aliases] + masked


class RunView(View):
    """By default, the run as it recorded itself."""

    def __init__(self, state: RunState, release: Release | None = None) -> None:
        release = release or recorded(state)
        super().__init__(
            state.slices.named(release.metrics),
            release.gate,
            release.policy,
            title=f"Run {state.run}",
            runs=[state],
            trust=release.trust,
        )
        self.state = state
        self.notes += judge_notes(state) + history_notes(release.history, release.policy)
        if self.gate and (left := len(self.policy.comparison_rules)):
            self.notes.append(
                f"The policy has {left} more rule(s), which `oloproof compare` decides."
            )

    @property
    def misses(self) -> list[MissCount]:
        """Why the cache missed. A reason may name a file, which is content."""
        return [MissCount(n, why if self.with_content else None) for n, why in self.state.misses]

    def document(self, **more: Any) -> dict[str, Any]:
        state, started = self.state, self.state.started
        document = RunDocument(
            run_id=state.run,
            status=state.status,
            completeness=state.completeness,
            stop_cause=state.sealed.cause if state.sealed else None,
            verdict=self.gate,
            metrics=self._shown(self.metrics),
            cache=state.cache,
            cache_misses=self.misses,
            model_calls=state.model_calls.counts,
            cost=self.costs[0],
            project=started.project,
            system=started.system.name,
            system_version=started.system.version,
            name=started.name,
            params=state.params if self.with_content else None,
            part=started.part,
            cases=started.cases,
            events=state.length,
            head=state.head.hex(),
            **self.explained(),
        )
        return structs.asdict(document) | more

    def gate_document(self) -> dict[str, Any]:
        """What `gate --json` prints."""
        assert self.gate
        return {**structs.asdict(self.gate), "run_id": self.state.run, **self.explained()}


class ComparisonView(View):
    """`rules` say which way is better for each metric, if the release was decided without them."""

    is_comparison = True

    def __init__(self, release: Release, rules: Sequence[Rule] = ()) -> None:
        from oloproof_projections.gate.planning import if_it_holds

        assert release.comparison
        self.comparison = comparison = release.comparison
        candidate, baseline = comparison.candidate, comparison.baseline
        rules = [*release.policy.rules, *rules]
        falling = {name for name in comparison.pairs if lower_is_better(name, rules, candidate)}
        super().__init__(
            [metric for metric in release.metrics if metric.scope == GLOBAL],
            release.gate,
            release.policy,
            differences=[
                with_counts_swapped(metric) if metric.metric in falling else metric
                for metric in comparison.differences()
            ],
            title=f"Comparison of {candidate.run} against {baseline.run}",
            runs=[candidate, baseline],
        )
        self.notes += history_notes(release.history, release.policy)
        self._explainer = Explainer(self.runs, release.trust, comparison.id, comparison.preferences)
        if comparison.paired < max(len(candidate.ids), len(baseline.ids)):
            self.notes.append(
                f"Only shared cases are compared: the candidate has {len(candidate.ids)} and the "
                f"baseline {len(baseline.ids)}. The two have {comparison.paired} in common, "
                "unchanged."
            )
        if uncompared := numbers.some(comparison.uncompared):
            self.notes.append(f"Not measured alike by both runs, so not compared: {uncompared}")
        for name, judged in comparison.preferences.items():
            self.notes += pair_notes(judged, name)
            self.notes.append(f"The verdicts of {name} on each pair are in {judged.run}.")
        self.gains = case_gains(comparison, falling)
        self.changes = {name: changed_cases(of, candidate.ids) for name, of in self.gains.items()}
        self.now_crashing = [candidate.ids[case] for case in comparison.newly_crashing()]
        self.advice = {
            row.rule.id: line
            for row in self.rules
            if row.rule.compares and (line := if_it_holds(comparison, row.rule, row.decision))
        }

    def _read_by(self, rule: Rule) -> Metric:
        if rule.compares:
            return self.comparison.difference(rule.metric, rule.scope)
        return super()._read_by(rule)

    def document(self) -> ComparisonDocument:
        comparison = self.comparison
        decisions = tuple(
            structs.replace(row.decision, scope=self._scope_of(row.rule, row.metric))
            for row in self.rules
        )
        return ComparisonDocument(
            id=comparison.id,
            differences=self._shown(self.differences),
            gate=self.gate and structs.replace(self.gate, decisions=decisions),
            candidate=comparison.candidate.run,
            baseline=comparison.baseline.run,
            paired_cases=comparison.paired,
            changes=self.changes,
            now_crashing=self.now_crashing,
            advice=self.advice,
            candidate_metrics=self.metrics,
            **self.explained(),
        )
