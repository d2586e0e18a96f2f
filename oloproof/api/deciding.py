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
from oloproof.store.project import Home
from oloproof.store.writer import now
from oloproof_events.journal import ComparisonRecorded, GateRecorded
from oloproof_events.run import Origin
from oloproof_projections.audit import check_conclusions
from oloproof_projections.gate.release import Assessment, assess
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof_projections.gate.comparison import Comparison


def checked(home: Home, name: str) -> RunState:
    """A run whose chain, content and conclusions all hold."""
    state = home.fold(name)
    check_conclusions(state)
    return state


def gate(home: Home, state: RunState, policy: Policy) -> Assessment:
    """Decide a run again, under this policy and what is now known of its evaluators."""
    policy.check_rules(state.definitions.check_rule, compares=False)
    found = assess(state, policy.value, current_trust(home.journal, state))
    if found.gate:
        home.store.record(
            GateRecorded(
                at=now(),
                run=Origin(state.run, state.head),
                journal_head=home.journal.head,
                policy=policy.value,
                gate=found.gate,
            )
        )
    return found


def compare(
    home: Home,
    candidate: RunState,
    baseline: RunState,
    policy: Policy,
    *,
    criteria: Sequence[str] = (),
    shared_cases: bool = False,
    record: bool = True,
) -> "Comparison":
    from oloproof_projections.gate.comparison import Comparison

    if candidate.run == baseline.run:
        raise ConfigError(f"Both names mean {candidate.run}, and a run never differs from itself.")
    trust = current_trust(home.journal, candidate)
    found = Comparison(
        candidate, baseline, policy.value, trust, criteria=criteria, shared_cases=shared_cases
    )
    policy.check_rules(found.check_rule, compares=True)
    if record:
        home.store.record(
            ComparisonRecorded(
                id=found.id,
                at=now(),
                candidate=Origin(candidate.run, candidate.head),
                baseline=Origin(baseline.run, baseline.head),
                journal_head=home.journal.head,
                policy=policy.value,
                criteria=found.criteria,
                shared_cases=shared_cases,
                differences=tuple(found.differences(slices=False)),
                gate=found.gate(),
            )
        )
    return found


def recalled(home: Home, event: ComparisonRecorded, policy: Policy | None = None) -> "Comparison":
    """An earlier comparison, made again from its runs."""
    return compare(
        home,
        checked(home, event.candidate.run),
        checked(home, event.baseline.run),
        policy or Policy(event.policy),
        criteria=event.criteria,
        shared_cases=event.shared_cases,
        record=False,
    )


def changed_since(home: Home, state: RunState, config: Path) -> list[str]:
    """The files that the system used and that have changed since. It imports nothing of it."""
    if state.started.key_id != home.key.id or home.journal.runs[state.run].opened.imported:
        return []
    present = on_disk(config.parent, home.key)
    used = recorded(Pages(home.store), state.run, state.dependencies_at) or []
    changed = {d.name for d in used if d.kind == "file" and present(d) != d.state}
    if block := state.declaration.get("system_block"):
        with suppress(ConfigError):
            if home.key.digest(json.encode(read_project(config).value.system)).hex() != block:
                changed.add(f"`system` in {config.name}")
    return sorted(changed)
