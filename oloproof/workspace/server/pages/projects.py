"""The projects, and one project's runs with each metric's history."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from oloproof.report.views import View
from oloproof.web.paging import Paged, PageNumber
from oloproof.workspace.gate import policies
from oloproof.workspace.protocol.api import ProjectName
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route, redirect
from oloproof.workspace.storage.ledger import Project, RunSummary
from oloproof_events.policy import Rule
from oloproof_events.results import Metric
from oloproof_events.vocabulary import Category
from oloproof_projections.gate.reservations import standing_gate

_HISTORY_RUNS = 30
_BRANCHES_OFFERED = 50
_OTHERS_SHOWN = 10
_LATEST_SHOWN = 5


class Runs(Struct):
    project: ProjectName
    branch: str = ""
    every: bool = False
    gate: Literal["", "ALLOW", "WARN", "SIGNED_OFF", "BLOCK"] = ""
    page: PageNumber = 1


class Ticked(Struct):
    project: ProjectName
    run: tuple[str, ...] = ()


class MetricTrend(Struct):
    """One metric over runs, oldest first."""

    rules: list[Rule]
    metrics: list[Metric] = []
    runs: list[RunSummary] = []


def histories(project: Project, runs: Sequence[RunSummary]) -> list[MetricTrend]:
    """Those that a rule reads come first. A metric that the last run lacks is left out."""
    rules = project.in_force.policy.run_rules if project.in_force else ()
    ruled = [(run, run.ruled.metrics) for run in runs[-_HISTORY_RUNS:] if run.ruled]
    by_metric = {
        (last.metric, last.type): MetricTrend(
            [rule for rule in rules if rule.metric == last.metric]
        )
        for last in (ruled[-1][1] if ruled else ())
    }
    for run, metrics in ruled:
        for metric in metrics:
            if history := by_metric.get((metric.metric, metric.type)):
                history.metrics.append(metric)
                history.runs.append(run)
    return sorted(by_metric.values(), key=lambda history: not history.rules)


def all_projects(call: RequestContext) -> HtmlPage:
    with call.space.reading() as ledger:
        shown = [
            (project, runs[-1], project.runs[-_LATEST_SHOWN:][::-1], histories(project, runs)[:1])
            for name, project in sorted(ledger.projects.items())
            if call.actor.reaches(name) and (runs := project.main or project.runs)
        ]
    return HtmlPage("projects.html", {"projects": shown})


def _with_gate(call: RequestContext, runs: list[RunSummary], action: str) -> list[RunSummary]:
    """By the gate as it stands. A run that cannot be decided may not ship, so it is blocked."""

    def action_of(run: RunSummary) -> str:
        gate = call.standing_of(run).gate
        return gate.release_action if gate else "BLOCK"

    return [run for run in runs if action_of(run) == action] if action else runs


def one_project(call: RequestContext, query: Runs) -> HtmlPage:
    with call.space.reading():
        project = call.space.project(query.project)
        main_first = bool(project.main) and not (query.branch or query.every)
        runs = project.main if main_first else project.runs
        if query.branch:
            runs = project.branches.get(query.branch, [])
        runs, others = list(runs), list(project.others if main_first else ())
        values = {
            "project": project,
            "query": query,
            "main_first": main_first,
            "histories": histories(project, runs),
            "branches": sorted(list(project.branches)[-_BRANCHES_OFFERED:]),
        }
    values["runs"] = Paged(_with_gate(call, runs, query.gate), query.page, last_first=True)
    values["others"] = Paged(
        _with_gate(call, others, query.gate), 1, _OTHERS_SHOWN, last_first=True
    )
    settings = policies.settings_of(call.space, project.name)
    if project.in_force:
        # The pinned run has every metric that a rule reads, and so each one's unit.
        pin = call.space.summary(project.in_force.like.run).ruled
        policy = project.in_force.policy
        gate, _ = standing_gate(policy, {}, {}, partial=False, has_policy=True)
        values["rules"] = View(pin.metrics if pin else [], gate, policy).rules
    return HtmlPage("project.html", {**values, "settings": settings, "categories": Category})


def compare_ticked(call: RequestContext, query: Ticked) -> Response:
    """The project's baseline, or else the older of the two, is the one compared against."""
    with call.space.reading():
        project = call.space.project(query.project)
        ticked = [run.id for run in project.runs if run.id in query.run]
    if len(ticked) != 2:
        back = call.link("/project", project=project.name)
        return call.announce(back, "Tick exactly two runs to compare them.", failed=True)
    baseline, candidate = sorted(ticked, key=lambda run: run != project.baseline)
    return redirect(call.link(f"/runs/{candidate}/against/{baseline}"))


ROUTES = (
    Route("GET", "/w/{workspace}", Audience.member, all_projects, any_project=True),
    Route("GET", "/w/{workspace}/project", Audience.member, one_project),
    Route("GET", "/w/{workspace}/compare", Audience.member, compare_ticked),
)
