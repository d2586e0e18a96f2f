"""Submitting a job, following it and cancelling it."""

from msgspec import structs

from oloproof.workspace.jobs import leases, submissions
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.protocol.jobs import Job, JobId, Submission, Worker
from oloproof.workspace.server.api.runs import AtOffset, OfProject
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof.workspace.storage import jobs_table

JOBS = f"{API}/w/{{workspace}}/jobs"
JOB = JOBS + "/{job}"


def list_workers(call: RequestContext, query: OfProject) -> list[Worker]:
    """Those that have just been heard from and may run the project's jobs."""
    present = call.server.workers.present(call.space)
    able = [worker for actor, worker in present if actor.reaches(query.project)]
    return [structs.replace(worker, runner=None) for worker in able]


def begin_job(call: RequestContext, body: Submission) -> Job:
    """Have a declaration checked. The job then waits for its cases."""
    return submissions.begin(call.space, call.actor, body)


def send_cases(call: RequestContext, job: JobId, query: AtOffset, body: bytes) -> Done:
    """Add bytes of the suite, as JSON lines."""
    submissions.add_cases(call.space, call.actor, job, query.offset, body)
    return Done()


def queue_job(call: RequestContext, job: JobId) -> Job:
    """All of the suite is here: let a worker take the job."""
    submissions.enqueue(call.space, call.actor, job)
    return show_job(call, job)


def show_job(call: RequestContext, job: JobId) -> Job:
    """Its state and progress. Once it is finished, the last of its runs has its gate."""
    leases.expire(call.space)
    stored = jobs_table.get(call.space.store, job, call.actor.project)
    present = call.server.workers.present(call.space)
    stored.problem = stored.problem or leases.waiting_for(call.space, stored, present)
    stored.url = call.origin + call.link(f"/jobs/{job}")
    return stored


def cancel_job(call: RequestContext, job: JobId) -> Job:
    """A running job is cancelled once its worker has stopped."""
    submissions.cancel(call.space, call.actor, job)
    return show_job(call, job)


ROUTES = (
    Route("GET", f"{API}/w/{{workspace}}/workers", Audience.member, list_workers),
    Route("POST", JOBS, Audience.member, begin_job, any_project=True),
    Route("PUT", JOB + "/cases", Audience.member, send_cases, any_project=True),
    Route("POST", JOB + "/queuing", Audience.member, queue_job, any_project=True),
    Route("GET", JOB, Audience.member, show_job, any_project=True),
    Route("POST", JOB + "/cancellation", Audience.member, cancel_job, any_project=True),
)
