"""The SDK's forms of `runs`, `baseline` and `prune`, on the store of the project that we are in."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, get_args

from oloproof.api import baselines, listing
from oloproof.api.listing import ListedRun, RunFilter
from oloproof.api.pruning import Pruned, Pruning
from oloproof.api.sdk.results import EvaluationResult
from oloproof.config.location import project_file
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore, has_store
from oloproof_events.vocabulary import Action, LocalAction
from oloproof_projections.journal.sweeps import resolve_sweep


def list_runs(
    *,
    name: str | None = None,
    params: Mapping[str, Any] | None = None,
    gate: str | None = None,
    sweep: str | None = None,
    since: datetime | None = None,
    limit: int | None = None,
) -> list[ListedRun]:
    """The stored runs that meet every condition, newest first."""
    if gate and gate not in (actions := get_args(LocalAction)):
        raise ConfigError(f"`gate` is one of {', '.join(actions)}, and not {gate!r}.")
    root = project_file().parent
    if not has_store(root):
        return []
    with ProjectStore.of(root) as store:
        wanted = RunFilter(
            name=name,
            params=params or {},
            gate=Action(gate) if gate else None,
            sweep=resolve_sweep(store.journal, sweep) if sweep else None,
            since=since,
        )
        return list(islice(listing.listed_runs(store, wanted), limit))


def set_baseline(run: str | EvaluationResult) -> ListedRun:
    """From now on `evaluate` decides its policy's comparison rules against this run."""
    with ProjectStore.of(project_file().parent) as store:
        state = baselines.name_baseline(store, run if isinstance(run, str) else run.run.id)
        return listing.listed_run(store, store.journal.runs[state.run])


def get_baseline(project: str | None = None) -> ListedRun | None:
    """By default, of the project that `evaluate` uses by default."""
    root = project_file().parent
    if not has_store(root):
        return None
    with ProjectStore.of(root) as store:
        run = store.journal.baseline_run(project or root.name)
        return listing.listed_run(store, store.journal.runs[run]) if run else None


def clear_baseline(project: str | None = None) -> None:
    root = project_file().parent
    if has_store(root):
        with ProjectStore.of(root) as store:
            baselines.clear_baseline(store, project or root.name)


def prune(
    *, keep: int | None = None, older_than: str | timedelta | None = None, dry_run: bool = False
) -> Pruned:
    """Remove the runs that nothing needs, as `oloproof prune --yes` does."""
    with ProjectStore.of(project_file().parent) as store:
        pruning = Pruning(store, keep, older_than)
        return pruning.outcome() if dry_run else pruning.carry_out()
