"""Members, tokens, runners and credentials, for an owner."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.workspace.records import credentials, members, runners, tokens
from oloproof.workspace.server.routing import Access, Call, Page, Route, redirect
from oloproof_events.workspace import Role

SETTINGS = "/w/{workspace}/settings"


class Named(Struct):
    name: str


class Invitation(Named):
    role: Role


class NewToken(Named):
    role: Role = Role.member
    project: Annotated[str, Meta(max_length=200)] = ""
    promote: bool = False


def _page(call: Call, status: int = 200, **news: object) -> Page:
    with call.space.reading() as ledger:
        projects = sorted(ledger.projects)
    values = {
        "members": members.listed(call.space),
        "tokens": tokens.listed(call.space),
        "runners": runners.listed(call.space),
        "credentials": credentials.listed(call.space),
        "projects": projects,
        "roles": members.PEOPLE,
        "days": members.INVITATION_DAYS,
        "news": news,
    }
    return Page("settings.html", values, status)


def settings(call: Call) -> Page:
    return _page(call)


def invite(call: Call, form: Invitation) -> Page:
    try:
        secret = members.invite(call.space, call.actor.name, form.name, form.role)
    except ConfigError as problem:
        return _page(call, 422, problem=problem)
    return _page(call, invited=form.name, link=f"{call.origin}/join/{secret}")


def remove(call: Call, form: Named) -> Response:
    members.remove(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


def create_token(call: Call, form: NewToken) -> Page:
    project = form.project.strip() or None
    try:
        if form.role is Role.member and project is None:
            raise ConfigError("Name the project that this CI token is for.")
        secret = tokens.create(
            call.space, call.actor.name, form.name, form.role, project, form.promote
        )
    except ConfigError as problem:
        return _page(call, 422, problem=problem)
    return _page(call, token=secret)


def revoke_token(call: Call, form: Named) -> Response:
    tokens.revoke(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


def revoke_runner(call: Call, form: Named) -> Response:
    runners.revoke(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


def delete_credential(call: Call, form: Named) -> Response:
    credentials.delete(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


ROUTES = (
    Route("GET", SETTINGS, Access.owner, settings),
    Route("POST", SETTINGS + "/members", Access.owner, invite),
    Route("POST", SETTINGS + "/members/removal", Access.owner, remove),
    Route("POST", SETTINGS + "/tokens", Access.owner, create_token),
    Route("POST", SETTINGS + "/tokens/revocation", Access.owner, revoke_token),
    Route("POST", SETTINGS + "/runners/revocation", Access.owner, revoke_runner),
    Route("POST", SETTINGS + "/credentials/deletion", Access.owner, delete_credential),
)
