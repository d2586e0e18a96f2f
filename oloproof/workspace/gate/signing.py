"""A member signs a blocked run off, or takes their signature back."""

from oloproof.errors import ConfigError
from oloproof.store.writer import now
from oloproof.workspace.errors import Conflict, Forbidden
from oloproof.workspace.gate import rulings
from oloproof.workspace.gate.lapses import SIGNING_ROLES
from oloproof.workspace.protocol.gate import NewSignoff
from oloproof.workspace.storage import members_table
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.content import Piece, keep_value
from oloproof_events.vocabulary import Action, Category
from oloproof_events.workspace import RunSignedOff, SignoffWithdrawn


def sign(space: Workspace, by: str, run: str, new: NewSignoff) -> None:
    pieces: list[Piece] = []
    if not (words := " ".join(new.reason.split())):
        raise ConfigError("Say why this run may ship although it is blocked.")
    reason = keep_value(Category.label_notes, words, pieces)
    rulings.rule_on(space, run)  # so that the slow part is done before other writers must wait
    with space.writing() as store:
        if members_table.role_of(store, by) not in SIGNING_ROLES:
            raise Forbidden(f"Only a member or an owner signs a run off, and {by} is neither.")
        ruling = rulings.rule_on(space, run).ruling
        ruling.check_may_sign(by)
        assert ruling.signoff
        if new.evidence != ruling.signoff.evidence:
            raise Conflict(
                "Nothing was signed: that is not this run's present evidence and policy. Look at "
                "its gate again.",
                "evidence_changed",
            )
        signed = RunSignedOff(
            at=now(),
            by=by,
            run=run,
            evidence=new.evidence,
            policy=ruling.signoff.policy,
            waived=tuple(d for d in ruling.gate.decisions if d.release_action is Action.BLOCK),
            reason=reason,
        )
        store.record(signed, pieces=pieces)


def withdraw(space: Workspace, by: str, run: str) -> None:
    with space.writing() as store:
        summary = space.summary(run)
        if by not in summary.signatures or by in summary.withdrawn:
            raise Conflict(f"{by} has no signature on {run} to withdraw.")
        store.record(SignoffWithdrawn(at=now(), by=by, run=run))
