"""Jobs as their submitters see them: received, queued, listed and cancelled."""

from datetime import timedelta

from msgspec import json

from oloproof.store.writer import new_run_id, now
from oloproof.workspace.accounts import credentials
from oloproof.workspace.errors import (
    Conflict,
    TooMany,
)
from oloproof.workspace.protocol import declarations
from oloproof.workspace.protocol.jobs import SUITE, Job, Submission
from oloproof.workspace.runs import intake
from oloproof.workspace.storage import job_files, jobs_table
from oloproof.workspace.storage.tokens_table import Actor
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import JobCancelled, JobMoved, JobState

MAX_OPEN = 100
"""Jobs of one member or token that have not ended."""
_SUBMISSION = "submission"


def move(store: Store, by: str, job: Job, state: JobState) -> None:
    job.state = state
    jobs_table.save(store, job)
    store.record(JobMoved(at=now(), by=by, job=job.job_id, state=state))
    if state.is_final:
        job_files.discard(store, job.job_id)


def submission(store: Store, job: Job) -> Submission:
    return json.decode(b"".join(job_files.chunks(store, job.job_id, _SUBMISSION)), type=Submission)


def begin(space: Workspace, actor: Actor, submitted: Submission) -> Job:
    """Whatever the workspace can refuse, it refuses here, before any case has been sent."""
    config = declarations.read_declaration(submitted.declaration)
    actor.check_reaches(config.project)
    intake.check_cap(space, config.project, set(Category) - set(config.egress))
    intake.check_names(config.project, submitted.commit, submitted.branch)
    total = submitted.cases * config.replicates
    intake.check_cells(total * (1 + 2 * len(config.evaluators) + len(config.metrics)))
    credentials.granted(space, declarations.destinations(config))
    job = Job(
        job_id=new_run_id().replace("run_", "job_"),
        project=config.project,
        system=f"{config.system.name} {config.system.version or ''}".strip(),
        by=actor.name,
        at=now(),
        commit=submitted.commit,
        branch=submitted.branch,
        hosts=declarations.hosts_called(config),
        total=total,
    )
    with space.writing() as store:
        for other in jobs_table.in_state(store, JobState.receiving):
            if other.at < job.at - timedelta(days=1):
                other.problem = "Its cases never arrived."
                move(store, other.by, other, JobState.failed)
        waiting = jobs_table.unended(store)
        if sum(other.by == job.by for other in waiting) >= MAX_OPEN:
            raise TooMany(f"{job.by} has {MAX_OPEN} jobs that have not ended. Cancel some.")
        jobs_table.save(store, job)
        job_files.write(store, job.job_id, _SUBMISSION, [json.encode(submitted)])
    return job


def _receiving(store: Store, actor: Actor, name: str) -> Job:
    job = jobs_table.get(store, name, actor.project)
    if job.by != actor.name or job.state is not JobState.receiving:
        raise Conflict(f"{name} is {job.state}, and takes no cases from {actor.name}.")
    return job


def add_cases(space: Workspace, actor: Actor, name: str, offset: int, data: bytes) -> None:
    with space.writing() as store:
        job_files.append(store, _receiving(store, actor, name).job_id, SUITE, offset, data)


def enqueue(space: Workspace, actor: Actor, name: str) -> Job:
    with space.writing() as store:
        job = _receiving(store, actor, name)
        move(store, actor.name, job, JobState.queued)
    return job


def cancel(space: Workspace, actor: Actor, name: str) -> None:
    """A running job ends once its worker has sealed the run. One that has ended stays as it is."""
    with space.writing() as store:
        job = jobs_table.get(store, name, actor.project)
        if not (job.state.is_final or job.cancelling):
            job.cancelling, job.cancelled_by, job.cancelled_at = True, actor.name, now()
            if job.state is JobState.running:
                jobs_table.save(store, job)
                store.record(JobCancelled(at=now(), by=actor.name, job=name))
            else:
                move(store, actor.name, job, JobState.cancelled)
