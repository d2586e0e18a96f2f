"""Taking in a pushed run. It is stored whole and verified, or not at all."""

from collections.abc import Collection

from oloproof.errors import ConfigError, VerificationError
from oloproof.store.transfer import import_run
from oloproof.store.verifying import verify
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    Conflict,
    Forbidden,
    TooLarge,
)
from oloproof.workspace.gate.rankings import keep_differences
from oloproof.workspace.protocol.runs import Offer, Push, Upload
from oloproof.workspace.runs.erased_content import without_erased
from oloproof.workspace.storage import uploads
from oloproof.workspace.storage.ledger import RunSummary
from oloproof.workspace.storage.tokens_table import Actor
from oloproof.workspace.storage.workspace import Workspace, no_such_run
from oloproof_events.event import refs
from oloproof_events.run import RunStarted, SliceListed
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import RunPushed, RunPushedAgain
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.state import RunState

MAX_CELLS = 10**8
"""Cases times replicates times metrics and evaluators: a small bundle can claim a lot of memory."""
MAX_NAME = 200


def _cap(space: Workspace, project: str) -> tuple[Category, ...] | None:
    with space.reading() as ledger:
        known = ledger.projects.get(project)
        return known.in_force.max_egress if known and known.in_force else None


def check_cap(space: Workspace, project: str, withheld: Collection[Category]) -> None:
    cap = _cap(space, project)
    if cap is not None and (beyond := [c for c in Category if c not in (*cap, *withheld)]):
        raise Forbidden(f"The owner does not let this project send {', '.join(beyond)}.")


def check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise TooLarge(f"The run has more than {MAX_CELLS:,} values. Split the suite.")


def check_names(project: str, commit: str | None, branch: str | None) -> None:
    if not project or max(map(len, (project, commit or "", branch or ""))) > MAX_NAME:
        raise ConfigError(f"A project, commit or branch has a name of 1 to {MAX_NAME} characters.")


def _admit(
    space: Workspace,
    actor: Actor,
    project: str,
    run: str,
    end: tuple[int, bytes] | None,
    withheld: Collection[Category],
) -> RunSummary | None:
    """What the workspace already has of a run that this actor may push."""
    actor.check_reaches(project)
    with space.reading() as ledger:
        known, owner = ledger.runs.get(run), ledger.projects.get(project)
    check_cap(space, project, withheld)
    if known:
        closed = known.entry.closed
        if known.project is not owner or not closed or (closed.length, closed.head) != end:
            raise Conflict(f"The workspace holds another record under the id {run}.")
    return known


def offer(space: Workspace, actor: Actor, offered: Offer) -> Upload:
    header = offered.header
    end = header.length, header.head
    known = _admit(space, actor, offered.project, header.run, end, header.withheld)
    no_more_content = known and set(known.entry.withheld) <= set(header.withheld)
    if no_more_content and set(header.signatures) <= set(space.evidence(header.run).signatures):
        return Upload(None)
    return uploads.begin(space.folder, actor, header)


def receive(space: Workspace, actor: Actor, run: str, push: Push) -> None:
    if push.upload is None:
        if not actor.reaches(space.summary(run).project.name):
            raise no_such_run(run)
        keep(space, actor.name, run, push, None)
        return
    with uploads.held(space.folder, actor, push.upload) as path:
        try:
            evidence = Evidence.bundled(path)
            state = check(space, actor, run, evidence)
            if keep(space, actor.name, run, push, evidence):
                keep_differences(space, actor.name, state)
        except (VerificationError, ConfigError):
            path.unlink()
            raise
        path.unlink()


def _start_of(evidence: Evidence) -> RunStarted:
    first = next((event for page in evidence.pages() for event in page.events), None)
    if not isinstance(first, RunStarted):
        raise VerificationError(evidence.run, 1, "a run starts once, with its first event")
    return first


def check(space: Workspace, actor: Actor, run: str, evidence: Evidence) -> RunState:
    """All that needs no lock. Nothing that the offer said is taken on trust."""
    if evidence.run != run:
        raise VerificationError(run, None, f"the bundle holds another run, {evidence.run}")
    started, withheld = _start_of(evidence), evidence.absences.withheld
    _admit(space, actor, started.project, run, evidence.end, withheld)
    columns = 1 + len(started.evaluators) + len(started.metrics)
    check_cells(started.cases * started.replicates * columns)
    check_names(started.project, started.commit, started.branch)
    try:
        audit = verify(evidence)
    except (ArithmeticError, LookupError, ValueError) as error:
        raise VerificationError(
            run, None, f"it cannot be measured ({type(error).__name__})"
        ) from None
    is_capped = _cap(space, started.project) is not None
    for page in evidence.pages() if is_capped and audit.content["present"] else ():
        # A large slice's value is sent whatever the categories.
        for ref in refs(*(e for e in page.events if not (isinstance(e, SliceListed) and e.shared))):
            if (named := ref.among(withheld)) and ref.digest in page.content:
                raise VerificationError(
                    run, None, f"it carries {named[0]}, which it says is withheld"
                )
    return audit.state


def keep(space: Workspace, by: str, run: str, push: Push, evidence: Evidence | None) -> bool:
    """Says whether any of its content was dropped, because an owner had erased it."""
    state = None
    with space.writing() as store:
        with space.reading() as ledger:
            known, pushers = ledger.runs.get(run), ledger.answering_for(by)
        lacked = set(known.entry.withheld) if known else set(Category)
        sent, dropped = set[Category](), set[Category]()
        commit, branch = (known.pushed.commit, known.pushed.branch) if known else (None, None)
        if evidence:
            kept, erased = without_erased(store, _start_of(evidence).project, evidence)
            state, _ = import_run(space.writer, kept)
            sent = lacked.difference(evidence.absences.withheld)
            dropped = sent.intersection(erased)
            commit, branch = state.started.commit, state.started.branch
        if not known or sent or not known.corrected.issuperset(push.corrected):
            store.record(
                RunPushed(
                    at=now(),
                    by=by,
                    run=run,
                    commit=commit,
                    branch=branch,
                    sent=tuple(sorted(sent - dropped)),
                    dropped=tuple(sorted(dropped)),
                    corrected=push.corrected,
                )
            )
        elif not known.pushers >= pushers:
            store.record(RunPushedAgain(at=now(), by=by, run=run))
    if state and not known:
        space.keep_fold(state)
    return bool(dropped)
