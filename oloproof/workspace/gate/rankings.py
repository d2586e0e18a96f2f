"""Keeping the differences in ranking metrics, so that erasing their scores changes no decision.

Every other metric is measured from events, which are never erased. A difference in AUC needs each
case's score in both runs, and those are content.
"""

from contextlib import suppress

from oloproof.errors import VerificationError
from oloproof.store.writer import now
from oloproof.workspace.gate.findings import examine
from oloproof.workspace.storage.ledger import Project
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.workspace import DifferencesKept
from oloproof_projections.run.state import RunState


def keep_differences(space: Workspace, by: str, state: RunState) -> None:
    """Record those that this run's decision reads. `state` is the run with its scores."""
    summary = space.summary(state.run)
    if not _compares_rankings(space, summary.project):
        return
    finding = examine(space, state)
    if not finding.baseline:
        return
    with space.writing() as store:
        with space.reading():
            known = summary.differences_kept.get(finding.baseline, {})
        if new := tuple((k[2], metric) for k, metric in finding.rankings.items() if k not in known):
            store.record(
                DifferencesKept(
                    at=now(), by=by, candidate=state.run, baseline=finding.baseline, differences=new
                )
            )


def keep_project_differences(space: Workspace, by: str, project: Project) -> None:
    """For every run, since an erasure also reaches baselines and the runs that reused content."""
    for summary in list(project.runs) if _compares_rankings(space, project) else ():
        with suppress(VerificationError):  # a damaged run has no decision to keep
            keep_differences(space, by, space.fold(summary.id))


def _compares_rankings(space: Workspace, project: Project) -> bool:
    if project.in_force is None:
        return False
    read = {rule.metric for rule in project.in_force.policy.comparison_rules}
    pin = space.summary(project.in_force.like.run).ruled
    return bool(read) and (
        not pin or any(m.type == "ranking" and m.metric in read for m in pin.metrics)
    )
