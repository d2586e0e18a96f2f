"""Deciding stored runs: `gate` and `compare`. Neither acts on evidence that fails its check."""

from collections.abc import Sequence
from functools import partial

from msgspec import json, structs

from oloproof.api.staleness import Change
from oloproof.config.policy import Policy
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof_events.journal import ComparisonRecorded, GateRecorded
from oloproof_events.run import CaseListed, Origin
from oloproof_events.vocabulary import Reason
from oloproof_projections.audit import check_conclusions
from oloproof_projections.gate.history import after_selection, current_history
from oloproof_projections.gate.release import Baseline, Release, decide_release
from oloproof_projections.journal.fold import runs_back
from oloproof_projections.journal.preferences import (
    preference_runs,
    preference_trust,
    stored_preferences,
)
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.state import RunState


def checked(store: ProjectStore, name: str) -> RunState:
    """A run whose chain, content and conclusions all hold."""
    state = store.fold(name)
    check_conclusions(state)
    if state.started.checks < 2 and state.started.system.was_called:
        state.copies = _copies(store, state)
    return state


def _copies(store: ProjectStore, state: RunState) -> int:
    """A format-1 run did not count its copies, so they are counted in the rows that it has."""
    first_group: dict[int, int | None] = {}
    copies = 0
    for page in store.journal.evidence(state.run).pages(reused=False):
        for event in page.events:
            if isinstance(event, CaseListed) and (row := page.content.value(event.row)):
                digest = hash(json.encode(row.get("input")))
                if digest in first_group:
                    copies += event.group is None or event.group != first_group[digest]
                first_group.setdefault(digest, event.group)
    return copies


def preferences(
    store: ProjectStore, candidate: RunState, baseline: RunState
) -> dict[str, RunState]:
    """By criterion, the stored preference run that speaks for these two."""
    if not any(info.is_pairwise for info in candidate.started.evaluators):
        return {}
    runs = preference_runs(store.journal, candidate.origin.run, baseline.origin.run)
    return stored_preferences([checked(store, run) for run in runs], candidate, baseline)


def _decide(
    store: ProjectStore,
    candidate: RunState,
    baseline: Baseline | None,
    policy: Policy,
    blocked_by: Sequence[Reason] = (),
) -> Release:
    trust = current_trust(store.journal, candidate)
    history = current_history(store.journal, candidate)
    if baseline:
        judged = preferences(store, candidate, baseline.run)
        trust |= preference_trust(judged, partial(current_trust, store.journal))
        baseline = structs.replace(baseline, preferences=judged)
    baseline = baseline and _despite_erasure(store, candidate, baseline, policy)
    with policy.locating():
        return decide_release(
            candidate, baseline, policy.value, trust, blocked_by=blocked_by, history=history
        )


def gate(
    store: ProjectStore, state: RunState, policy: Policy, blocked_by: Sequence[Reason] = ()
) -> Release:
    """Decide a run again, under this policy and what is now known of its evaluators."""
    release = _decide(store, state, None, policy, blocked_by)
    if release.gate:
        store.record(
            GateRecorded(
                at=now(),
                run=Origin(state.run, state.head),
                journal_head=store.journal.head,
                policy=policy.value,
                gate=release.gate,
            )
        )
    return release


def compare(
    store: ProjectStore,
    candidate: RunState,
    baseline: Baseline,
    policy: Policy,
    blocked_by: Sequence[Reason] = (),
    *,
    named_baseline: bool = False,
) -> Release:
    """Decide every rule of the policy: the candidate's own, and those that compare."""
    if candidate.run == baseline.run.run:
        raise ConfigError(f"Both names mean {candidate.run}, and a run never differs from itself.")
    release = _decide(store, candidate, baseline, policy, blocked_by)
    assert release.comparison
    store.record(
        ComparisonRecorded(
            id=release.comparison.id,
            at=now(),
            candidate=Origin(candidate.run, candidate.head),
            baseline=Origin(baseline.run.run, baseline.run.head),
            journal_head=store.journal.head,
            policy=policy.value,
            criteria=tuple(baseline.criteria),
            shared_cases=baseline.shared_cases,
            differences=tuple(release.comparison.differences(slices=False)),
            gate=release.gate,
            named_baseline=named_baseline,
        )
    )
    return release


def recalled(
    store: ProjectStore, event: ComparisonRecorded, policy: Policy | None = None
) -> Release:
    """An earlier comparison, made again from its runs."""
    baseline = Baseline(checked(store, event.baseline.run), event.criteria, event.shared_cases)
    candidate = checked(store, event.candidate.run)
    return _decide(store, candidate, baseline, policy or Policy(event.policy))


def blocking(name: str, changed: Sequence[Change]) -> list[Reason]:
    """`latest` speaks of the present, so it must not be stale. A run named otherwise is history."""
    return [Reason.stale_run] if changed and runs_back(name) == 0 else []


def _despite_erasure(
    store: ProjectStore, candidate: RunState, baseline: Baseline, policy: Policy
) -> Baseline:
    """Give a comparison back what an erasure took from it, so that it decides as it did before."""
    if not any(run.run in store.journal.erasures for run in (candidate, baseline.run)):
        return baseline
    for rule in policy.value.comparison_rules:
        name, _, value = rule.scope.removeprefix("slice/").partition("=")
        for part in baseline.run.slices.all:
            if part.key == store.key.digest(json.encode([name, value])):
                part.scope = rule.scope
    heads = candidate.head, baseline.run.head
    measured = {
        (
            metric.metric,
            metric.scope,
            after_selection(event.policy, candidate.history).confidence_level,
        ): metric
        for event in store.journal.of_type(ComparisonRecorded)
        if (event.candidate.head, event.baseline.head) == heads
        for metric in event.differences
        if metric.type == "ranking" and metric.interval
    }
    return structs.replace(baseline, measured=measured)
