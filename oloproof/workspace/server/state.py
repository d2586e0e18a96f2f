"""What a server holds in memory: rate limits, sign-ins under way, workers and announcements."""

import secrets
import threading
import time
from dataclasses import dataclass, field
from math import inf

from cachetools import TLRUCache, TTLCache

from oloproof.workspace.errors import (
    NotFound,
    Refusal,
    TooMany,
)
from oloproof.workspace.protocol.jobs import Worker
from oloproof.workspace.storage.site import Site
from oloproof.workspace.storage.tokens_table import Actor
from oloproof.workspace.storage.workspace import Workspace

DEVICE_SECONDS = 600
POLL_SECONDS = 2
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_MAX_WAITING = 10_000
_PRESENT_SECONDS = 10
_ANNOUNCED_SECONDS = 60


def _window_end(key: object, window: tuple[float, int], now: float) -> float:
    return window[0]


class RateLimit:
    """At most `most` tries for one key, counted from the first of them for `seconds`."""

    def __init__(self, most: int, seconds: int) -> None:
        self._most, self._seconds = most, seconds
        self._tries: TLRUCache[object, tuple[float, int]] = TLRUCache(inf, _window_end)
        self._lock = threading.Lock()

    def count(self, key: object) -> None:
        with self._lock:
            moment = time.monotonic()
            ends, tries = self._tries.get(key, (moment + self._seconds, 0))
            if tries >= self._most:
                wait = int(ends - moment) + 1
                raise TooMany(f"Too many tries. Wait {wait} seconds.", "rate_limited")
            self._tries[key] = ends, tries + 1

    def forgive(self, key: object) -> None:
        """Take back a try that succeeded."""
        with self._lock:
            if window := self._tries.get(key):
                ends, tries = window
                self._tries[key] = ends, tries - 1


@dataclass
class Device:
    device_code: str
    user_code: str
    address: str
    polled: float = 0.0
    approved: tuple[Workspace, str] | None = None
    denied: bool = False


class Devices:
    """The device flow of RFC 8628. A restart forgets the codes, as their expiry soon would."""

    def __init__(self) -> None:
        self._waiting: TTLCache[str, Device] = TTLCache(_MAX_WAITING, DEVICE_SECONDS)
        self._lock = threading.Lock()

    def begin(self, address: str) -> Device:
        letters = "".join(secrets.choice(_LETTERS) for _ in range(8))
        code = f"{letters[:4]}-{letters[4:]}"
        device = Device(secrets.token_hex(24), code, address)
        with self._lock:
            if len(self._waiting) >= _MAX_WAITING:
                raise TooMany("Too many sign-ins are waiting. Try later.", "rate_limited")
            self._waiting[device.device_code] = device
        return device

    def unanswered(self, typed: str) -> Device:
        letters = "".join(filter(str.isalpha, typed)).upper()
        with self._lock:
            for device in filter(None, map(self._waiting.get, list(self._waiting))):
                is_open = not (device.approved or device.denied)
                if is_open and device.user_code.replace("-", "") == letters:
                    return device
        raise NotFound(
            "No sign-in is waiting with that code. Check it, or run `oloproof login` for a new one."
        )

    def redeem(self, device_code: str) -> tuple[Workspace, str]:
        """The workspace and the member who approved, once."""
        with self._lock:
            device, moment = self._waiting.get(device_code), time.monotonic()
            if device is None:
                raise Refusal("The code has expired.", "expired_token")
            if device.denied:
                raise Refusal("The sign-in was denied.", "access_denied")
            if device.approved:
                self._waiting.pop(device_code, None)
                return device.approved
            hasty, device.polled = moment - device.polled < POLL_SECONDS / 2, moment
        raise Refusal("Not approved yet.", "slow_down" if hasty else "authorization_pending")


class WorkerPresence:
    """Who is there to take jobs. A worker is heard from at least every second."""

    def __init__(self) -> None:
        self._heard: TTLCache[tuple[Workspace, Actor, Worker], bool] = TTLCache(
            _MAX_WAITING, _PRESENT_SECONDS
        )
        self._lock = threading.Lock()

    def heard(self, space: Workspace, actor: Actor, worker: Worker) -> None:
        with self._lock:
            self._heard[space, actor, worker] = True

    def present(self, space: Workspace) -> list[tuple[Actor, Worker]]:
        with self._lock:
            heard = [(actor, worker) for where, actor, worker in self._heard if where is space]
        return sorted(heard, key=lambda pair: (pair[0].token, pair[1].hosts))


@dataclass(frozen=True)
class Announcement:
    """The outcome of a form, shown once on the page that the form leads to."""

    words: str
    failed: bool = False
    secret: str = ""


class Announcements:
    """A form is answered with a redirect, so that a reload never sends it again. Its outcome waits
    here for the same caller to ask for that page."""

    def __init__(self) -> None:
        self._waiting: TTLCache[object, Announcement] = TTLCache(_MAX_WAITING, _ANNOUNCED_SECONDS)
        self._lock = threading.Lock()

    def put(self, space: Workspace, actor: Actor, path: str, outcome: Announcement) -> None:
        with self._lock:
            self._waiting[space, actor.token, path] = outcome

    def take(self, space: Workspace, actor: Actor, path: str) -> Announcement | None:
        with self._lock:
            return self._waiting.pop((space, actor.token, path), None)


@dataclass
class ServerState:
    site: Site
    public_url: str | None = None
    setup_secret: str | None = None
    """Creates the first owner, once."""
    setup_lock: threading.Lock = field(default_factory=threading.Lock)
    workers: WorkerPresence = field(default_factory=WorkerPresence)
    announcements: Announcements = field(default_factory=Announcements)
    devices: Devices = field(default_factory=Devices)
    guesses: RateLimit = field(default_factory=lambda: RateLimit(10, 300))
    """Wrong passwords for one account, and wrong device codes from one member."""
    guesses_by_address: RateLimit = field(default_factory=lambda: RateLimit(30, 300))
    device_starts: RateLimit = field(default_factory=lambda: RateLimit(30, 300))
