"""Erasing content, and the page that says what still holds it."""

from msgspec import Struct
from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.workspace.protocol.runs import ErasureReport
from oloproof.workspace.runs import erasures
from oloproof.workspace.server.api.runs import OfProject
from oloproof.workspace.server.pages.run import RUN
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route
from oloproof_events.run import RunId
from oloproof_events.vocabulary import Category


class ErasureForm(Struct):
    categories: tuple[Category, ...] = ()
    cases: str = ""
    """One id a line."""


def _outcome(project: str, report: ErasureReport) -> HtmlPage:
    return HtmlPage("erased.html", {"project": project, "outcome": report})


def erase_run(call: RequestContext, run: RunId, form: ErasureForm) -> HtmlPage | Response:
    project = call.space.summary(run).project.name
    if not form.categories:
        words = "Nothing was erased. Tick at least one category."
        return call.announce(call.link(f"/runs/{run}"), words, failed=True)
    return _outcome(project, erasures.erase_run(call.space, call.actor.name, run, form.categories))


def erase_in_project(
    call: RequestContext, query: OfProject, form: ErasureForm
) -> HtmlPage | Response:
    cases = [line.strip() for line in form.cases.splitlines() if line.strip()]
    by, project = call.actor.name, query.project
    try:
        report = erasures.erase_in_project(call.space, by, project, cases, form.categories)
    except ConfigError as problem:
        call.space.project(project)
        return call.announce(call.link("/project", project=project), str(problem), failed=True)
    return _outcome(project, report)


ROUTES = (
    Route("POST", RUN + "/erasures", Audience.owner, erase_run, heavy=True),
    Route("POST", "/w/{workspace}/erasures", Audience.owner, erase_in_project, heavy=True),
)
