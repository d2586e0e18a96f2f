"""The review queue: drawing a sample, labelling it, and taking its labels home."""

from msgspec import Struct

from oloproof.workspace.protocol import tickets
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.protocol.review import (
    CollectorAddress,
    Draw,
    LabelAnswer,
    PinnedKey,
    Reviewed,
    ReviewProgress,
    ReviewTurn,
    SamplePlan,
    Undo,
)
from oloproof.workspace.review import plans, queue, samples
from oloproof.workspace.review.samples import Reviews
from oloproof.workspace.server.api.runs import RUN, OfProject
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof_events.run import RunId

SPACE = f"{API}/w/{{workspace}}"
SAMPLE = SPACE + "/samples/{sample}"


class OfCriterion(Struct):
    criterion: str = ""
    """By default, the run's only judge."""


def ticket_signer(call: RequestContext) -> PinnedKey:
    """The origin of the workspace's pages, and the public key of its tickets."""
    return PinnedKey(call.origin, tickets.public_key(samples.ticket_secret(call.space)))


def set_collector(call: RequestContext, query: OfProject, body: CollectorAddress) -> Done:
    """Say where reviewers' browsers fetch this project's content from."""
    samples.set_collector(call.space, call.actor.name, query.project, body.address, call.origin)
    return Done()


def plan_sample(call: RequestContext, run: RunId, query: OfCriterion) -> SamplePlan:
    """How many labels a decision needs. Nothing is drawn."""
    with plans.subject(call.space, run, query.criterion) as subject:
        return subject.plan()


def draw_sample(call: RequestContext, run: RunId, body: Draw) -> ReviewProgress:
    """Draw the run's one blind sample for a criterion."""
    return plans.draw_sample(call.space, call.actor.name, run, body)


def list_samples(call: RequestContext) -> list[ReviewProgress]:
    """Every sample, oldest first."""
    reviews = Reviews(call.space)
    return [reviews.progress(one) for one in reviews.by_id.values()]


def take_turn(call: RequestContext, sample: str) -> ReviewTurn:
    """The case that the caller holds, or else the next, with a fresh ticket."""
    return queue.Queue(call.space, sample, call.actor.name).turn()


def give_answer(call: RequestContext, sample: str, body: LabelAnswer) -> ReviewTurn:
    """Label or skip the case that the caller holds. The last answer closes the sample."""
    own = queue.Queue(call.space, sample, call.actor.name)
    own.answer(body)
    return own.turn()


def undo_answer(call: RequestContext, sample: str, body: Undo) -> ReviewTurn:
    """Take back one of the caller's answers, while the sample is open."""
    own = queue.Queue(call.space, sample, call.actor.name)
    own.undo(body.position)
    return own.turn()


def close_sample(call: RequestContext, sample: str) -> Done:
    """Close a sample early. Each case without a label is missing."""
    queue.close(call.space, call.actor.name, sample)
    return Done()


def list_labels(call: RequestContext, query: OfProject) -> list[Reviewed]:
    """A project's samples, with the labels of those that have closed."""
    reviews = Reviews(call.space)
    return [reviews.reviewed(one) for one in reviews.of_project(query.project)]


ROUTES = (
    Route("GET", SPACE + "/ticket-signer", Audience.member, ticket_signer, any_project=True),
    Route("PUT", SPACE + "/collector", Audience.owner, set_collector),
    Route("GET", RUN + "/sample", Audience.member, plan_sample, heavy=True),
    Route("POST", RUN + "/sample", Audience.owner, draw_sample, heavy=True),
    Route("GET", SPACE + "/samples", Audience.reviewer, list_samples),
    Route("POST", SAMPLE + "/turn", Audience.reviewer, take_turn),
    Route("POST", SAMPLE + "/answers", Audience.reviewer, give_answer),
    Route("POST", SAMPLE + "/undo", Audience.reviewer, undo_answer),
    Route("POST", SAMPLE + "/closing", Audience.owner, close_sample),
    Route("GET", SPACE + "/labels", Audience.member, list_labels),
)
