"""Credentials, for an owner. No route here gives a value back."""

from oloproof.workspace.accounts import credentials
from oloproof.workspace.protocol.api import API, Done
from oloproof.workspace.protocol.jobs import Credential, Named, NewCredential
from oloproof.workspace.server.routing import Audience, RequestContext, Route

CREDENTIALS = f"{API}/w/{{workspace}}/credentials"


def list_credentials(call: RequestContext) -> list[Credential]:
    """Their names and hosts."""
    return credentials.listed(call.space)


def set_credential(call: RequestContext, body: NewCredential) -> Credential:
    """Save or replace a value, for jobs to send to these hosts alone."""
    return credentials.save(call.space, call.actor.name, body)


def delete_credential(call: RequestContext, query: Named) -> Done:
    """A job that is running keeps the value until it ends."""
    credentials.delete(call.space, call.actor.name, query.name)
    return Done()


ROUTES = (
    Route("GET", CREDENTIALS, Audience.owner, list_credentials),
    Route("PUT", CREDENTIALS, Audience.owner, set_credential),
    Route("DELETE", CREDENTIALS, Audience.owner, delete_credential),
)
