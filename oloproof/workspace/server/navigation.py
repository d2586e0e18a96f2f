"""The links at the top of each page. Whoever signs in lands on the first that is theirs."""

from typing import NamedTuple

from oloproof.workspace.server.routing import Access, Call


class Entry(NamedTuple):
    label: str
    path: str
    """Under the workspace."""
    access: Access


NAVIGATION = (
    Entry("Projects", "", Access.member),
    Entry("Review", "/review", Access.reviewer),
    Entry("Jobs", "/jobs", Access.member),
    Entry("Audit trail", "/audit", Access.owner),
    Entry("Settings", "/settings", Access.owner),
    Entry("Account", "/account", Access.signed_in),
)


def entries_for(call: Call) -> list[Entry]:
    return [entry for entry in NAVIGATION if call.holder and entry.access.admits(call.actor)]
