"""A run, its cases and its comparisons, and what an owner can do from there."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs
from starlette.responses import Response

from oloproof.report.cases import CaseSheet
from oloproof.report.views import View
from oloproof.web.listing import listed
from oloproof.workspace.accounts import runners
from oloproof.workspace.gate import comparisons, policies, rulings
from oloproof.workspace.protocol.gate import Supersession
from oloproof.workspace.protocol.review import ReviewProgress
from oloproof.workspace.review.samples import Reviews
from oloproof.workspace.server.pages.paging import Paged, PageNumber
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route, redirect
from oloproof_events.run import RunId
from oloproof_events.vocabulary import Category, ValueKind
from oloproof_projections.run.cases import Cases, errored_units, failed_units
from oloproof_projections.run.state import FAILED, RunState

RUN = "/w/{workspace}/runs/{run}"
_ATTEMPTS_SHOWN = 25


class Filter(Struct):
    show: Literal["all", "failed", "errors", "passed"] = "all"
    criterion: str = ""
    """Only the cases that this evaluator failed."""
    slice: str = ""
    id: str = ""
    page: PageNumber = 1


class Seen(Struct):
    policy: int
    """The number of the policy that the owner was shown the differences from."""


def _content(call: RequestContext, run: str) -> dict[Category, str]:
    away = call.space.evidence(run).absences
    erased = {category for erasure in away.erasures for category in erasure.categories}
    return {
        category: "erased" if category in erased else "withheld" if held else "sent"
        for category in Category
        for held in [category in away.withheld]
    }


def _judges(call: RequestContext, state: RunState) -> dict[str, ReviewProgress | None]:
    """The criteria that people can review, each with its sample if it has one."""
    reviews = Reviews(call.space)
    return {
        one.criterion: reviews.progress(review) if review else None
        for one in state.started.evaluators
        if one.judge and (one.kind is ValueKind.binary or one.scale)
        if state.started.against or not one.is_pairwise
        for review in [reviews.of_run(state.run, one.criterion)]
    }


def run_page(call: RequestContext, run: RunId) -> HtmlPage:
    space = call.space
    ruled, summary, state = rulings.rule_on(space, run), space.summary(run), space.fold(run)
    with space.reading() as ledger:
        attempts = summary.attempts[-_ATTEMPTS_SHOWN:]
        reason = summary.superseded and ledger.journal.content.value(summary.superseded.reason)
    values = {
        "summary": summary,
        "state": state,
        "ruling": ruled.ruling,
        "finding": ruled.finding,
        "view": _view(call, ruled),
        "failed": len(failed_units(state)),
        "signer": runners.signer_of(space, state),
        "attempts": attempts[::-1],
        "superseded_because": reason,
        "content": _content(call, run),
        "judges": _judges(call, state),
    }
    return HtmlPage("run.html", values)


def _chosen(state: RunState, query: Filter) -> Sequence[int]:
    units: Sequence[int] = range(len(state.calls))
    width = state.started.replicates
    if query.show == "passed":
        failed = set(failed_units(state))
        units = [unit for unit in units if state.calls[unit] and unit not in failed]
    elif query.show != "all":
        units = failed_units(state) if query.show == "failed" else errored_units(state)
    if query.criterion in state.definitions.index:
        codes = state.verdicts[state.definitions.index[query.criterion]].codes
        units = [unit for unit in units if codes[unit] == FAILED]
    if query.slice:
        parts = (part for part in state.slices.all if part.scope == query.slice)
        inside = {case for part in parts for case in part.cases}
        units = [unit for unit in units if unit // width in inside]
    if part := query.id.strip().casefold():
        units = [unit for unit in units if part in state.ids[unit // width].casefold()]
    return units


def _view(call: RequestContext, ruled: rulings.Ruled) -> View:
    runs = filter(None, (ruled.ruling.run_id, ruled.ruling.baseline))
    return ruled.ruling.view([call.space.fold(run) for run in runs], ruled.finding.trust)


def cases_page(call: RequestContext, run: RunId, query: Filter) -> HtmlPage:
    state = call.space.fold(run)
    paged, cases = Paged(_chosen(state, query), query.page), Cases(call.space.store, state)
    sheets = [CaseSheet.of_unit(cases, unit) for unit in paged.items]
    values = {
        "summary": call.space.summary(run),
        "state": state,
        "query": query,
        "filters": structs.asdict(query),
        "paged": paged,
        "cases": [(listed(sheet), sheet.case) for sheet in sheets],
        "notes": Reviews(call.space).notes(run),
        "content": _content(call, run),
    }
    return HtmlPage("cases.html", values)


def comparison_page(call: RequestContext, run: RunId, baseline: RunId) -> HtmlPage:
    view, ruled = comparisons.compared(call.space, run, baseline), rulings.rule_on(call.space, run)
    values = {
        "summary": call.space.summary(run),
        "baseline": call.space.summary(baseline),
        "view": view,
        "ruling": ruled.ruling,
        "decided": _view(call, ruled),
    }
    return HtmlPage("comparison.html", values)


def accept(call: RequestContext, run: RunId, form: Seen) -> Response:
    policies.accept_suite(call.space, call.actor.name, run, form.policy)
    return redirect(call.link(f"/runs/{run}"))


def promote(call: RequestContext, run: RunId) -> Response:
    policies.set_baseline(call.space, call.actor.name, run)
    return redirect(call.link(f"/runs/{run}"))


def supersede(call: RequestContext, run: RunId, form: Supersession) -> Response:
    policies.supersede(call.space, call.actor.name, run, form.reason)
    return redirect(call.link(f"/runs/{run}"))


ROUTES = (
    Route("GET", RUN, Audience.member, run_page),
    Route("GET", RUN + "/cases", Audience.member, cases_page),
    Route("GET", RUN + "/against/{baseline}", Audience.member, comparison_page),
    Route("POST", RUN + "/pin", Audience.owner, accept),
    Route("POST", RUN + "/baseline", Audience.promoter, promote),
    Route("POST", RUN + "/supersession", Audience.owner, supersede),
)
