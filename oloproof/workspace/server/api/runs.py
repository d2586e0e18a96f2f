"""Pushing a run or a comparison, and asking for the workspace's gate."""

from msgspec import Struct, structs

from oloproof.workspace.gate import comparisons, rulings
from oloproof.workspace.protocol.api import API, ProjectName
from oloproof.workspace.protocol.gate import Ruling
from oloproof.workspace.protocol.runs import (
    Erase,
    ErasureReport,
    Offer,
    Pair,
    ProjectErase,
    Push,
    Upload,
    UploadId,
)
from oloproof.workspace.runs import erasures, intake
from oloproof.workspace.server.routing import Audience, Download, RequestContext, Route
from oloproof.workspace.storage import uploads
from oloproof_events.run import Count, RunId
from oloproof_events.vocabulary import Category
from oloproof_projections.run.redaction import redacted

UPLOADS = f"{API}/w/{{workspace}}/uploads"
RUN = f"{API}/w/{{workspace}}/runs/{{run}}"


class OfProject(Struct):
    project: ProjectName


class AtOffset(Struct):
    offset: Count


def offer_run(call: RequestContext, body: Offer) -> Upload:
    """Begin or resume an upload. The answer says how many bytes of the bundle have arrived."""
    return intake.offer(call.space, call.actor, body)


def send_chunk(call: RequestContext, upload: UploadId, query: AtOffset, body: bytes) -> Upload:
    """Add bytes of the bundle, at or before the end of those that have arrived."""
    return uploads.write(call.space.folder, call.actor, upload, query.offset, body)


def push_run(call: RequestContext, run: RunId, body: Push) -> Ruling:
    """Verify an upload, store it whole or not at all, and decide it."""
    intake.receive(call.space, call.actor, run, body)
    return decide_run(call, run)


def decide_run(call: RequestContext, run: RunId) -> Ruling:
    """Decide a stored run under the present policy."""
    ruling = rulings.decide(call.space, call.actor.name, run)
    return structs.replace(ruling, url=call.origin + call.link(f"/runs/{run}"))


def push_comparison(call: RequestContext, run: RunId, body: Pair) -> Ruling:
    """List a comparison of two stored runs. The gate is the candidate's, under the policy."""
    comparisons.record(call.space, call.actor.name, run, body.baseline)
    ruling = decide_run(call, run)
    notes = ruling.notes
    if ruling.baseline not in (None, body.baseline):
        notes += (f"The rules were decided against the workspace's baseline, {ruling.baseline}.",)
    return structs.replace(ruling, url=f"{ruling.url}/against/{body.baseline}", notes=notes)


def fetch_run(call: RequestContext, run: RunId) -> Download:
    """The run as a bundle, with whatever content the workspace holds of it."""
    return Download(redacted(call.space.evidence(run), set(Category)), call.space.folder)


def erase_content(call: RequestContext, run: RunId, body: Erase) -> ErasureReport:
    """Remove a run's content for good, also from the cases of other runs that reused it."""
    return erasures.erase_run(call.space, call.actor.name, run, body.categories)


def erase_in_project(call: RequestContext, query: OfProject, body: ProjectErase) -> ErasureReport:
    """Remove cases or categories for good from every run of a project, and from later pushes."""
    by = call.actor.name
    return erasures.erase_in_project(call.space, by, query.project, body.cases, body.categories)


ROUTES = (
    Route("POST", UPLOADS, Audience.member, offer_run, any_project=True),
    Route("PUT", UPLOADS + "/{upload}", Audience.member, send_chunk, any_project=True),
    Route("PUT", RUN, Audience.member, push_run, any_project=True, heavy=True),
    Route("GET", RUN + "/bundle", Audience.member, fetch_run, heavy=True),
    Route("POST", RUN + "/gate", Audience.member, decide_run, heavy=True),
    Route("POST", RUN + "/comparisons", Audience.member, push_comparison, heavy=True),
    Route("POST", RUN + "/erasures", Audience.owner, erase_content, heavy=True),
    Route("POST", f"{API}/w/{{workspace}}/erasures", Audience.owner, erase_in_project, heavy=True),
)
