"""Members, tokens, runners and credentials, for an owner."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.workspace.accounts import credentials, members, runners, tokens
from oloproof.workspace.server.rejections import rejection_of
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route, redirect
from oloproof_events.workspace import Role

SETTINGS = "/w/{workspace}/settings"


class NameForm(Struct):
    name: str


class RoleForm(NameForm):
    role: Role


class NewToken(NameForm):
    role: Role = Role.member
    project: Annotated[str, Meta(max_length=200)] = ""
    promote: bool = False


def _page(call: RequestContext, status: int = 200, **news: object) -> HtmlPage:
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
    return HtmlPage("settings.html", values, status)


def settings(call: RequestContext) -> HtmlPage:
    return _page(call)


def invite(call: RequestContext, form: RoleForm) -> HtmlPage:
    try:
        secret = members.invite(call.space, call.actor.name, form.name, form.role)
    except ConfigError as problem:
        return _page(call, rejection_of(problem).status, problem=problem)
    return _page(call, invited=form.name, link=f"{call.origin}/join/{secret}")


def make_password_link(call: RequestContext, form: NameForm) -> HtmlPage:
    secret = members.password_link(call.space, call.actor.name, form.name)
    return _page(call, invited=form.name, link=f"{call.origin}/join/{secret}")


def change_role(call: RequestContext, form: RoleForm) -> Response:
    members.change_role(call.space, call.actor.name, form.name, form.role)
    return redirect(call.link("/settings"))


def remove(call: RequestContext, form: NameForm) -> Response:
    members.remove(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


def create_token(call: RequestContext, form: NewToken) -> HtmlPage:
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


def revoke_token(call: RequestContext, form: NameForm) -> Response:
    tokens.revoke(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


def revoke_runner(call: RequestContext, form: NameForm) -> Response:
    runners.revoke(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


def delete_credential(call: RequestContext, form: NameForm) -> Response:
    credentials.delete(call.space, call.actor.name, form.name)
    return redirect(call.link("/settings"))


ROUTES = (
    Route("GET", SETTINGS, Audience.owner, settings),
    Route("POST", SETTINGS + "/members", Audience.owner, invite),
    Route("POST", SETTINGS + "/members/password-link", Audience.owner, make_password_link),
    Route("POST", SETTINGS + "/members/role", Audience.owner, change_role),
    Route("POST", SETTINGS + "/members/removal", Audience.owner, remove),
    Route("POST", SETTINGS + "/tokens", Audience.owner, create_token),
    Route("POST", SETTINGS + "/tokens/revocation", Audience.owner, revoke_token),
    Route("POST", SETTINGS + "/runners/revocation", Audience.owner, revoke_runner),
    Route("POST", SETTINGS + "/credentials/deletion", Audience.owner, delete_credential),
)
