"""The collector: it runs beside the content, and gives one case for one ticket."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from anyio import to_thread
from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from oloproof.errors import ConfigError, StoreError, VerificationError
from oloproof.report.cases.exhibits import Exhibit, exhibit
from oloproof.store.project import ProjectStore
from oloproof.store.transfer import import_run
from oloproof.workspace.errors import (
    Conflict,
    Erased,
    Forbidden,
    NotFound,
    Refusal,
)
from oloproof.workspace.protocol import tickets
from oloproof.workspace.protocol.addresses import is_loopback, origin_of
from oloproof.workspace.protocol.api import Problem
from oloproof.workspace.protocol.review import PinnedKey
from oloproof.workspace.server.rejections import Rejection, rejection_of
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Evidence
from oloproof_projections.run.state import RunState

_NEEDED = (Category.raw_inputs, Category.raw_outputs)
_SHOWN = (*_NEEDED, Category.artifacts, Category.span_names, Category.system_config)
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "vary": "origin",
}
_PREFLIGHT = {
    "access-control-allow-methods": "GET",
    "access-control-allow-headers": "authorization",
    "access-control-allow-private-network": "true",
}


def load_bundle(store: ProjectStore, path: Path) -> str:
    """Check an export and keep it in `store`. Returns its run."""
    evidence = Evidence.bundled(path)
    if lacking := [category for category in _NEEDED if category in evidence.absences.withheld]:
        flags = " ".join(f"--include {category}" for category in _SHOWN)
        raise ConfigError(
            f"{path} withholds {' and '.join(lacking)}, so there is nothing to show. Export the "
            f"run with {flags}."
        )
    return import_run(store, evidence)[0].run


@lru_cache(8)
def _folded(store: ProjectStore, run: str, _content_changes: object) -> RunState:
    return store.fold(run)


def _spellings(origin: str) -> set[str]:
    """The origin, and if it is on loopback, the same port by this machine's other names."""
    parts = urlsplit(origin)
    hosts = ("localhost", "127.0.0.1", "[::1]") if is_loopback(parts.hostname) else ()
    port = f":{parts.port}" if parts.port else ""
    return {origin, *(f"{parts.scheme}://{host}{port}" for host in hosts)}


class Collector:
    """An ASGI application. Of `stores`, the first that can show a case does."""

    def __init__(self, signer: PinnedKey, stores: Sequence[ProjectStore]) -> None:
        self.origin, self._key = origin_of(signer.origin), tickets.read_key(signer.key)
        self._stores, self._lock = stores, threading.Lock()
        self._may_read = _spellings(self.origin)
        """A browser hides a refusal from its page unless the page's origin may read it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            response = await to_thread.run_sync(self._respond, request)
        except ConfigError as error:
            refusal = rejection_of(error)
            response = _json(Problem(refusal.code, str(refusal)), refusal.status)
        response.headers.update(_HEADERS)
        if (origin := request.headers.get("origin")) in self._may_read:
            response.headers["access-control-allow-origin"] = origin
        await response(scope, receive, send)

    def _respond(self, request: Request) -> Response:
        if (origin := request.headers.get("origin")) not in self._may_read:
            raise Forbidden("A collector answers only its workspace's pages.")
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_PREFLIGHT)
        if origin != self.origin:
            raise Forbidden(
                f"The collector is running, but answers only pages at {self.origin}, and this one "
                f"is at {origin}. Open the workspace at {self.origin}."
            )
        if request.method != "GET":
            raise Rejection(405, "A collector is only read from.")
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        ticket = tickets.checked(given, self._key)
        if request.scope["path"] != tickets.case_path(ticket.run, ticket.unit):
            raise Forbidden("The ticket is for another case.")
        try:
            with self._lock:
                return _json(self._shown(ticket))
        except (VerificationError, StoreError):
            # What is wrong with a record may quote it, so that is left to `verify`.
            message = f"The collector's copy of {ticket.run} fails `oloproof verify`."
            raise Conflict(message, "unsound") from None

    def _shown(self, ticket: tickets.Ticket) -> Exhibit:
        run = ticket.run
        refusal: Refusal = NotFound(
            f"The collector does not have {run}. Start it where that run was made, or give it the "
            "run's export with --bundle.",
        )
        for store in self._stores:
            entry = store.journal.runs.get(run)
            if not (entry and entry.closed):
                continue
            state = _folded(store, run, (entry.withheld, len(store.journal.erasures.get(run, ()))))
            if state.head != ticket.head:
                message = f"The collector's {run} is not the record that the workspace holds."
                refusal = Conflict(message, "unsound")
            elif ticket.unit >= len(state.calls) or ticket.criterion not in state.definitions.index:
                refusal = NotFound(f"{run} has no such case.")
            elif shown := exhibit(store, state, ticket.criterion, ticket.unit):
                return shown
            elif set(_NEEDED).isdisjoint(entry.withheld):
                refusal = Erased("This case's content has been erased.")
        raise refusal


def _json(value: object, status: int = 200) -> Response:
    return Response(json.encode(value), status, media_type="application/json")
