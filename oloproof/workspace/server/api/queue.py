"""The review queue."""

from oloproof.workspace.server.routing import Route

ROUTES: tuple[Route, ...] = ()
