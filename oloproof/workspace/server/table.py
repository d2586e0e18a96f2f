"""Every route of the server. A new module adds its table here, and nowhere else."""

from functools import cache
from typing import Any

from oloproof.workspace.protocol.api import API
from oloproof.workspace.server import openapi
from oloproof.workspace.server.api import (
    credentials,
    identity,
    jobs,
    leases,
    policies,
    queue,
    runners,
    runs,
    signoffs,
)
from oloproof.workspace.server.pages import (
    accounts,
    assets,
    audit,
    erasing,
    projects,
    review,
    run,
    settings,
    signoff,
)
from oloproof.workspace.server.pages import jobs as job_pages
from oloproof.workspace.server.routing import Audience, RequestContext, Route


def describe(call: RequestContext) -> dict[str, Any]:
    """This document."""
    return _document()


API_ROUTES = (
    Route("GET", f"{API}/openapi.json", Audience.signed_in, describe),
    *identity.ROUTES,
    *runs.ROUTES,
    *policies.ROUTES,
    *signoffs.ROUTES,
    *queue.ROUTES,
    *runners.ROUTES,
    *credentials.ROUTES,
    *jobs.ROUTES,
    *leases.ROUTES,
)
PAGE_ROUTES = (
    *assets.ROUTES,
    *accounts.ROUTES,
    *projects.ROUTES,
    *run.ROUTES,
    *signoff.ROUTES,
    *erasing.ROUTES,
    *review.ROUTES,
    *job_pages.ROUTES,
    *settings.ROUTES,
    *audit.ROUTES,
)


@cache
def _document() -> dict[str, Any]:
    return openapi.document(API_ROUTES)
