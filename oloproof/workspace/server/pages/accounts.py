"""Signing in and out, creating the first owner, joining, and approving a terminal's sign-in."""

import hmac
import re
import secrets

from msgspec import Struct
from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.workspace.accounts import members, tokens
from oloproof.workspace.errors import (
    Forbidden,
    NotFound,
    Refusal,
)
from oloproof.workspace.server.navigation import entries_for
from oloproof.workspace.server.rejections import rejection_of
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route, redirect
from oloproof.workspace.server.state import Device
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.workspace import Role

_OUR_PAGE = re.compile(r"/(w/|device)[\w/?&=%.+~-]*", re.ASCII)


class Credentials(Struct):
    workspace: str = ""
    name: str = ""
    password: str = ""
    next: str = "/"


class Onward(Struct):
    next: str = "/"


class Code(Struct):
    code: str = ""
    approve: bool = False


def start(call: RequestContext) -> Response:
    return redirect(call.link(entries_for(call)[0].path))


def _enter(call: RequestContext, space: Workspace, member: str, onward: str = "/") -> Response:
    call.cookie = tokens.sign_in(space, member, "browser")
    return redirect(onward if _OUR_PAGE.fullmatch(onward) else "/")


def _form(
    call: RequestContext, purpose: str, typed: Credentials, problem: ConfigError | None = None
) -> HtmlPage:
    values = {
        "purpose": purpose,
        "typed": typed,
        "problem": problem,
        "asks_workspace": purpose == "setup" or len(call.server.site.names()) > 1,
        "shortest": members.SHORTEST_PASSWORD,
    }
    return HtmlPage("entrance.html", values, rejection_of(problem).status if problem else 200)


def sign_in_form(call: RequestContext, query: Onward) -> HtmlPage:
    named = re.match(r"/w/([^/?]+)", query.next)
    return _form(call, "sign-in", Credentials(named[1] if named else "", next=query.next))


def sign_in(call: RequestContext, form: Credentials) -> HtmlPage | Response:
    server, names = call.server, call.server.site.names()
    workspace = names[0] if len(names) == 1 else form.workspace.strip().lower()
    space, name = server.site.find(workspace), form.name.strip().casefold()
    limits = (server.guesses_by_address, call.address), (server.guesses, (workspace, name))
    try:
        for limit, key in limits:
            limit.count(key)
        if not (members.knows_password(space, name, form.password) and space):
            raise Forbidden("That name and password do not match.")
    except Refusal as problem:
        return _form(call, "sign-in", form, problem)
    for limit, key in limits:
        limit.forgive(key)
    return _enter(call, space, name, form.next)


def sign_out(call: RequestContext) -> Response:
    tokens.revoke(call.space, call.actor.name, call.actor.token)
    call.cookie = secrets.token_hex(24)
    return redirect("/sign-in")


def _check_setup(call: RequestContext, secret: str) -> None:
    wanted = call.server.setup_secret
    fits = wanted and hmac.compare_digest(secret.encode(), wanted.encode())
    if not fits or members.any_owner(call.server.site):
        raise NotFound("This link was used, or the server has been restarted since.")


def setup_form(call: RequestContext, secret: str) -> HtmlPage:
    _check_setup(call, secret)
    return _form(call, "setup", Credentials(next(iter(call.server.site.names()), "team")))


def set_up(call: RequestContext, secret: str, form: Credentials) -> HtmlPage | Response:
    site, workspace = call.server.site, form.workspace.strip().lower()
    with call.server.setup_lock:
        _check_setup(call, secret)
        try:
            name = tokens.checked_name(form.name)
            members.check_password(form.password)
            space = site.find(workspace) or site.add(workspace, name)
        except ConfigError as problem:
            return _form(call, "setup", form, problem)
        members.join(space, members.set_up(space, "server:setup", name, Role.owner), form.password)
        call.server.setup_secret = None
    return _enter(call, space, name)


def join_form(call: RequestContext, secret: str) -> HtmlPage:
    space, name = members.invited(tokens.workspace_of(call.server.site, secret), secret)
    return _form(call, "join", Credentials(space.name, name))


def join(call: RequestContext, secret: str, form: Credentials) -> HtmlPage | Response:
    space = tokens.workspace_of(call.server.site, secret)
    try:
        space, name = members.invited(space, secret)
        members.join(space, secret, form.password)
    except NotFound:
        # The same form, sent twice, has used the link and set this very password.
        again = sign_in(call, Credentials(space.name, form.name, form.password)) if space else None
        if isinstance(again, Response):
            return again
        raise
    except ConfigError as problem:
        assert space
        return _form(call, "join", Credentials(space.name, name), problem)
    return _enter(call, space, name)


def _device(call: RequestContext, code: str) -> Device:
    guesser = "device", call.space.name, call.actor.name
    call.server.guesses.count(guesser)
    device = call.server.devices.unanswered(code)
    call.server.guesses.forgive(guesser)
    return device


def device_form(call: RequestContext, query: Code) -> HtmlPage:
    try:
        device = _device(call, query.code) if query.code else None
    except Refusal as problem:
        values = {"device": None, "problem": problem, "typed": query.code}
        return HtmlPage("device.html", values, rejection_of(problem).status)
    return HtmlPage("device.html", {"device": device})


def answer_device(call: RequestContext, form: Code) -> HtmlPage:
    device = _device(call, form.code)
    if form.approve:
        device.approved = call.space, call.actor.name
    else:
        device.denied = True
    return HtmlPage("device.html", {"device": device})


def account(call: RequestContext) -> HtmlPage:
    return HtmlPage("account.html")


ROUTES = (
    Route("GET", "/", Audience.signed_in, start),
    Route("GET", "/sign-in", Audience.anyone, sign_in_form),
    Route("POST", "/sign-in", Audience.anyone, sign_in),
    Route("POST", "/sign-out", Audience.browser, sign_out),
    Route("GET", "/setup/{secret}", Audience.anyone, setup_form),
    Route("POST", "/setup/{secret}", Audience.anyone, set_up),
    Route("GET", "/join/{secret}", Audience.anyone, join_form),
    Route("POST", "/join/{secret}", Audience.anyone, join),
    Route("GET", "/device", Audience.browser, device_form),
    Route("POST", "/device", Audience.browser, answer_device),
    Route("GET", "/w/{workspace}/account", Audience.signed_in, account, any_project=True),
)
