"""Jobs and their progress."""

from starlette.responses import Response

from oloproof.web.paging import Paged
from oloproof.workspace.accounts import runners
from oloproof.workspace.jobs import leases, submissions
from oloproof.workspace.protocol.jobs import Job, JobId
from oloproof.workspace.server.api.jobs import show_job
from oloproof.workspace.server.pages.audit import AuditQuery
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route, redirect
from oloproof.workspace.storage import jobs_table
from oloproof.workspace.storage.ledger import RunSummary
from oloproof_events.workspace import JobState

JOBS = "/w/{workspace}/jobs"


def _runs(call: RequestContext, shown: list[Job]) -> dict[str, RunSummary]:
    return {run: call.space.summary(run) for job in shown for run in job.runs}


def job_list(call: RequestContext, query: AuditQuery) -> HtmlPage:
    leases.expire(call.space)
    paged = Paged(jobs_table.ids(call.space.store, call.actor.project), query.page, last_first=True)
    shown = [jobs_table.get(call.space.store, name) for name in paged.items]
    workers = call.server.workers.present(call.space)
    values = {"paged": paged, "jobs": shown, "runs": _runs(call, shown), "workers": workers}
    return HtmlPage("jobs.html", {**values, "runner_names": runners.registered_keys(call.space)})


def job_page(call: RequestContext, job: JobId) -> HtmlPage:
    shown = show_job(call, job)
    is_finished = shown.state is JobState.finished
    signer = is_finished and runners.signer_of(call.space, call.space.fold(shown.runs[-1]))
    return HtmlPage("job.html", {"job": shown, "runs": _runs(call, [shown]), "signer": signer})


def cancel(call: RequestContext, job: JobId) -> Response:
    submissions.cancel(call.space, call.actor, job)
    return redirect(call.link(f"/jobs/{job}"))


ROUTES = (
    Route("GET", JOBS, Audience.member, job_list),
    Route("GET", JOBS + "/{job}", Audience.member, job_page, any_project=True),
    Route("POST", JOBS + "/{job}/cancellation", Audience.member, cancel, any_project=True),
)
