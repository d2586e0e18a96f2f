"""Deciding stored runs: `gate` and `compare`. Neither acts on evidence that fails its check."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import json

from oloproof.cache.dependencies import on_disk, recorded
from oloproof.config.policy import Policy
from oloproof.config.project import read_project
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof_events.journal import ComparisonRecorded, GateRecorded
from oloproof_events.run import Origin
from oloproof_events.vocabulary import Reason
from oloproof_projections.audit import check_conclusions
from oloproof_projections.gate.release import Baseline, Release, decide_release
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    pass


def checked(store: ProjectStore, name: str) -> RunState:
    """A run whose chain, content and conclusions all hold."""
    state = store.fold(name)
    check_conclusions(state)
    return state


def _decide(
    store: ProjectStore,
    candidate: RunState,
    baseline: Baseline | None,
    policy: Policy,
    blocked_by: Sequence[Reason] = (),
) -> Release:
    trust = current_trust(store.journal, candidate)
    with policy.locating():
        return decide_release(candidate, baseline, policy.value, trust, blocked_by=blocked_by)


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


def changed_since(store: ProjectStore, state: RunState, config: Path) -> list[str]:
    """The files that the system used and that have changed since. It imports nothing of it."""
    if state.started.key_id != store.key.id or store.journal.runs[state.run].opened.imported:
        return []
    present = on_disk(config.parent, store.key)
    used = recorded(Pages(store), state.run, state.dependencies_at) or []
    changed = {d.name for d in used if d.kind == "file" and present(d) != d.state}
    if block := state.declaration.get("system_block"):
        with suppress(ConfigError):
            if store.key.digest(json.encode(read_project(config).value.system)).hex() != block:
                changed.add(f"`system` in {config.name}")
    return sorted(changed)
