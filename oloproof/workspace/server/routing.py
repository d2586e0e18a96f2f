"""How a route is declared. Its guard, its parsing and its OpenAPI entry all follow from that.

A handler takes a `RequestContext`, and then by name whichever it needs of: the path's parameters,
`query` and `form` (structs), and `body` (a struct from JSON, or bytes). It runs in a thread, and
returns a struct, an `HtmlPage` or a response.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal, get_type_hints
from urllib.parse import urlencode, urlsplit

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import RedirectResponse, StreamingResponse

from oloproof.workspace.gate.rulings import present_gate
from oloproof.workspace.protocol.gate import Standing
from oloproof.workspace.server.state import Announcement, ServerState
from oloproof.workspace.storage.ledger import RunSummary
from oloproof.workspace.storage.tokens_table import Actor
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.workspace import Role


class Audience(Enum):
    """Who may use a route."""

    anyone = auto()
    signed_in = auto()
    browser = auto()
    """A person of any role who signed in with a password, so that no token can mint another."""
    reviewer = auto()
    member = auto()
    signer = auto()
    """A member or an owner in person. A named token is nobody's, so it cannot sign a run off."""
    promoter = auto()
    owner = auto()
    worker = auto()
    """The one thing that an owner is not, since a worker is handed credentials."""

    def admits(self, actor: Actor) -> bool:
        match self:
            case Audience.anyone | Audience.signed_in:
                return True
            case Audience.browser:
                return actor.kind == "browser"
            case Audience.signer:
                return bool(actor.member) and Audience.member.admits(actor)
            case Audience.promoter:
                return actor.role is Role.owner or actor.promote
            case Audience.worker:
                return actor.role is Role.worker
        return actor.role in (Role.owner, Role(self.name))


@dataclass(frozen=True)
class Route:
    """A token that is bound to a project reaches a route under `{workspace}` only if that names
    the project, by `{run}` or by `project` in its query, or if the route is `any_project`."""

    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    access: Audience
    handler: Callable[..., Any]
    any_project: bool = False
    """The handler itself holds a bound token to its project."""
    heavy: bool = False
    """It takes its turn among the few slow requests that run at once, so pages stay quick."""

    @cached_property
    def parameters(self) -> dict[str, Any]:
        hints = get_type_hints(self.handler, include_extras=True)
        return {name: hint for name, hint in hints.items() if name not in ("call", "return")}


@dataclass
class HtmlPage:
    template: str
    values: dict[str, Any] = field(default_factory=dict)
    status: int = 200
    connects: str | None = None
    """The one other origin that its script may fetch from."""


class Download(StreamingResponse):
    """Bytes of any length. They are spooled first, so that a failure is still an error status."""

    def __init__(self, parts: Iterable[bytes], scratch: Path) -> None:
        with ExitStack() as stack:
            spool = stack.enter_context(TemporaryFile(dir=scratch))
            spool.writelines(parts)
            length = {"content-length": str(spool.tell())}
            spool.seek(0)
            closing = BackgroundTask(stack.pop_all().close)
        chunks = iter(lambda: spool.read(1 << 20), b"")
        super().__init__(chunks, 200, length, "application/octet-stream", closing)


@dataclass
class RequestContext:
    """One request, and who made it."""

    request: Request
    server: ServerState
    cookie: str
    """The browser's secret: its sign-in, or a random value that forms are tied to before that."""
    holder: tuple[Workspace, Actor] | None = None

    @property
    def space(self) -> Workspace:
        assert self.holder
        return self.holder[0]

    @property
    def actor(self) -> Actor:
        assert self.holder
        return self.holder[1]

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def origin(self) -> str:
        return self.server.public_url or str(self.request.base_url).rstrip("/")

    @property
    def csrf(self) -> str:
        return sha256(f"form:{self.cookie}".encode()).hexdigest()

    def standing_of(self, run: RunSummary) -> Standing:
        return present_gate(self.space, run)

    def link(self, path: str = "", **query: object) -> str:
        """To a page of the caller's workspace. Empty values are left out."""
        asked = urlencode({name: value for name, value in query.items() if value})
        return f"/w/{self.space.name}{path}{'?' if asked else ''}{asked}"

    def announce(
        self, link: str, words: str, *, failed: bool = False, secret: str = ""
    ) -> RedirectResponse:
        """Answer a form: go to `link`, and say there what happened."""
        outcome = Announcement(words, failed, secret)
        self.server.announcements.put(self.space, self.actor, urlsplit(link).path, outcome)
        return redirect(link)

    def announced(self) -> Announcement | None:
        path = self.request.url.path
        return self.server.announcements.take(*self.holder, path) if self.holder else None


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)
