"""Pages show the last characters of a run's or a job's id, so an address may give just those."""

from urllib.parse import quote

from oloproof.workspace.errors import NotFound
from oloproof.workspace.server.routing import RequestContext, Route
from oloproof.workspace.storage import jobs_table

_KINDS = {"run": "run", "baseline": "run", "job": "job"}
"""By path parameter."""
_WHOLE_LENGTH = len("run_") + 26


def _visible_ids(call: RequestContext, kind: str) -> list[str]:
    if kind == "job":
        return jobs_table.ids(call.space.store, call.actor.project)
    with call.space.reading() as ledger:
        return [run.id for run in ledger.runs.values() if call.actor.reaches(run.project.name)]


def _whole_id(call: RequestContext, kind: str, typed: str) -> str:
    part = typed.upper().removeprefix(f"{kind.upper()}_")
    if len(typed) == _WHOLE_LENGTH and typed == f"{kind}_{part}":
        return typed
    ids = _visible_ids(call, kind) if part else ()
    fitting = [name for name in ids if name.endswith(part) or name.startswith(f"{kind}_{part}")]
    if len(fitting) > 1:
        raise NotFound(f"'{typed}' fits {len(fitting)} {kind}s. Give more of the id.")
    if not fitting:
        raise NotFound(f"The workspace has no {kind} whose id starts or ends with '{typed}'.")
    return fitting[0]


def whole_address(call: RequestContext, route: Route) -> str | None:
    """The page's address with each id in full, or None if it is so already."""
    typed = call.request.path_params
    whole = {name: _whole_id(call, _KINDS[name], typed[name]) for name in _KINDS if name in typed}
    if whole.items() <= typed.items():
        return None
    path, query = quote(route.path.format_map(typed | whole)), call.request.url.query
    return f"{path}?{query}" if query else path
