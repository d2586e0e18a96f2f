"""Any two runs of a project, side by side. Only the owner's baseline ever decides a rule."""

from functools import lru_cache

from msgspec import structs

from oloproof.errors import ConfigError
from oloproof.report.views import ComparisonView
from oloproof.store.writer import now
from oloproof.workspace.gate.findings import preferences_of, trust_of
from oloproof.workspace.storage.workspace import Workspace, no_such_run
from oloproof_events.policy import NO_POLICY
from oloproof_events.workspace import ComparisonPushed
from oloproof_projections.gate.history import current_history
from oloproof_projections.gate.release import Baseline, decide_release


def compared(space: Workspace, candidate: str, baseline: str) -> ComparisonView:
    """The differences on the cases and evaluators that the two share, with no gate."""
    project = space.summary(candidate).project
    if space.summary(baseline).project is not project:
        raise no_such_run(baseline)
    if candidate == baseline:
        raise ConfigError("A run never differs from itself. Choose another baseline.")
    with space.reading() as ledger:
        basis = ledger.basis(project)
    changes = (space.summary(run).content_changes for run in (candidate, baseline))
    return _compared(space, candidate, baseline, (basis, *changes))


@lru_cache(8)
def _compared(space: Workspace, candidate: str, baseline: str, _as_of: object) -> ComparisonView:
    ours, theirs = space.fold(candidate), space.fold(baseline)
    in_force = space.summary(candidate).project.in_force
    policy = structs.replace(in_force.policy, rules=(), families=()) if in_force else NO_POLICY
    trust = trust_of(space, ours, in_force)
    with space.reading() as ledger:
        history = current_history(ledger.journal, ours)
    judged = preferences_of(space, ours, theirs, in_force)
    against = Baseline(theirs, shared_cases=True, preferences=judged)
    release = decide_release(ours, against, policy, trust, history=history)
    return ComparisonView(release, rules=in_force.policy.rules if in_force else ())


def record(space: Workspace, by: str, candidate: str, baseline: str) -> None:
    compared(space, candidate, baseline)
    with space.writing() as store:
        if baseline not in space.summary(candidate).compared_with:
            store.record(ComparisonPushed(at=now(), by=by, candidate=candidate, baseline=baseline))
