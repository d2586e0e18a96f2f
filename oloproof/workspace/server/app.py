"""The ASGI application: each route behind the guard, and each outcome as JSON or as a page."""

import secrets
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from anyio import CapacityLimiter, to_thread
from jinja2 import FileSystemLoader
from msgspec import json
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from oloproof.web.headers import CSP, HEADERS
from oloproof.web.rendering import environment
from oloproof.workspace.accounts.tokens import LIFETIMES
from oloproof.workspace.protocol.api import API, FORMAT_HEADER, Problem
from oloproof.workspace.protocol.gate import Ruling
from oloproof.workspace.server import bodies, guard, short_ids
from oloproof.workspace.server.navigation import entries_for
from oloproof.workspace.server.rejections import rejection_of
from oloproof.workspace.server.routing import Audience, HtmlPage, RequestContext, Route, redirect
from oloproof.workspace.server.state import ServerState
from oloproof.workspace.server.table import API_ROUTES, PAGE_ROUTES

_HEAVY_AT_ONCE = 2


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.encode(value), status, media_type="application/json")


class _Dispatcher:
    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._templates = environment(FileSystemLoader(Path(__file__).with_name("templates")))
        self._heavy = CapacityLimiter(_HEAVY_AT_ONCE)

    def _is_secure(self, request: Request) -> bool:
        return (self._server.public_url or request.url.scheme).startswith("https")

    def _cookie_name(self, request: Request) -> str:
        return "__Host-oloproof" if self._is_secure(request) else "oloproof"

    def _call(self, request: Request) -> RequestContext:
        cookie = request.cookies.get(self._cookie_name(request)) or secrets.token_hex(24)
        return RequestContext(request, self._server, cookie)

    def endpoint(self, routes: dict[str, Route]) -> Any:
        async def respond(request: Request) -> Response:
            route = routes["GET" if request.method == "HEAD" else request.method]
            call = self._call(request)
            try:
                await to_thread.run_sync(guard.authorize, call, route)
                body = b"" if route.method == "GET" else await bodies.read_body(request, route)
                limiter = self._heavy if route.heavy else None
                response = await to_thread.run_sync(self._run, call, route, body, limiter=limiter)
            except Exception as error:
                response = self._refused(call, error)
            return self._finished(call, response)

        return respond

    async def unrouted(self, request: Request, error: Exception) -> Response:
        call = self._call(request)
        await to_thread.run_sync(guard.identify, call)
        response = self._refused(call, error)
        response.headers.update(getattr(error, "headers", None) or {})
        return self._finished(call, response)

    def _run(self, call: RequestContext, route: Route, body: bytes) -> Response:
        if not route.path.startswith(API):
            guard.check_not_forged(call, route, bodies.fields_of(body).get("csrf", ""))
            if route.method == "GET" and (whole := short_ids.whole_address(call, route)):
                return redirect(whole)
        elif route.access is not Audience.anyone:
            guard.check_not_forged(call, route, call.request.headers.get("x-csrf-token", ""))
        arguments = bodies.arguments(call.request, route, body)
        guard.hold_to_project(call, route, arguments)
        result = route.handler(call, **arguments)
        if isinstance(result, HtmlPage):
            return self._page(call, result)
        if isinstance(result, Ruling) and FORMAT_HEADER not in call.request.headers:
            return _json(result.in_format_1())
        return result if isinstance(result, Response) else _json(result)

    def _page(self, call: RequestContext, page: HtmlPage) -> Response:
        template = self._templates.get_template(page.template)
        html = template.render(
            page.values, call=call, navigation=entries_for(call), Audience=Audience
        )
        response = HTMLResponse(html, page.status)
        if page.connects:
            response.headers[CSP] = f"{HEADERS[CSP]} {page.connects}"
        return response

    def _refused(self, call: RequestContext, error: Exception) -> Response:
        refusal, request = rejection_of(error), call.request
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        if path.startswith(API) or guard.bearer(call) is not None:
            response = _json(Problem(refusal.code, str(refusal)), refusal.status)
            if refusal.status == 401:
                response.headers["www-authenticate"] = "Bearer"
            return response
        if refusal.status == 401:
            back = f"{path}?{query}".rstrip("?") if request.method == "GET" else "/"
            return redirect(f"/sign-in?{urlencode({'next': back})}")
        return self._page(call, HtmlPage("refusal.html", {"refusal": refusal}, refusal.status))

    def _finished(self, call: RequestContext, response: Response) -> Response:
        request, name = call.request, self._cookie_name(call.request)
        for header, value in HEADERS.items():
            response.headers.setdefault(header, value)
        shows_forms = isinstance(response, HTMLResponse) or response.status_code == 303
        if shows_forms and call.cookie != request.cookies.get(name):
            response.set_cookie(
                name,
                call.cookie,
                max_age=LIFETIMES["browser"],
                secure=self._is_secure(request),
                httponly=True,
                samesite="lax",
            )
        return response


def application(server: ServerState) -> Starlette:
    dispatcher = _Dispatcher(server)
    by_path: defaultdict[str, dict[str, Route]] = defaultdict(dict)
    for route in (*API_ROUTES, *PAGE_ROUTES):
        by_path[route.path][route.method] = route
    app = Starlette(
        routes=[
            routing.Route(path, dispatcher.endpoint(routes), methods=list(routes))
            for path, routes in by_path.items()
        ],
        exception_handlers={HTTPException: dispatcher.unrouted},
    )
    app.router.redirect_slashes = False
    return app
