"""The links at the top of each page. Whoever signs in lands on the first that is theirs."""

from typing import NamedTuple

from oloproof.workspace.server.routing import Audience, RequestContext


class NavigationLink(NamedTuple):
    label: str
    path: str
    """Under the workspace."""
    access: Audience


NAVIGATION = (
    NavigationLink("Projects", "", Audience.member),
    NavigationLink("Review", "/review", Audience.reviewer),
    NavigationLink("Jobs", "/jobs", Audience.member),
    NavigationLink("Audit trail", "/audit", Audience.owner),
    NavigationLink("Settings", "/settings", Audience.owner),
    NavigationLink("Account", "/account", Audience.signed_in),
)


def entries_for(call: RequestContext) -> list[NavigationLink]:
    return [entry for entry in NAVIGATION if call.holder and entry.access.admits(call.actor)]
