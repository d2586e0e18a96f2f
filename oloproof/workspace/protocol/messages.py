"""What the client and the server say to each other, and the limits that both keep to."""

from datetime import datetime
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from oloproof.errors import ConfigError
from oloproof.network.http import check_url
from oloproof.report.views import View
from oloproof_events.bundle import Header
from oloproof_events.policy import ReleasePolicy
from oloproof_events.results import Gate, Metric, Result
from oloproof_events.run import Count, RunId
from oloproof_events.trust import Validation
from oloproof_events.vocabulary import Category, Record
from oloproof_events.workspace import Role

API = "/api/v1"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
MAX_BODY_BYTES = 4 << 20
"""For one request, after decompression."""

ProjectName = Annotated[str, Meta(min_length=1, max_length=200)]
UploadId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]


class Refusal(ConfigError):
    """A request that the workspace turns down, with the HTTP status and a code for programs."""

    def __init__(self, status: int, message: str, code: str = "refused") -> None:
        super().__init__(message)
        self.status, self.code = status, code


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def origin_of(url: str) -> str:
    """A workspace's address in its one spelling. Secrets cross plain HTTP only on loopback."""
    url = url.strip()
    check_url(url)
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment:
        raise ConfigError("A workspace's address has a host and no more: https://evals.example.")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ConfigError(
            f"{url} is plain HTTP, which would show tokens and passwords to the network. Use https."
        )
    usual = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual)}"


class Problem(Struct):
    error: str
    error_description: str = ""


class Done(Struct):
    ok: bool = True


class Identity(Struct):
    workspace: str
    name: str
    role: Role
    project: str | None
    promote: bool


class DeviceCodes(Struct):
    device_code: str
    user_code: str
    verification_uri: str
    verification_uri_complete: str
    expires_in: int
    interval: int = 5


class Granted(Struct):
    access_token: str
    expires_in: int
    token_type: str = "Bearer"


class Offer(Record, frozen=True):
    """The header of the bundle that a client means to send."""

    project: ProjectName
    header: Header


class Upload(Struct):
    upload: UploadId | None
    """None when the workspace has all of it already."""
    received: Count = 0


class Push(Record, frozen=True):
    upload: UploadId | None = None
    corrected: Annotated[tuple[ProjectName, ...], Meta(max_length=1000)] = ()
    """The criteria that the client decides on a sample of labels that it drew itself."""


class Ruling(Result, frozen=True, kw_only=True):
    """The workspace's decision on a run."""

    run_id: RunId
    project: str
    url: str = ""
    gate: Gate
    notes: tuple[str, ...]
    """What kept the workspace from deciding, or made it decide otherwise than the metrics say."""
    client_gate: Gate | None
    policy: ReleasePolicy
    baseline: RunId | None
    metrics: tuple[Metric, ...]
    differences: tuple[Metric, ...]
    """From the baseline, as the comparison rules read them."""

    def view(self) -> View:
        return View(
            list(self.metrics),
            self.gate,
            self.policy,
            differences=self.differences,
            title=f"The workspace's gate for {self.run_id}",
            link=self.url,
            notes=self.notes,
        )


class Pair(Record, frozen=True):
    baseline: RunId


class NewPolicy(Record, frozen=True, kw_only=True):
    policy: ReleasePolicy
    like: RunId
    validations: dict[str, Annotated[tuple[Validation, ...], Meta(min_length=1)]] = {}
    """By evaluator version: one for each set of served models, oldest first."""
    require_runner: bool = False
    max_egress: tuple[Category, ...] | None = None


class PolicyInForce(Struct, kw_only=True):
    number: int
    at: datetime
    by: str
    policy: ReleasePolicy
    like: RunId
    cases: int
    validated: list[str]
    """The criteria whose judge an owner has vouched for."""
    require_runner: bool
    max_egress: tuple[Category, ...] | None


class ProjectSettings(Struct):
    project: str
    in_force: PolicyInForce | None
    baseline: RunId | None


class Supersession(Record, frozen=True):
    reason: Annotated[str, Meta(max_length=2000)]


class Erase(Record, frozen=True):
    categories: Annotated[tuple[Category, ...], Meta(min_length=1, max_length=len(Category))]
