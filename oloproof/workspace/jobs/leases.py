"""Jobs as workers see them. A job has at most one lease, and only a live lease may write."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from oloproof.config.project import ProjectConfig
from oloproof.errors import ConfigError, VerificationError
from oloproof.store.signing import key_text, public_key
from oloproof.store.writer import now
from oloproof.workspace.accounts import credentials, runners
from oloproof.workspace.errors import (
    Conflict,
    Forbidden,
)
from oloproof.workspace.gate import rulings
from oloproof.workspace.gate.pins import pinned
from oloproof.workspace.gate.rankings import keep_differences
from oloproof.workspace.jobs import salvage, submissions
from oloproof.workspace.protocol import declarations
from oloproof.workspace.protocol.jobs import (
    MAX_PROBLEM,
    Beat,
    Job,
    Lease,
    LeaseEnding,
    Renewal,
    Secrets,
    Worker,
    progress_of,
    runner_challenge,
)
from oloproof.workspace.protocol.runs import Push
from oloproof.workspace.runs import intake
from oloproof.workspace.storage import job_files, jobs_table, leases_table
from oloproof.workspace.storage.tokens_table import Actor
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.bundle import Header
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category, StopCause
from oloproof_events.workspace import JobState, Role, RunLeasedToRunner
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.redaction import redacted
from oloproof_projections.run.state import RunState

MAX_LOST = 5
"""A job that has outlived this many workers is probably what ends them."""
SERVER = "server:leases"

Present = Sequence[tuple[Actor, Worker]]
"""The workers that have been heard from lately."""


def held(store: Store, actor: Actor, lease: str) -> Job:
    if name := leases_table.job_held(store, lease, actor.token):
        return jobs_table.get(store, name)
    raise Conflict("The lease has expired, or is another worker's.", "lease_lost")


def _config(space: Workspace, job: Job) -> ProjectConfig:
    return declarations.read_declaration(submissions.submission(space.store, job).declaration)


def _withheld(space: Workspace, job: Job) -> list[Category]:
    egress = _config(space, job).egress
    return [category for category in Category if category not in egress]


def _key_wanted(space: Workspace, job: Job) -> str | None:
    """Under another project key its run would match neither the pin nor an earlier lease."""
    with space.reading() as ledger:
        project = ledger.projects.get(job.project)
        in_force = project.in_force if project else None
    if job.runs:
        return job.key_id
    with suppress(VerificationError):  # one damaged pin must not stop the queue
        return pinned(space, in_force.like.run).started.key_id if in_force else None
    return None


def check_runner(space: Workspace, actor: Actor, worker: Worker) -> None:
    if worker.runner and not worker.runner.covers(*runner_challenge(space.name, actor.name)):
        raise Forbidden("The worker's proof of its runner key is not for this token.")


def _needs_runner(space: Workspace, job: Job) -> bool:
    with space.reading() as ledger:
        project = ledger.projects.get(job.project)
        return bool(project and project.in_force and project.in_force.require_runner)


def _with_key(space: Workspace, job: Job, present: Present) -> Present:
    key = _key_wanted(space, job)
    return [(a, w) for a, w in present if a.reaches(job.project) and key in (None, w.key_id)]


def _takers(space: Workspace, job: Job, present: Present) -> Present:
    """Those that allow its hosts; or if none does, any, which will refuse it and say why."""
    able = _with_key(space, job, present)
    if _needs_runner(space, job):
        keys = runners.registered_keys(space)
        able = [(a, w) for a, w in able if w.runner and w.runner.key in keys]
    return [(a, w) for a, w in able if set(job.hosts) <= set(w.hosts)] or able


def _may_inherit(space: Workspace, job: Job, worker: Worker) -> bool:
    """A signature vouches for every result, so a runner starts afresh after an unsigned worker."""
    if not (worker.runner and job.runs):
        return True
    keys = {worker.runner.key, *runners.registered_keys(space)}
    return runners.unvouched_lease(space, job.runs[-1], keys) is None


def waiting_for(space: Workspace, job: Job, present: Present) -> str | None:
    if job.state is not JobState.queued or _takers(space, job, present):
        return None
    if not any(actor.reaches(job.project) for actor, _ in present):
        return "No worker is running. Start one with `oloproof worker`."
    if _with_key(space, job, present):
        return (
            "The policy requires a runner, and no worker signs as a registered one. Start one with "
            "OLOPROOF_RUNNER_KEY naming the file of a key that `oloproof runner list` shows."
        )
    return (
        f"No worker has this project's key ({_key_wanted(space, job)}). Start one with "
        "OLOPROOF_PROJECT_KEY set to what `oloproof key` prints where the pinned run was made."
    )


def claim(space: Workspace, actor: Actor, worker: Worker, present: Present) -> Lease | None:
    expire(space)
    for queued in jobs_table.in_state(space.store, JobState.queued):
        if (actor, worker) not in _takers(space, queued, present):
            continue
        inherits = _may_inherit(space, queued, worker)
        with space.writing() as store:
            job, lease = jobs_table.get(store, queued.job_id), secrets.token_hex(16)
            if job == queued:
                leases_table.add(store, job.job_id, lease, actor.token, worker.lease_s)
                job.worker, job.key_id = actor.token, worker.key_id
                job.runner = key_text(worker.runner.key) if worker.runner else None
                submissions.move(store, actor.name, job, JobState.running)
                return Lease(lease, job, submissions.submission(store, job), inherits)
    return None


def renew(space: Workspace, actor: Actor, lease: str, beat: Beat) -> Renewal:
    with space.writing() as store:
        job = held(store, actor, lease)
        leases_table.extend(store, lease, beat.worker.lease_s)
        if beat.progress.done > job.progress.done:  # a resumed run counts from nothing again
            job.progress = beat.progress
            jobs_table.save(store, job)
    return Renewal(job.cancelling)


def secrets_of(space: Workspace, actor: Actor, lease: str) -> Secrets:
    """A worker asks before its first call, so an owner's changes since the submission count."""
    job = held(space.store, actor, lease)
    places = declarations.destinations(_config(space, job))
    intake.check_cap(space, job.project, _withheld(space, job))
    return credentials.granted(space, places)


