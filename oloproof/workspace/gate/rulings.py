"""The workspace's gate: a run's own finding, and the FAILs of other attempts that stand."""

from operator import attrgetter

from msgspec import Struct

from oloproof.errors import VerificationError
from oloproof.store.writer import now
from oloproof.workspace.accounts.runners import signer_of
from oloproof.workspace.gate.findings import Finding, finding_of
from oloproof.workspace.gate.signoffs import signoff_of, with_signoff
from oloproof.workspace.protocol.gate import Ruling, Standing
from oloproof.workspace.storage.ledger import RunSummary
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.policy import GLOBAL
from oloproof_events.vocabulary import Action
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


def rule_on(space: Workspace, run: str, *, with_signatures: bool = True) -> Ruled:
    """How the run stands now. Nothing is recorded.

    Pass `with_signatures=False` only for the gate alone, of a run that nobody has signed.
    """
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
    signoff = signoff_of(space, state, finding, verdict) if with_signatures else None
    ruling = Ruling(
        run_id=run,
        project=summary.project.name,
        gate=with_signoff(verdict, signoff),
        notes=(*notes, *standing),
        client_gate=state.gate,
        policy=finding.policy,
        baseline=finding.baseline,
        metrics=tuple(state.slices.named(finding.metrics)),
        differences=tuple(finding.differences),
        obstacles=tuple(finding.obstacles),
        erased=tuple(sorted(summary.erased)),
        signer=signer_of(space, state),
        signoff=signoff,
    )
    return Ruled(ruling, finding, basis)


def decide(space: Workspace, by: str, run: str) -> Ruling:
    """Rule on a run, and record that unless the journal already says the same."""
    ruled = rule_on(space, run)
    signoff, is_signed = ruled.ruling.signoff, ruled.ruling.gate.release_action is Action.SIGNED_OFF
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
        signed_off_by=tuple(one.by for one in signoff.counted) if signoff and is_signed else (),
    )

    def is_news() -> bool:
        last = space.summary(run).ruled
        said = attrgetter("basis", "gate", "signed_off_by")
        return not last or said(last) != said(event)

    if is_news():
        with space.writing() as store:
            if is_news():
                store.record(event)
    return ruled.ruling


def present_gate(space: Workspace, summary: RunSummary) -> Standing:
    """For lists. It decides again only if something has changed."""
    with space.reading() as ledger:
        basis = ledger.basis(summary.project)
        standing = [attempt.id for attempt in summary.attempts if not attempt.superseded]
        # Events that change no decision can still end a signature.
        signed_as_of = ledger.length if summary.signatures else None
        ruled = summary.ruled if len(summary.attempts) < 2 and not signed_as_of else None
    if ruled and ruled.basis == basis:
        return Standing(ruled.gate)
    grounds, known = (basis, signed_as_of, *standing), summary.gate_as_of
    if known is None or known[0] != grounds:
        try:
            ruling = rule_on(space, summary.id, with_signatures=bool(signed_as_of)).ruling
        except VerificationError:
            return Standing(None)
        summary.gate_as_of = known = grounds, Standing(ruling.gate, ruling.signoff)
    return known[1]
