"""The workspace's gate: a run's own finding, and the FAILs of other attempts that stand."""

from msgspec import Struct, structs

from oloproof.errors import VerificationError
from oloproof.store.writer import now
from oloproof.workspace.gate.findings import Finding, finding
from oloproof.workspace.protocol.gate import Ruling
from oloproof.workspace.storage.ledger import RunSummary
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.policy import GLOBAL, Rule
from oloproof_events.results import Decision, Gate
from oloproof_events.vocabulary import Action, Reason, State
from oloproof_events.workspace import RunRuled
from oloproof_projections.gate.decisions import ALWAYS_BLOCK, decision, gate

_ATTEMPTS_NAMED = 3
_UNDECIDED_EXIT = 3


class Ruled(Struct, frozen=True):
    ruling: Ruling
    finding: Finding
    basis: int


def failures(space: Workspace, summary: RunSummary, basis: int) -> tuple[str, ...]:
    """The rules that a run fails under the present policy, whatever it was told when it arrived."""
    as_of, failed = summary.failed_as_of
    if as_of != basis:
        failed = finding(space, summary.id, basis).failed
        summary.failed_as_of = basis, failed
    return failed


def rule_on(space: Workspace, run: str) -> Ruled:
    """How the run stands now. Nothing is recorded."""
    summary, state = space.summary(run), space.fold(run)
    with space.reading() as ledger:
        basis = ledger.basis(summary.project)
        others = [a for a in summary.attempts if a is not summary and not a.superseded]
    found = finding(space, run, basis)
    decided, notes = found.decided, list(found.notes)
    failed_by: dict[str, list[str]] = {}
    for other in others if decided else ():
        try:
            for name in failures(space, other, basis):
                failed_by.setdefault(name, []).append(other.id)
        except VerificationError as error:
            decided = {}
            notes.append(f"Another attempt on this commit cannot be read: {error}.")

    def decide(rule: Rule) -> Decision:
        own, runs = decided.get(rule.id), failed_by.get(rule.id)
        if own is None:
            reason = Reason.workspace_cannot_decide
            return decision(rule, State.INSUFFICIENT_EVIDENCE, [reason], found.policy)
        if not runs or own.state is State.FAIL:
            return own
        more = f" and {len(runs) - _ATTEMPTS_NAMED} more" if len(runs) > _ATTEMPTS_NAMED else ""
        notes.append(
            f"Rule '{rule.id}' failed in {', '.join(runs[:_ATTEMPTS_NAMED])}{more}, on the same "
            f"commit and system version. By itself this run reads {own.state}."
        )
        made = decision(rule, State.FAIL, [Reason.another_attempt_failed], found.policy)
        if own.release_action is Action.BLOCK:  # a FAIL that only warns must not lift a block
            kept = [reason for reason in own.reasons if reason in ALWAYS_BLOCK]
            made = structs.replace(
                made, reasons=(*made.reasons, *kept), release_action=Action.BLOCK
            )
        return made

    rules = found.policy.rules
    verdict = gate([decide(rule) for rule in rules], found.policy, partial=state.partial)
    if not found.number:
        verdict = Gate(
            release_action=Action.BLOCK,
            exit_code=verdict.exit_code or _UNDECIDED_EXIT,
            decisions=verdict.decisions,
            reasons=(*verdict.reasons, Reason.workspace_cannot_decide),
        )
    ruling = Ruling(
        run_id=run,
        project=summary.project.name,
        gate=verdict,
        notes=tuple(notes),
        client_gate=state.gate,
        policy=found.policy,
        baseline=found.baseline,
        metrics=tuple(state.slices.named(found.metrics)),
        differences=tuple(found.differences),
    )
    return Ruled(ruling, found, basis)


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
