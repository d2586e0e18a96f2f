"""The keys whose signatures a workspace believes."""

from collections.abc import Collection

from oloproof.store.signing import key_text, public_key, signers
from oloproof.store.writer import now
from oloproof.workspace.accounts.tokens import checked_name
from oloproof.workspace.errors import (
    Conflict,
    NotFound,
)
from oloproof.workspace.protocol.jobs import Runner
from oloproof.workspace.storage import jobs_table
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.workspace import RunnerRegistered, RunnerRevoked
from oloproof_projections.run.state import RunState


def listed(space: Workspace) -> list[Runner]:
    with space.reading() as ledger:
        return [Runner(r.name, key_text(r.key), r.by, r.at) for r in ledger.runners.values()]


def register(space: Workspace, by: str, name: str, text: str) -> None:
    name, key = checked_name(name), public_key(text)
    with space.writing() as store:
        with space.reading() as ledger:
            if key in ledger.revoked_keys:
                raise Conflict("That key was revoked, which is for good. Make a new one.")
            for runner in ledger.runners.values():
                if name == runner.name or key == runner.key:
                    raise Conflict(f"The runner '{runner.name}' has that name or key already.")
        store.record(RunnerRegistered(at=now(), by=by, name=name, key=key))


def revoke(space: Workspace, by: str, name: str) -> None:
    name = name.strip().casefold()
    with space.writing() as store:
        with space.reading() as ledger:
            if name not in ledger.runners:
                raise NotFound(f"There is no runner '{name}'.")
        store.record(RunnerRevoked(at=now(), by=by, name=name))


def registered_keys(space: Workspace) -> dict[bytes, str]:
    """Each with its runner's name."""
    with space.reading() as ledger:
        return {runner.key: runner.name for runner in ledger.runners.values()}


def signer_of(space: Workspace, state: RunState) -> str | None:
    """The name of a registered runner that signed the run."""
    keys = signers(state, space.evidence(state.run).signatures)
    return next(filter(None, map(registered_keys(space).get, keys)), None)


def unvouched_lease(space: Workspace, run: str | None, keys: Collection[bytes]) -> str | None:
    """The first run of a job, from `run` back through those that it resumes, that no holder of one
    of these keys made. Outside a job, a signed run resumes only what the same key signed."""
    seen = set()
    while run and run not in seen and jobs_table.made(space.store, run):
        seen.add(run)
        state = space.fold(run)
        makers = {space.summary(run).leased_to, *signers(state, space.evidence(run).signatures)}
        if makers.isdisjoint(keys):
            return run
        run = state.started.resumes.run if state.started.resumes else None
    return None


def signing_problem(space: Workspace, state: RunState) -> str | None:
    """Why no registered runner vouches for all of the run's results, or None if one does."""
    if signer_of(space, state):
        parent = state.started.resumes.run if state.started.resumes else None
        lease = unvouched_lease(space, parent, registered_keys(space))
        return lease and f"takes results from {lease}, which no registered runner made"
    keys = signers(state, space.evidence(state.run).signatures)
    with space.reading() as ledger:
        revoked = [ledger.revoked_keys[key] for key in keys if key in ledger.revoked_keys]
    if revoked:
        return f"is signed by the runner '{revoked[0]}', which was revoked"
    return f"is signed by {key_text(keys[0])}, which is not registered" if keys else "is not signed"
