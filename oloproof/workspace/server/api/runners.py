"""Runners' keys."""

from oloproof.workspace.accounts import runners
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.protocol.jobs import Named, NewRunner, Runner
from oloproof.workspace.server.routing import Audience, RequestContext, Route

RUNNERS = f"{API}/w/{{workspace}}/runners"


def list_runners(call: RequestContext) -> list[Runner]:
    """Those that are registered and not revoked, with their public keys."""
    return runners.listed(call.space)


def register_runner(call: RequestContext, body: NewRunner) -> Done:
    """Believe this key's signatures, on runs old and new."""
    runners.register(call.space, call.actor.name, body.name, body.key)
    return Done()


def revoke_runner(call: RequestContext, query: Named) -> Done:
    """Stop believing a key for good, on runs old and new."""
    runners.revoke(call.space, call.actor.name, query.name)
    return Done()


ROUTES = (
    Route("GET", RUNNERS, Audience.member, list_runners),
    Route("POST", RUNNERS, Audience.owner, register_runner),
    Route("DELETE", RUNNERS, Audience.owner, revoke_runner),
)
