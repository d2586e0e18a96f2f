"""Whether a blocked run has been signed off. No decision changes, only the release action."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from msgspec import json, structs

from oloproof.errors import VerificationError
from oloproof.report.wording.signoff import NEEDED, Approval, Lapse, Signoff
from oloproof.workspace.gate.findings import Finding
from oloproof.workspace.gate.lapses import Grounds
from oloproof.workspace.storage import jobs_table
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.results import Gate, Metric
from oloproof_events.vocabulary import Action
from oloproof_projections.gate.decisions import ALWAYS_BLOCK
from oloproof_projections.run.state import RunState

_EVIDENCE_DIGITS = 16


def _with_resumed(space: Workspace, run: str) -> Iterator[str]:
    """The run, and each run here that it took results from by resuming."""
    seen = set()
    with suppress(VerificationError):
        while run not in seen:
            with space.reading() as ledger:
                if run not in ledger.runs:
                    return
            yield run
            seen.add(run)
            resumes = space.fold(run).started.resumes
            run = resumes.run if resumes else run


def _pushers(space: Workspace, run: str) -> set[str]:
    """The members who pushed it, made the token or registered the runner that did, or submitted
    its job."""
    names: set[str] = set()
    for part in _with_resumed(space, run):
        job = jobs_table.job_of(space.store, part)
        with space.reading() as ledger:
            summary = ledger.runs[part]
            names |= summary.pushers | ledger.submitters.get(job or "", frozenset())
            for signature in summary.entry.signatures:
                names |= ledger.registrars.get(signature.key, frozenset())
    return {name for name in names if ":" not in name}  # the others are tokens and the server


def _unavailable(state: RunState, finding: Finding, gate: Gate) -> str | None:
    """People may accept what the evidence shows, but not stand in for evidence that is broken."""
    reasons = {*gate.reasons, *(reason for made in gate.decisions for reason in made.reasons)}
    if gate.release_action is not Action.BLOCK:
        return "It is not blocked."
    if not finding.takes_signoff:
        return "The project's policy takes no sign-off."
    if state.partial:
        return "It did not finish."
    if finding.unsigned:  # a FAIL does not name this among its reasons
        return "The policy requires a runner, and none vouches for it."
    if barring := [reason for reason in (*gate.reasons, *ALWAYS_BLOCK) if reason in reasons]:
        return f"No signature waives {barring[0]}."
    return None


def _figures(metric: Metric) -> object:
    """Rounded, since releases of SciPy differ in the last digits."""
    bounds = structs.astuple(metric.interval) if metric.interval else ()
    values = [None if x is None else f"{x:.6g}" for x in (metric.estimate, *bounds)]
    return metric.metric, metric.scope, metric.n_observed, metric.n_missing, values


def _evidence(state: RunState, finding: Finding, gate: Gate, last_change: int) -> str:
    read = {(made.metric, made.scope) for made in gate.decisions}
    metrics = [m for m in (*finding.metrics, *finding.differences) if (m.metric, m.scope) in read]
    named = [
        state.run,
        state.head,
        finding.number,
        finding.baseline,
        last_change,
        [(d.rule_id, d.state, d.reasons, d.release_action) for d in gate.decisions],
        list(map(_figures, metrics)),
    ]
    return sha256(json.encode(named)).hexdigest()[:_EVIDENCE_DIGITS]


def signoff_of(space: Workspace, state: RunState, finding: Finding, gate: Gate) -> Signoff | None:
    """None for a run that is not blocked and that nobody ever signed.

    The journal is read after `finding` was made, so a change in between counts as a lapse.
    """
    summary = space.summary(state.run)
    if gate.release_action is not Action.BLOCK and not summary.signatures:
        return None
    pushers, signatures = _pushers(space, state.run), []
    with space.reading() as ledger:
        grounds = Grounds(ledger, summary, state)
        evidence = _evidence(state, finding, gate, grounds.last_change)
        for by, (seq, signed) in summary.signatures.items():
            lapsed = grounds.lapse(by, seq)
            if not lapsed and (by in pushers or signed.evidence != evidence):
                lapsed = Lapse.pushed if by in pushers else Lapse.evidence
            reason = ledger.journal.content.value(signed.reason)
            signatures.append(Approval(by=by, at=signed.at, reason=reason, lapsed=lapsed))
    return Signoff(
        evidence=evidence,
        policy=finding.number,
        unavailable=_unavailable(state, finding, gate),
        pushers=tuple(sorted(pushers)),
        signatures=tuple(signatures),
    )


def with_signoff(gate: Gate, signoff: Signoff | None) -> Gate:
    if signoff and not signoff.unavailable and len(signoff.counted) >= NEEDED:
        return structs.replace(gate, release_action=Action.SIGNED_OFF, exit_code=0)
    return gate
