"""The review queue's pages: for reviewers, the samples and their cases; for the team, a run's."""

from typing import Any

from msgspec import Struct
from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.labels.choices import Choices
from oloproof.labels.needs import figure_rows, validation_advice
from oloproof.workspace.protocol.api import API, ProjectName
from oloproof.workspace.protocol.review import MAX_NOTE, Draw
from oloproof.workspace.review import plans, queue, samples
from oloproof.workspace.review.samples import Reviews
from oloproof.workspace.server.api.queue import OfCriterion, ticket_signer
from oloproof.workspace.server.pages.run import RUN
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route
from oloproof_events.run import RunId
from oloproof_projections.judges.trust import trust_in

REVIEW = "/w/{workspace}/review"
_CLOSED_SHOWN = 20


class Registration(Struct):
    project: ProjectName
    address: str = ""


def _list(call: RequestContext, problem: ConfigError | None = None) -> HtmlPage:
    reviews = Reviews(call.space)
    closed = [one for one in reviews.by_id.values() if one.closed][: -_CLOSED_SHOWN - 1 : -1]
    values = {
        "reviews": reviews,
        "open": [one for one in reviews.by_id.values() if not one.closed],
        "closed": closed,
        "projects": call.space.project_names(),
        "signer": ticket_signer(call),
        "problem": problem,
    }
    return HtmlPage("samples.html", values, 422 if problem else 200)


def list_page(call: RequestContext) -> HtmlPage:
    return _list(call)


def register(call: RequestContext, form: Registration) -> HtmlPage | Response:
    try:
        samples.set_collector(call.space, call.actor.name, form.project, form.address, call.origin)
    except ConfigError as problem:
        return _list(call, problem)
    return call.announce(call.link("/review"), f"Saved the collector of {form.project}.")


def queue_page(call: RequestContext, sample: str) -> HtmlPage:
    reviews = Reviews(call.space)
    review = reviews.get(sample)
    state = call.space.fold(review.sample.run)
    values = {
        "choices": Choices(state, state.definitions.index[review.sample.criterion]),
        "progress": reviews.progress(review),
        "api": f"{API}/w/{call.space.name}/samples/{sample}",
        "longest_note": MAX_NOTE if reviews.takes_notes(review.summary) else 0,
    }
    return HtmlPage(
        "queue.html", values, connects=reviews.collectors.get(review.summary.project.name)
    )


def _standing(subject: plans.ReviewTarget) -> dict[str, Any]:
    """The plan before the draw, and the judge's figures after the close."""
    if subject.review is None:
        return {"plan": subject.plan()}
    if not subject.review.closed:
        return {}
    trial = subject.trial()
    rows = figure_rows(trial.validation, trial.policy) if trial.validation else []
    values = {"trial": trial, "rows": rows, "advice": validation_advice(trial)}
    if subject.can_enlarge and not trial.cleared:
        values["larger"] = subject.plan()
    return values


def _sample_page(call: RequestContext, run: str, criterion: str, **more: Any) -> HtmlPage:
    with plans.subject(call.space, run, criterion) as subject:
        try:
            more |= _standing(subject)
        except ConfigError as obstacle:
            more["obstacle"] = obstacle
        status = trust_in(call.space.writer.journal, *subject.info.versions).status
    values = {"subject": subject, "summary": subject.summary, "status": status, **more}
    values["disagreements"] = subject.disagreements()
    values["notes"] = [
        n for n in subject.reviews.notes(run) if n.criterion == subject.info.criterion
    ]
    return HtmlPage("sample.html", values, 422 if "problem" in more else 200)


def sample_page(call: RequestContext, run: RunId, query: OfCriterion) -> HtmlPage:
    return _sample_page(call, run, query.criterion)


def _back(call: RequestContext, run: str, criterion: str, outcome: str) -> Response:
    return call.announce(call.link(f"/runs/{run}/sample", criterion=criterion), outcome)


def draw(call: RequestContext, run: RunId, form: Draw) -> HtmlPage | Response:
    try:
        plans.draw_sample(call.space, call.actor.name, run, form)
    except ConfigError as problem:
        return _sample_page(call, run, form.criterion, problem=problem, typed=form)
    return _back(call, run, form.criterion, "The sample is drawn, and reviewers can start.")


def close(call: RequestContext, sample: str) -> Response:
    queue.close(call.space, call.actor.name, sample)
    closed = Reviews(call.space).get(sample).sample
    return _back(call, closed.run, closed.criterion, "The sample is closed.")


def validate(call: RequestContext, run: RunId, form: OfCriterion) -> Response:
    plans.validate(call.space, call.actor.name, run, form.criterion)
    return _back(call, run, form.criterion, "The judge is validated.")


def retire(call: RequestContext, run: RunId, form: OfCriterion) -> Response:
    plans.retire(call.space, call.actor.name, run, form.criterion)
    return _back(call, run, form.criterion, "The judge is retired.")


ROUTES = (
    Route("GET", REVIEW, Audience.reviewer, list_page),
    Route("POST", "/w/{workspace}/collectors", Audience.owner, register),
    Route("GET", REVIEW + "/{sample}", Audience.reviewer, queue_page),
    Route("POST", REVIEW + "/{sample}/closing", Audience.owner, close),
    Route("GET", RUN + "/sample", Audience.member, sample_page, heavy=True),
    Route("POST", RUN + "/sample", Audience.owner, draw, heavy=True),
    Route("POST", RUN + "/validation", Audience.owner, validate, heavy=True),
    Route("POST", RUN + "/retirement", Audience.owner, retire, heavy=True),
)
