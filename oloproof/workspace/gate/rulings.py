"""The workspace's gate: a run's own finding, and the FAILs of other attempts that stand."""

from msgspec import Struct

from oloproof.errors import VerificationError
from oloproof.store.writer import now
from oloproof.workspace.accounts.runners import signer_of
from oloproof.workspace.gate.findings import Finding, finding_of
from oloproof.workspace.protocol.gate import Ruling
from oloproof.workspace.storage.ledger import RunSummary
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.policy import GLOBAL
from oloproof_events.results import Gate
from oloproof_events.workspace import RunRuled
from oloproof_projections.gate.reservations import standing_gate


class Ruled(Struct, frozen=True):
    ruling: Ruling
    finding: Finding
    basis: int


def failures(space: Workspace, summary: RunSummary, basis: int) -> tuple[str, ...]:
    """The rules that a run fails under the present policy, whatever it was told when it arrived."""
    as_of, failed = summary.failed_as_of
    if as_of != basis:
        failed = finding_of(space, summary.id, basis).failed
        summary.failed_as_of = basis, failed
    return failed


def rule_on(space: Workspace, run: str) -> Ruled:
    """How the run stands now. Nothing is recorded."""
    summary, state = space.summary(run), space.fold(run)
    with space.reading() as ledger:
        basis = ledger.basis(summary.project)
        others = [a for a in summary.attempts if a is not summary and not a.superseded]
    finding = finding_of(space, run, basis)
    decided, notes = finding.decided, list(finding.notes)
    failed_by: dict[str, list[str]] = {}
    for other in others if decided else ():
        try:
            for name in failures(space, other, basis):
                failed_by.setdefault(name, []).append(other.id)
        except VerificationError as error:
            decided = {}
            notes.append(f"Another attempt on this commit cannot be read: {error}.")

    verdict, standing = standing_gate(
        finding.policy, decided, failed_by, partial=state.partial, has_policy=bool(finding.number)
    )
    ruling = Ruling(
        run_id=run,
        project=summary.project.name,
        gate=verdict,
        notes=(*notes, *standing),
        client_gate=state.gate,
        policy=finding.policy,
        baseline=finding.baseline,
        metrics=tuple(state.slices.named(finding.metrics)),
        differences=tuple(finding.differences),
        obstacles=tuple(finding.obstacles),
        erased=tuple(sorted(summary.erased)),
        signer=signer_of(space, state),
    )
    return Ruled(ruling, finding, basis)


def decide(space: Workspace, by: str, run: str) -> Ruling:
    """Rule on a run, and record that unless the journal already says the same."""
    ruled = rule_on(space, run)
    event = RunRuled(
        at=now(),
        by=by,
        run=run,
        basis=ruled.basis,
        policy=ruled.finding.number,
        baseline=ruled.ruling.baseline,
        gate=ruled.ruling.gate,
        failed=ruled.finding.failed,
        metrics=tuple(m for m in ruled.finding.metrics if m.scope == GLOBAL),
    )

    def is_news() -> bool:
        last = space.summary(run).ruled
        return not last or (last.basis, last.gate) != (event.basis, event.gate)

    if is_news():
        with space.writing() as store:
            if is_news():
                store.record(event)
    return ruled.ruling


def present_gate(space: Workspace, summary: RunSummary) -> Gate | None:
    """For lists. It decides again only if something has changed, and None is a damaged run."""
    with space.reading() as ledger:
        basis = ledger.basis(summary.project)
        standing = [attempt.id for attempt in summary.attempts if not attempt.superseded]
    if summary.ruled and summary.ruled.basis == basis and len(summary.attempts) < 2:
        return summary.ruled.gate
    grounds = basis, *standing
    if summary.gate_as_of is None or summary.gate_as_of[0] != grounds:
        try:
            summary.gate_as_of = grounds, rule_on(space, summary.id).ruling.gate
        except VerificationError:
            return None
    return summary.gate_as_of[1]
