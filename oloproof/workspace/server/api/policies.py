"""How the workspace decides a project."""

from oloproof.workspace.gate import policies
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.protocol.gate import NewPolicy, ProjectSettings, Supersession
from oloproof.workspace.server.api.runs import RUN, OfProject
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof_events.run import RunId

POLICY = f"{API}/w/{{workspace}}/policy"


def show_policy(call: RequestContext, query: OfProject) -> ProjectSettings:
    """The policy, the pinned run, the cap on egress and the baseline."""
    return policies.settings_of(call.space, query.project)


def set_policy(call: RequestContext, query: OfProject, body: NewPolicy) -> ProjectSettings:
    """Replace the policy, and pin a stored run's suite and evaluators."""
    policies.set_policy(call.space, call.actor.name, query.project, body)
    return show_policy(call, query)


def accept_suite(call: RequestContext, run: RunId) -> Done:
    """Pin this run's suite and evaluators, under the same policy."""
    policies.accept_suite(call.space, call.actor.name, run)
    return Done()


def set_baseline(call: RequestContext, run: RunId) -> Done:
    """Decide comparison rules against this run."""
    policies.set_baseline(call.space, call.actor.name, run)
    return Done()


def supersede_attempt(call: RequestContext, run: RunId, body: Supersession) -> Done:
    """Stop this run's FAILs from standing against other runs of its commit and system version."""
    policies.supersede(call.space, call.actor.name, run, body.reason)
    return Done()


ROUTES = (
    Route("GET", POLICY, Audience.member, show_policy),
    Route("PUT", POLICY, Audience.owner, set_policy),
    Route("POST", RUN + "/pin", Audience.owner, accept_suite),
    Route("POST", RUN + "/baseline", Audience.promoter, set_baseline),
    Route("POST", RUN + "/supersession", Audience.owner, supersede_attempt),
)
