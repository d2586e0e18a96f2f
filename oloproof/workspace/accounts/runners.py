"""The keys whose signatures a workspace believes."""

from oloproof.store.signing import key_text, public_key, signers
from oloproof.store.writer import now
from oloproof.workspace.accounts.tokens import checked_name
from oloproof.workspace.errors import (
    Conflict,
    NotFound,
)
from oloproof.workspace.protocol.jobs import Runner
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


def signing_problem(space: Workspace, state: RunState) -> str | None:
    """Why no registered runner vouches for the run, or None if one does."""
    keys = signers(state, space.evidence(state.run).signatures)
    with space.reading() as ledger:
        if any(runner.key in keys for runner in ledger.runners.values()):
            return None
        revoked = [ledger.revoked_keys[key] for key in keys if key in ledger.revoked_keys]
    if revoked:
        return f"is signed by the runner '{revoked[0]}', which was revoked"
    return f"is signed by {key_text(keys[0])}, which is not registered" if keys else "is not signed"
