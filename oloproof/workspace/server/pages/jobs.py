"""Jobs and their progress."""

from starlette.responses import Response

from oloproof.workspace.job_protocol import Job, JobId
from oloproof.workspace.records import jobs, leases
from oloproof.workspace.records.ledger import RunSummary
from oloproof.workspace.server.api.jobs import show_job
from oloproof.workspace.server.pages.audit import Place
from oloproof.workspace.server.pages.paging import Paged
from oloproof.workspace.server.routing import Access, Call, Page, Route, redirect

JOBS = "/w/{workspace}/jobs"


def _runs(call: Call, shown: list[Job]) -> dict[str, RunSummary]:
    return {run: call.space.summary(run) for job in shown for run in job.runs}


def job_list(call: Call, query: Place) -> Page:
    leases.expire(call.space)
    paged = Paged(jobs.ids(call.space.store, call.actor), query.page, last_first=True)
    shown = [jobs.get(call.space.store, name) for name in paged.items]
    workers = call.server.workers.present(call.space)
    values = {"paged": paged, "jobs": shown, "runs": _runs(call, shown), "workers": workers}
    return Page("jobs.html", values)


def job_page(call: Call, job: JobId) -> Page:
    found = show_job(call, job)
    return Page("job.html", {"job": found, "runs": _runs(call, [found])})


def cancel(call: Call, job: JobId) -> Response:
    jobs.cancel(call.space, call.actor, job)
    return redirect(call.link(f"/jobs/{job}"))


ROUTES = (
    Route("GET", JOBS, Access.member, job_list),
    Route("GET", JOBS + "/{job}", Access.member, job_page, any_project=True),
    Route("POST", JOBS + "/{job}/cancellation", Access.member, cancel, any_project=True),
)
