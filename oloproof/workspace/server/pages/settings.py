"""Members, tokens, runners and credentials, for an owner."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.workspace.accounts import credentials, members, runners, tokens
from oloproof.workspace.server.rejections import rejection_of
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route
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
    new_project: bool = False


def _page(
    call: RequestContext, problem: ConfigError | None = None, token: NewToken | None = None
) -> HtmlPage:
    """After a refusal, it has the `problem` and what was typed for a new `token`."""
    values = {
        "members": members.listed(call.space),
        "tokens": tokens.listed(call.space),
        "runners": runners.listed(call.space),
        "credentials": credentials.listed(call.space),
        "projects": call.space.project_names(),
        "roles": members.PEOPLE,
        "problem": problem,
        "typed": token or NewToken(""),
    }
    return HtmlPage("settings.html", values, rejection_of(problem).status if problem else 200)


def _done(call: RequestContext, words: str, secret: str = "") -> Response:
    return call.announce(call.link("/settings"), words, secret=secret)


def _show_link(call: RequestContext, name: str, secret: str) -> Response:
    words = (
        f"Send {name} this link. It sets their password once, within {members.INVITATION_DAYS} "
        "days, and is not shown again."
    )
    return _done(call, words, f"{call.origin}/join/{secret}")


def settings(call: RequestContext) -> HtmlPage:
    return _page(call)


def invite(call: RequestContext, form: RoleForm) -> HtmlPage | Response:
    try:
        secret = members.invite(call.space, call.actor.name, form.name, form.role)
    except ConfigError as problem:
        return _page(call, problem)
    return _show_link(call, form.name, secret)


def make_password_link(call: RequestContext, form: NameForm) -> Response:
    return _show_link(
        call, form.name, members.password_link(call.space, call.actor.name, form.name)
    )


def change_role(call: RequestContext, form: RoleForm) -> Response:
    members.change_role(call.space, call.actor.name, form.name, form.role)
    return _done(call, f"{form.name} now has the role {form.role}.")


def remove(call: RequestContext, form: NameForm) -> Response:
    members.remove(call.space, call.actor.name, form.name)
    return _done(call, f"Removed {form.name}.")


def create_token(call: RequestContext, form: NewToken) -> HtmlPage | Response:
    project = form.project.strip() or None
    try:
        if form.role is Role.member and project is None:
            raise ConfigError("Name the project that this CI token is for.")
        if not form.new_project and (unknown := tokens.unknown_project(call.space, project)):
            raise ConfigError(f"No token was made. {unknown} If it is new, tick New project.")
        secret = tokens.create(
            call.space, call.actor.name, form.name, form.role, project, form.promote
        )
    except ConfigError as problem:
        return _page(call, problem, form)
    words = "Give these to CI as secrets. The token is not shown again."
    return _done(call, words, f"OLOPROOF_URL={call.origin}\nOLOPROOF_TOKEN={secret}")


def revoke_token(call: RequestContext, form: NameForm) -> Response:
    tokens.revoke(call.space, call.actor.name, form.name)
    return _done(call, f"Revoked the token {form.name}.")


def revoke_runner(call: RequestContext, form: NameForm) -> Response:
    runners.revoke(call.space, call.actor.name, form.name)
    return _done(call, f"Revoked the runner {form.name}.")


def delete_credential(call: RequestContext, form: NameForm) -> Response:
    credentials.delete(call.space, call.actor.name, form.name)
    return _done(call, f"Deleted the credential {form.name}.")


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
