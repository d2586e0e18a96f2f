"""Signing a blocked run off."""

from oloproof.workspace.gate import signing
from oloproof.workspace.protocol.gate import NewSignoff, Ruling
from oloproof.workspace.server.api.runs import RUN, decide_run
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof_events.run import RunId


def sign_off(call: RequestContext, run: RunId, body: NewSignoff) -> Ruling:
    """Sign for a blocked run to ship. Two members other than its pusher must."""
    signing.sign(call.space, call.actor.name, run, body)
    return decide_run(call, run)


def withdraw_signoff(call: RequestContext, run: RunId) -> Ruling:
    """Take back your own signature."""
    signing.withdraw(call.space, call.actor.name, run)
    return decide_run(call, run)


ROUTES = (
    Route("POST", RUN + "/signoff", Audience.signer, sign_off, heavy=True),
    Route("DELETE", RUN + "/signoff", Audience.signer, withdraw_signoff, heavy=True),
)
