"""`http.start`: a server that runs for as long as a system needs it."""

import socket
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic, sleep
from urllib.parse import urljoin, urlsplit

from oloproof.calls.steps import CallTimeout
from oloproof.errors import ConfigError, TransientError
from oloproof.masking import quotable
from oloproof.network.access import LOCAL
from oloproof.network.http import Connections, HttpError
from oloproof.processes.programs import Child, describe_exit
from oloproof.systems.settings import HttpSettings

_POLL_S, _PROBE_S, _STOP_S = 0.03, 2.0, 3.0


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _listens(url: str) -> bool:
    try:
        socket.create_connection(_address(url), _PROBE_S).close()
    except OSError:
        return False
    return True


def _answers(url: str) -> bool:
    with closing(Connections(url, {}, _PROBE_S, (), LOCAL)) as connections:
        call = connections.call("GET", url)
        try:
            return bool(200 <= call.function(*call.args).status < 300)
        except (TransientError, CallTimeout, HttpError):
            return False


class StartedServer:
    def __init__(self, command: Sequence[str], root: Path, http: HttpSettings) -> None:
        self._place = "{}:{}".format(*_address(http.url))
        if _listens(http.url):
            raise ConfigError(
                f"Something listens at {self._place} already, and would be tested in place of what "
                "`http.start` starts. Stop it, or use another port."
            )
        try:
            self._child = Child(command, root, talks=False)
        except ConfigError as error:
            raise ConfigError(f"`http.start`: {error}") from None
        try:
            self._wait_until_ready(http)
        except BaseException:
            self.stop()
            raise

    def _wait_until_ready(self, http: HttpSettings) -> None:
        deadline = monotonic() + http.start_timeout_s
        while not (_answers(urljoin(http.url, http.ready)) if http.ready else _listens(http.url)):
            self.check_running()
            if monotonic() > deadline:
                self.stop()
                raise ConfigError(
                    f"The server that `http.start` starts was not ready at {self._place} within "
                    f"{http.start_timeout_s:g} s. Check the port in `url`, or raise "
                    f"`start_timeout_s`.{quotable(self._child.last_words())}"
                )
            sleep(_POLL_S)

    def check_running(self, patience_s: float = 0) -> None:
        if (code := self._child.exit_code(patience_s)) is not None:
            raise ConfigError(
                f"The server that `http.start` starts {describe_exit(code)}. It must stay in the "
                f"foreground until it is stopped.{quotable(self._child.last_words())}"
            )

    def stop(self) -> None:
        self._child.stop(_STOP_S)


_guard = threading.Lock()
_servers: dict[object, StartedServer] = {}
_users: Counter[object] = Counter()


@contextmanager
def shared_server(
    command: Sequence[str], root: Path, http: HttpSettings
) -> Iterator[StartedServer]:
    """Systems that start the same command for the same address share one server."""
    key = tuple(command), root, _address(http.url)
    with _guard:
        if key not in _servers:
            _servers[key] = StartedServer(command, root, http)
        _users[key] += 1
    try:
        yield _servers[key]
    finally:
        with _guard:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                _servers.pop(key).stop()
