"""How the workspace decides a project."""

from msgspec import Struct

from oloproof.workspace.protocol import (
    API,
    Done,
    NewPolicy,
    ProjectName,
    ProjectSettings,
    Supersession,
)
from oloproof.workspace.records import policies
from oloproof.workspace.server.api.runs import RUN
from oloproof.workspace.server.routing import Access, Call, Route
from oloproof_events.run import RunId

POLICY = f"{API}/w/{{workspace}}/policy"


class OfProject(Struct):
    project: ProjectName


def show_policy(call: Call, query: OfProject) -> ProjectSettings:
    """The policy, the pinned run, the cap on egress and the baseline."""
    return policies.settings_of(call.space, query.project)


def set_policy(call: Call, query: OfProject, body: NewPolicy) -> ProjectSettings:
    """Replace the policy, and pin a stored run's suite and evaluators."""
    policies.set_policy(call.space, call.actor.name, query.project, body)
    return show_policy(call, query)


def accept_suite(call: Call, run: RunId) -> Done:
    """Pin this run's suite and evaluators, under the same policy."""
    policies.accept_suite(call.space, call.actor.name, run)
    return Done()


def set_baseline(call: Call, run: RunId) -> Done:
    """Decide comparison rules against this run."""
    policies.set_baseline(call.space, call.actor.name, run)
    return Done()


def supersede_attempt(call: Call, run: RunId, body: Supersession) -> Done:
    """Stop this run's FAILs from standing against other runs of its commit and system version."""
    policies.supersede(call.space, call.actor.name, run, body.reason)
    return Done()


ROUTES = (
    Route("GET", POLICY, Access.member, show_policy),
    Route("PUT", POLICY, Access.owner, set_policy),
    Route("POST", RUN + "/pin", Access.owner, accept_suite),
    Route("POST", RUN + "/baseline", Access.promoter, set_baseline),
    Route("POST", RUN + "/supersession", Access.owner, supersede_attempt),
)