def add_lines(space: Workspace, actor: Actor, lease: str, offset: int, data: bytes) -> None:
    with space.writing() as store:
        job_files.append(store, held(store, actor, lease).job_id, lease, offset, data)


def _sent(
    space: Workspace, job: Job, lease: str, header: Header
) -> AbstractContextManager[Evidence]:
    return salvage.spooled(space.folder, header, job_files.chunks(space.store, job.job_id, lease))


def end(space: Workspace, actor: Actor, lease: str, ending: LeaseEnding) -> None:
    job = held(space.store, actor, lease)

    def current(store: Store) -> Job:
        return held(store, actor, lease)

    if ending.header is None:
        return _close_unsealed(space, actor.name, lease, current, ending.problem)
    with _sent(space, job, lease, ending.header) as evidence:
        run = evidence, _checked(space, job, evidence)
        return _close(space, actor.name, lease, current, run, ending.problem)


def _checked(space: Workspace, job: Job, evidence: Evidence) -> RunState:
    """A worker's run is held to all that a pushed one is, and to its job."""
    if not set(_withheld(space, job)) <= set(evidence.absences.withheld):
        raise Forbidden("The run holds content that the job's `egress` does not list.")
    bound = Actor(SERVER, "named", None, Role.worker, job.project, promote=False)
    state = intake.check(space, bound, evidence.run, evidence)
    with space.reading() as ledger:
        is_old = state.run in ledger.runs
    if is_old or (state.started.commit, state.units) != (job.commit, job.total):
        raise Conflict(f"{state.run} is not a run of this job.")
    return state


def expire(space: Workspace) -> None:
    """Seal the run of each lease that has run out, and put its job back in the queue."""
    if not leases_table.any_expired(space.store):
        return
    with space.writing() as store:
        lost = leases_table.end_expired(store)
    for name, lease in lost:
        try:
            _recover(space, jobs_table.get(space.store, name), lease)
        except _AlreadyClosed:
            continue


class _AlreadyClosed(Exception):
    """Another request has dealt with the same expired lease."""


def _recover(space: Workspace, job: Job, lease: str) -> None:
    def current(store: Store) -> Job:
        if not leases_table.exists(store, lease):
            raise _AlreadyClosed
        stored = jobs_table.get(store, job.job_id)
        stored.leases_lost += 1
        return stored

    last_chance = job.leases_lost + 1 >= MAX_LOST
    problem = f"{MAX_LOST} workers were lost while they ran it." if last_chance else None
    _close_unsealed(space, SERVER, lease, current, problem)


def _close_unsealed(
    space: Workspace, by: str, lease: str, current: Callable[[Store], Job], problem: str | None
) -> None:
    """Keep whatever work had arrived of a run that its worker did not hand in."""
    try:
        with space.store.snapshot():
            job = current(space.store)
            withheld = _withheld(space, job)
        with _sent(space, job, lease, salvage.UNKNOWN) as sent:
            evidence = salvage.sealed(sent, withheld)
            run = (evidence, _checked(space, job, evidence)) if evidence else None
            _close(space, by, lease, current, run, problem)
    except (ConfigError, VerificationError) as error:
        problem = problem or f"Its worker's upload is refused: {error}"[:MAX_PROBLEM]
        _close(space, by, lease, current, None, problem)


def _close(
    space: Workspace,
    by: str,
    lease: str,
    current: Callable[[Store], Job],
    run: tuple[Evidence, RunState] | None,
    problem: str | None,
) -> None:
    """The run, the end of the lease and the job's next state land together."""
    with space.writing() as store:
        job, state, dropped = current(store), JobState.queued, False
        if run:
            evidence, folded = run
            dropped = intake.keep(space, by, evidence.run, Push(), evidence)
            job.runs.append(evidence.run)
            if job.runner:
                key = public_key(job.runner)
                store.record(RunLeasedToRunner(at=now(), by=by, run=evidence.run, key=key))
            job.progress = progress_of(folded)
            assert folded.sealed
            if folded.sealed.cause in (None, StopCause.budget):
                state = JobState.finished
            else:
                job_files.write(store, job.job_id, evidence.run, redacted(evidence, set(Category)))
        leases_table.delete(store, lease)
        job_files.discard(store, job.job_id, lease)
        job.problem, job.worker, job.runner = problem, None, None
        if job.cancelling or problem:
            state = JobState.cancelled if job.cancelling else JobState.failed
        submissions.move(store, by, job, state)
    if run:
        if dropped:
            keep_differences(space, by, run[1])
        rulings.decide(space, by, run[0].run)
