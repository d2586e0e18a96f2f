"""Who is calling, and whether they may. Every request passes here before its body is read."""

import hmac
from typing import Any

from oloproof.workspace.accounts import tokens
from oloproof.workspace.errors import (
    Forbidden,
    Unidentified,
)
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof.workspace.storage.workspace import no_such_run

_NEEDS = {
    Audience.browser: "a person who is signed in with a browser",
    Audience.signer: "a member or an owner in person, signed in with `oloproof login`",
    Audience.promoter: "an owner, or a token made with --promote",
    Audience.owner: "an owner",
}


def bearer(call: RequestContext) -> str | None:
    scheme, _, secret = call.request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def identify(call: RequestContext) -> None:
    """A token counts only in the header, and a browser's sign-in only in the cookie."""
    token = bearer(call)
    secret = call.cookie if token is None else token
    space = tokens.workspace_of(call.server.site, secret)
    actor = tokens.holder(space, secret) if space else None
    if space and actor and (actor.kind == "browser") == (token is None):
        call.holder = space, actor


def authorize(call: RequestContext, route: Route) -> None:
    identify(call)
    if route.access is Audience.anyone:
        return
    if not call.holder:
        message = "The token is missing, expired or revoked. Sign in with `oloproof login`."
        raise Unidentified(message)
    actor, named = call.actor, call.request.path_params
    if named.get("workspace", call.space.name) != call.space.name:
        raise Forbidden("You are signed in to another workspace.")
    if not route.access.admits(actor):
        needs = _NEEDS.get(route.access, f"the role {route.access.name}")
        kind = " token" * (route.access is Audience.signer and not actor.member)
        raise Forbidden(f"This needs {needs}, and {actor.name} is a {actor.role}{kind}.")


def hold_to_project(call: RequestContext, route: Route, arguments: dict[str, Any]) -> None:
    named = call.request.path_params
    if not call.holder or call.actor.project is None or "workspace" not in named:
        return
    if route.any_project:
        return
    if "run" in named:
        if not call.actor.reaches(call.space.summary(named["run"]).project.name):
            raise no_such_run(named["run"])
    elif project := getattr(arguments.get("query"), "project", None):
        call.actor.check_reaches(project)
    else:
        raise Forbidden(f"This token is only for the project '{call.actor.project}'.")


def check_not_forged(call: RequestContext, route: Route, proof: str) -> None:
    """A browser sends its cookie whichever site asks, so a write must hold our form's value."""
    by_token = call.holder and call.actor.kind != "browser"
    if route.method == "GET" or by_token:
        return
    if not hmac.compare_digest(proof.encode(), call.csrf.encode()):
        raise Forbidden("The form is out of date. Go back, reload the page and try again.")
