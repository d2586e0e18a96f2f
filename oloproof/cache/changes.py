"""What has changed in the things that a stored run's system was seen to use."""

from pathlib import Path

from oloproof.cache.dependencies import (
    VARIABLE_NAMES,
    WORKING_FOLDER,
    Dependency,
    on_disk,
    recorded,
)
from oloproof.store.project import ProjectStore
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState


def _used(store: ProjectStore, state: RunState) -> list[Dependency]:
    used = recorded(Pages(store), state.run, state.dependencies_at) or []
    return [dependency for dependency in used if dependency.kind != "process"]


def changed_since(store: ProjectStore, state: RunState, root: Path) -> list[Dependency]:
    """Those that now differ. It imports none of the user's code."""
    present = on_disk(root, store.key)
    return [
        dependency
        for dependency in _used(store, state)
        if dependency.kind != "package"
        and dependency.name not in (VARIABLE_NAMES, WORKING_FOLDER)
        and present(dependency) != dependency.state
    ]


def is_same_system(store: ProjectStore, one: RunState, other: RunState) -> bool:
    """Whether two runs declare their system alike, and saw nothing that it uses differ."""
    if one.started.system != other.started.system:
        return False
    ours, theirs = (
        {(d.kind, d.name): d.state for d in _used(store, run) if d.bears_on("execution")}
        for run in (one, other)
    )
    return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
