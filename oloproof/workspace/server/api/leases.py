"""What a worker does: take a job, keep its lease, and send its run as it goes."""

from oloproof.workspace.jobs import leases
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.protocol.jobs import (
    Beat,
    Chunk,
    Claim,
    LeaseEnding,
    LeaseId,
    Renewal,
    Secrets,
    Word,
    Worker,
)
from oloproof.workspace.server.api.runs import AtOffset
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof.workspace.storage import job_files

LEASES = f"{API}/w/{{workspace}}/leases"
LEASE = LEASES + "/{lease}"


class InFile(AtOffset):
    name: Word


def _hear(call: RequestContext, worker: Worker) -> None:
    leases.check_runner(call.space, call.actor, worker)
    call.server.workers.heard(call.space, call.actor, worker)


def claim_job(call: RequestContext, body: Worker) -> Claim:
    """Take the oldest job that is waiting for a worker like this one, if there is any."""
    _hear(call, body)
    present = call.server.workers.present(call.space)
    return Claim(leases.claim(call.space, call.actor, body, present))


def renew_lease(call: RequestContext, lease: LeaseId, body: Beat) -> Renewal:
    """Keep the job, report its progress, and learn whether it is cancelled."""
    _hear(call, body.worker)
    return leases.renew(call.space, call.actor, lease, body)


def read_secrets(call: RequestContext, lease: LeaseId) -> Secrets:
    """The credentials that the job names, by the host that each may go to."""
    return leases.secrets_of(call.space, call.actor, lease)


def read_chunk(call: RequestContext, lease: LeaseId, query: InFile) -> Chunk:
    """Of the job's suite, or by its id of an earlier lease's run, from where the last one ended."""
    job = leases.held(call.space.store, call.actor, lease)
    return Chunk(job_files.chunk_at(call.space.store, job.job_id, query.name, query.offset))


def send_lines(call: RequestContext, lease: LeaseId, query: AtOffset, body: bytes) -> Done:
    """Add bytes of the run's bundle, which here has no header."""
    leases.add_lines(call.space, call.actor, lease, query.offset, body)
    return Done()


def end_lease(call: RequestContext, lease: LeaseId, body: LeaseEnding) -> Done:
    """Hand in the sealed run, or say why there is none."""
    leases.end(call.space, call.actor, lease, body)
    return Done()


ROUTES = (
    Route("POST", LEASES, Audience.worker, claim_job, any_project=True),
    Route("POST", LEASE + "/renewal", Audience.worker, renew_lease, any_project=True),
    Route("GET", LEASE + "/secrets", Audience.worker, read_secrets, any_project=True),
    Route("GET", LEASE + "/files", Audience.worker, read_chunk, any_project=True),
    Route("PUT", LEASE + "/lines", Audience.worker, send_lines, any_project=True),
    Route("POST", LEASE + "/ending", Audience.worker, end_lease, any_project=True, heavy=True),
)
