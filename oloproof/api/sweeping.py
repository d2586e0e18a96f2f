"""Sweeps of a project: starting one, finishing a stopped one, and reading a stored one."""

from collections.abc import Mapping
from typing import Any

from oloproof.api.deciding import checked
from oloproof.config.overrides import NO_OVERRIDES, Overrides
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig
from oloproof.config.variants import Params, check_varied_names, listed_variants, varied_names
from oloproof.engine.setup.request import RunRequest, Sweep
from oloproof.errors import ConfigError
from oloproof.report.leaderboard import Finish, Leaderboard, finish_of, leaderboard
from oloproof.settings.loading import Settings
from oloproof.store.project import ProjectStore
from oloproof_projections.journal.sweeps import resolve_sweep, variant_runs
from oloproof_projections.run.state import RunState


def project_variants(project: Settings[ProjectConfig]) -> list[Params]:
    config = project.value
    with project.locating():
        variants = listed_variants(config.variants, has_budget=config.budget is not None)
        check_varied_names(variants, config.system.params)
    return variants


def sweep_request(
    project: Settings[ProjectConfig],
    policy: Policy,
    *,
    by: str | None,
    races: bool,
    overrides: Overrides = NO_OVERRIDES,
    **options: Any,
) -> RunRequest:
    sweep = Sweep(project_variants(project), by, races)
    for name in overrides.params.keys() & varied_names(project.value.variants):
        raise ConfigError(f"--set gives `{name}` one value, but `variants` varies it. Drop one.")
    return RunRequest.of(project, policy, sweep=sweep, overrides=overrides, **options)


def stored_variants(store: ProjectStore, name: str) -> list[RunState]:
    """The newest run of each variant, checked."""
    entries = variant_runs(store.journal, resolve_sweep(store.journal, name))
    variant = entries[0].opened.variant
    if variant and len(entries) < variant.of:
        raise ConfigError(
            f"This store has {len(entries)} of the sweep's {variant.of} runs. Import the others."
        )
    return [checked(store, entry.opened.run) for entry in entries]


def stored_leaderboard(store: ProjectStore, name: str) -> Leaderboard:
    return leaderboard(stored_variants(store, name))


def stopped_variants(store: ProjectStore, name: str) -> Mapping[int, RunState]:
    """What a resumed sweep takes over, by the variant's number."""
    states = stored_variants(store, name)
    sweep = resolve_sweep(store.journal, name)
    if not all(state.sealed for state in states):
        raise ConfigError(f"The sweep {sweep} is still running.")
    if any(store.journal.runs[state.run].opened.imported for state in states):
        raise ConfigError(f"The sweep {sweep} was made elsewhere. Resume it there.")
    if all(finish_of(state) in (Finish.complete, Finish.dropped) for state in states):
        raise ConfigError(f"The sweep {sweep} is complete, so nothing is owed.")
    return dict(enumerate(states))


def resumed_sweep(variants: list[Params], stopped: Mapping[int, RunState]) -> Sweep:
    variant = stopped[0].started.variant
    assert variant
    if len(variants) != variant.of:
        raise ConfigError(
            f"The sweep {variant.sweep} cannot be resumed: `variants` changed. Undo that, or start "
            "afresh with `oloproof sweep`, which reuses whatever still stands."
        )
    return Sweep(variants, variant.by, variant.races, stopped)
