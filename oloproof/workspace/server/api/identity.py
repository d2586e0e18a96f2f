"""Health, who a token is, and signing in and out from a terminal."""

from typing import Annotated

from msgspec import Meta, Struct

from oloproof.workspace.accounts import tokens
from oloproof.workspace.errors import (
    Conflict,
    Refusal,
)
from oloproof.workspace.protocol.accounts import DEVICE_GRANT, DeviceCodes, Granted, Identity
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof.workspace.server.state import DEVICE_SECONDS, POLL_SECONDS


class Poll(Struct):
    grant_type: Annotated[str, Meta(examples=[DEVICE_GRANT])]
    device_code: str


def health(call: RequestContext) -> Done:
    """Whether the server is up."""
    return Done()


def me(call: RequestContext) -> Identity:
    """The token's workspace and role."""
    actor = call.actor
    return Identity(call.space.name, actor.name, actor.role, actor.project, actor.promote)


def begin_login(call: RequestContext) -> DeviceCodes:
    """Start the device flow of RFC 8628."""
    call.server.device_starts.count(call.address)
    device, page = call.server.devices.begin(call.address), f"{call.origin}/device"
    return DeviceCodes(
        device.device_code,
        device.user_code,
        page,
        f"{page}?code={device.user_code}",
        DEVICE_SECONDS,
        POLL_SECONDS,
    )


def finish_login(call: RequestContext, form: Poll) -> Granted:
    """Exchange an approved device code for a token."""
    if form.grant_type != DEVICE_GRANT:
        raise Refusal(f"The only grant is {DEVICE_GRANT}.", "unsupported_grant_type")
    space, member = call.server.devices.redeem(form.device_code)
    return Granted(tokens.sign_in(space, member, "login"), tokens.LIFETIMES["login"])


def end_login(call: RequestContext) -> Done:
    """Revoke the token of this sign-in. A named token is for an owner to revoke."""
    if call.actor.kind == "named":
        raise Conflict("This token is no sign-in. An owner revokes it in the settings.")
    tokens.revoke(call.space, call.actor.name, call.actor.token)
    return Done()


ROUTES = (
    Route("GET", "/healthz", Audience.anyone, health),
    Route("GET", f"{API}/me", Audience.signed_in, me),
    Route("POST", f"{API}/device/code", Audience.anyone, begin_login),
    Route("POST", f"{API}/device/token", Audience.anyone, finish_login),
    Route("DELETE", f"{API}/login", Audience.signed_in, end_login),
)
