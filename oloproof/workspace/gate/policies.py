"""An owner's say over a project: its policy, pinned suite and baseline, and which FAILs stand."""

from oloproof.config.policy import Policy
from oloproof.errors import ConfigError
from oloproof.store.validations import follows_from_counts
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    Conflict,
    NotFound,
)
from oloproof.workspace.gate import rulings
from oloproof.workspace.gate.findings import check_baseline
from oloproof.workspace.gate.pins import pinned, slice_keys
from oloproof.workspace.protocol.gate import NewPolicy, PolicyInForce, ProjectSettings
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.content import Piece, keep_value
from oloproof_events.run import EvaluatorInfo, Origin
from oloproof_events.trust import TrustStatus
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import AttemptSuperseded, BaselineSet, PolicySet
from oloproof_projections.judges.trust import trust_in
from oloproof_projections.run.state import RunState

_ATTEMPTS_REDECIDED = 20


def _is_validated(space: Workspace, in_force: PolicySet, evaluator: EvaluatorInfo) -> bool:
    with space.reading() as ledger:
        status = trust_in(ledger.journal, *evaluator.versions).status
    if status is TrustStatus.UNVALIDATED:
        return bool(in_force.vouched_for(evaluator))
    return status is TrustStatus.VALIDATED


def settings_of(space: Workspace, name: str) -> ProjectSettings:
    with space.reading() as ledger:
        project = ledger.projects.get(name)
        if project is None or project.in_force is None:
            return ProjectSettings(name, None, None)
        event, number, baseline = project.in_force, len(project.policies), project.baseline
    started = pinned(space, event.like.run).started
    in_force = PolicyInForce(
        number=number,
        at=event.at,
        by=event.by,
        policy=event.policy,
        like=event.like.run,
        cases=started.cases,
        validated=[e.criterion for e in started.evaluators if _is_validated(space, event, e)],
        require_runner=event.require_runner,
        max_egress=event.max_egress,
        signoff=event.signoff,
    )
    return ProjectSettings(name, in_force, baseline)


def _versions(state: RunState) -> set[str]:
    return {version for evaluator in state.started.evaluators for version in evaluator.versions}


def set_policy(
    space: Workspace, by: str, project: str, new: NewPolicy, replaces: int | None = None
) -> None:
    """With `replaces`, only if the policy of that number is still the one in force."""
    owner = space.summary(new.like).project
    if owner.name != project:
        raise NotFound(f"{new.like} is no run of the project '{project}'.")
    state = space.fold(new.like)
    if len(state.ids) != state.started.cases:
        raise ConfigError(f"{state.run} ended before it had listed its cases. Pin another run.")
    policy = Policy(new.policy, "the policy")
    for compares in (False, True):
        policy.check_rules(state.definitions.check_rule, compares=compares)
    if not new.validations.keys() <= _versions(state):
        raise ConfigError(
            f"A validation is of no evaluator of {state.run}: the judge has changed since it was "
            "validated, or the run was made with another project key."
        )
    if not all(follows_from_counts(one) for some in new.validations.values() for one in some):
        raise ConfigError("A validation's figures do not follow from its counts.")
    known = owner.in_force.slice_keys if owner.in_force else {}
    keys = slice_keys(pinned(space, state.run), new.policy, known)
    with space.writing() as store:
        with space.reading():
            if replaces not in (None, len(owner.policies)):
                raise Conflict("The policy has changed meanwhile. Look at the run again.")
        store.record(
            PolicySet(
                at=now(),
                by=by,
                project=project,
                policy=new.policy,
                like=Origin(state.run, state.head),
                validations=new.validations,
                require_runner=new.require_runner,
                max_egress=new.max_egress,
                slice_keys=keys,
                signoff=new.signoff,
            )
        )
    rulings.decide(space, by, state.run)


def accept_suite(space: Workspace, by: str, run: str, replaces: int | None = None) -> None:
    """Pin this run in place of the last. A judge that changed loses its validation."""
    project = space.summary(run).project
    with space.reading():
        in_force, number = project.in_force, len(project.policies)
    if in_force is None:
        raise Conflict("The project has no policy yet. Set one with `oloproof policy set`.")
    versions = _versions(space.fold(run))
    new = NewPolicy(
        policy=in_force.policy,
        like=run,
        validations={v: vouched for v, vouched in in_force.validations.items() if v in versions},
        require_runner=in_force.require_runner,
        max_egress=in_force.max_egress,
        signoff=in_force.signoff,
    )
    set_policy(space, by, project.name, new, number if replaces is None else replaces)


def set_baseline(space: Workspace, by: str, run: str) -> None:
    project, state = space.summary(run).project, space.fold(run)
    if project.in_force is None:
        raise Conflict("The project has no policy yet. Set one with `oloproof policy set`.")
    check_baseline(space, state, project.in_force)
    if project.baseline != run:
        baseline = Origin(run, state.head)
        with space.writing() as store:
            store.record(BaselineSet(at=now(), by=by, project=project.name, baseline=baseline))


def supersede(space: Workspace, by: str, run: str, reason: str) -> None:
    summary = space.summary(run)
    if not reason.strip():
        raise ConfigError("Say why this run's FAIL should not stand.")
    if summary.superseded:
        raise Conflict(f"{run} was superseded already, by {summary.superseded.by}.")
    pieces: list[Piece] = []
    why = keep_value(Category.label_notes, reason.strip(), pieces)
    with space.writing() as store:
        store.record(AttemptSuperseded(at=now(), by=by, attempt=run, reason=why), pieces=pieces)
    for attempt in summary.attempts[-_ATTEMPTS_REDECIDED:]:
        rulings.decide(space, by, attempt.id)
