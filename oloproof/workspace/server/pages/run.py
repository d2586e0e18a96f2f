"""A run, its cases and its comparisons, and what an owner can do from there."""

from functools import lru_cache
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from oloproof.report.cases.table import CaseTable
from oloproof.report.views import ComparisonView, View
from oloproof.web.explorer import Explorer, ExplorerQuery
from oloproof.workspace.gate import comparisons, policies, rulings
from oloproof.workspace.protocol.gate import MAX_REASON, Supersession
from oloproof.workspace.protocol.review import ReviewProgress
from oloproof.workspace.review.samples import Reviews
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.run import RunId
from oloproof_events.vocabulary import Category, ValueKind
from oloproof_projections.run.state import RunState

RUN = "/w/{workspace}/runs/{run}"
_ATTEMPTS_SHOWN = 25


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
        "controls": _explorer(call, run).controls(),
        "signer": ruled.ruling.signer,
        "attempts": attempts[::-1],
        "superseded_because": reason,
        "max_reason": MAX_REASON,
        "content": _content(call, run),
        "judges": _judges(call, state),
    }
    return HtmlPage("run.html", values)


def _view(call: RequestContext, ruled: rulings.Ruled) -> View:
    runs = filter(None, (ruled.ruling.run_id, ruled.ruling.baseline))
    return ruled.ruling.view([call.space.fold(run) for run in runs], ruled.finding.trust)


@lru_cache(8)
def _table(space: Workspace, shown: RunState | ComparisonView, _changes: object) -> CaseTable:
    """A table keeps its runs' text for searching, so `_changes` must differ after an erasure."""
    if isinstance(shown, RunState):
        return CaseTable(space.store, [shown])
    return CaseTable.of(space.store, shown)


def _explorer(call: RequestContext, run: str, baseline: str | None = None) -> Explorer:
    space = call.space
    shown = comparisons.compared(space, run, baseline) if baseline else space.fold(run)
    changes = tuple(space.summary(one).content_changes for one in (run, baseline) if one)
    table = _table(space, shown, changes)
    table.people = Reviews(space).answers(table.state)
    return Explorer(table)


def _cases(
    call: RequestContext, query: ExplorerQuery, run: str, baseline: str | None = None
) -> HtmlPage | dict[str, Any]:
    explorer = _explorer(call, run, baseline)
    if query.only:
        return explorer.answer(query)
    values = {
        "summary": call.space.summary(run),
        "baseline": baseline,
        "controls": explorer.controls(),
        "cases": explorer.answer(query),
        "content": _content(call, run),
    }
    return HtmlPage("cases.html", values)


def cases_page(call: RequestContext, run: RunId, query: ExplorerQuery) -> HtmlPage | dict[str, Any]:
    return _cases(call, query, run)


def compared_cases_page(
    call: RequestContext, run: RunId, baseline: RunId, query: ExplorerQuery
) -> HtmlPage | dict[str, Any]:
    return _cases(call, query, run, baseline)


def comparison_page(call: RequestContext, run: RunId, baseline: RunId) -> HtmlPage:
    view, ruled = comparisons.compared(call.space, run, baseline), rulings.rule_on(call.space, run)
    values = {
        "summary": call.space.summary(run),
        "baseline": call.space.summary(baseline),
        "view": view,
        "ruling": ruled.ruling,
        "controls": _explorer(call, run, baseline).controls(),
        "decided": _view(call, ruled),
    }
    return HtmlPage("comparison.html", values)


def accept(call: RequestContext, run: RunId, form: Seen) -> Response:
    policies.accept_suite(call.space, call.actor.name, run, form.policy)
    return call.announce(call.link(f"/runs/{run}"), "This run's suite is now the pinned one.")


def promote(call: RequestContext, run: RunId) -> Response:
    policies.set_baseline(call.space, call.actor.name, run)
    return call.announce(call.link(f"/runs/{run}"), "This run is now the baseline.")


def supersede(call: RequestContext, run: RunId, form: Supersession) -> Response:
    policies.supersede(call.space, call.actor.name, run, form.reason)
    return call.announce(call.link(f"/runs/{run}"), "This run's FAIL no longer blocks the others.")


ROUTES = (
    Route("GET", RUN, Audience.member, run_page),
    Route("GET", RUN + "/cases", Audience.member, cases_page),
    Route("GET", RUN + "/against/{baseline}", Audience.member, comparison_page),
    Route("GET", RUN + "/against/{baseline}/cases", Audience.member, compared_cases_page),
    Route("POST", RUN + "/pin", Audience.owner, accept),
    Route("POST", RUN + "/baseline", Audience.promoter, promote),
    Route("POST", RUN + "/supersession", Audience.owner, supersede),
)
