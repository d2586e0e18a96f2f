"""Static files: ours, and those that the pages share with the viewer and the offline report."""

from pathlib import Path

from starlette.responses import FileResponse, Response

from oloproof.web.rendering import STATIC
from oloproof.workspace.errors import (
    NotFound,
)
from oloproof.workspace.server.routing import Audience, RequestContext, Route

_OURS = Path(__file__).parents[1] / "static"
_FILES = {file.name: file for folder in (STATIC, _OURS) for file in folder.iterdir()}


def static_file(call: RequestContext, name: str) -> Response:
    if name not in _FILES:
        raise NotFound("There is no such file.")
    return FileResponse(_FILES[name], headers={"cache-control": "max-age=300"})


ROUTES = (Route("GET", "/static/{name}", Audience.anyone, static_file),)
