"""The forms on a run's page that sign it off and take a signature back."""

from starlette.responses import Response

from oloproof.errors import ConfigError
from oloproof.workspace.protocol.gate import NewSignoff, Ruling
from oloproof.workspace.server.api import signoffs
from oloproof.workspace.server.pages.run import RUN
from oloproof.workspace.server.routing import Audience, RequestContext, Route
from oloproof_events.run import RunId
from oloproof_events.vocabulary import Action


def _outcome(done: str, ruling: Ruling) -> str:
    is_blocked = ruling.gate.release_action is Action.BLOCK
    return f"{done} The run {'is blocked' if is_blocked else 'may ship'}."


def sign(call: RequestContext, run: RunId, form: NewSignoff) -> Response:
    page = call.link(f"/runs/{call.space.summary(run).id}")
    try:
        return call.announce(page, _outcome("You have signed.", signoffs.sign_off(call, run, form)))
    except ConfigError as problem:
        return call.announce(page, str(problem), failed=True)


def withdraw(call: RequestContext, run: RunId) -> Response:
    words = _outcome("Your signature is withdrawn.", signoffs.withdraw_signoff(call, run))
    return call.announce(call.link(f"/runs/{run}"), words)


ROUTES = (
    Route("POST", RUN + "/signoff", Audience.signer, sign, heavy=True),
    Route("POST", RUN + "/signoff/withdrawal", Audience.signer, withdraw, heavy=True),
)
