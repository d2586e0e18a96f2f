"""Sends a system's calls elsewhere. Retries, the cache, the budget and judging all stay here."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from math import inf
from queue import LifoQueue
from time import perf_counter
from typing import Any, Protocol

from msgspec import json

from oloproof.cache.dependencies import ACTS, Dependency, Kind
from oloproof.cache.tracking.hooks import unheard
from oloproof.cache.tracking.tracker import Tracker
from oloproof.calls.steps import TRACE, Call, CallTimeout
from oloproof.capture import scope
from oloproof.engine.remote.host import Host
from oloproof.engine.remote.messages import CallRequest, CallResult, LoadRequest, ReplayKit
from oloproof.errors import ConfigError, TransientError
from oloproof.masking import is_credential
from oloproof.systems.recorder import CaseRecorder

_MACHINE_VARIABLE = re.compile(
    r"PATH|HOME|PWD|USER|LOGNAME|HOSTNAME|SHELL|TERM|TMPDIR|TE?MP|LANG|VIRTUAL_ENV|PYTHONPATH"
    r"|LD_LIBRARY_PATH|(LC|XDG|SSL)_\w+|\w+_(HOME|CACHE|PROXY|NUM_THREADS|VISIBLE_DEVICES)",
    re.IGNORECASE,
)


def _chosen_here(kind: Kind, name: str) -> bool:
    """Whether this machine has a value for it that selects a system, and not just a machine."""
    if kind is Kind.variable:
        value = os.environ.get(name)
        return not (
            value is None or is_credential(name, value) or _MACHINE_VARIABLE.fullmatch(name)
        )
    return kind is Kind.file and os.path.isfile(name) and not name.startswith("/etc/")


class HostPool(Protocol):
    concurrency: int

    def ask(self, ask: CallRequest) -> tuple[CallResult, str, Sequence[Dependency]]:
        """The answer, a name for the host that gave it, and all that this host has used so far."""

    def close(self) -> None: ...


class Processes:
    """So many hosts on this machine, each started when it is first needed."""

    def __init__(self, order: LoadRequest, count: int) -> None:
        self.concurrency = count
        self._hosts = [Host(order) for _ in range(count)]
        self._idle: LifoQueue[int] = LifoQueue()
        for at in range(count):
            self._idle.put(at)

    def ask(self, ask: CallRequest) -> tuple[CallResult, str, Sequence[Dependency]]:
        at = self._idle.get()
        try:
            return self._hosts[at].ask(ask), f"process {at + 1}", self._hosts[at].used
        finally:
            self._idle.put(at)

    def close(self) -> None:
        closing = [threading.Thread(target=host.close) for host in self._hosts]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in closing:
                step(thread)


class Placement:
    """No answer counts until what its host used has been held against what is here."""

    def __init__(
        self,
        place: HostPool,
        timeout_s: float,
        tracker: Tracker,
        warn: Callable[[str], None],
        own_files: bool,
    ) -> None:
        self._place, self._timeout_s, self._tracker, self._warn = place, timeout_s, tracker, warn
        self._own_files = own_files
        """Whether hosts have copies of the project. If not, data differs only by changing."""
        self._checked: dict[str, int] = {}
        self._written: set[str] = set()
        self._lock = threading.Lock()
        self._checking = threading.Lock()
        self._routes_met: set[bytes] = set()

    def call(self, recorder: CaseRecorder, args: tuple[Any, ...]) -> Call:
        return Call(self._ask, (recorder, args), inf)  # the host keeps the time

    def _ask(self, recorder: CaseRecorder, args: tuple[Any, ...]) -> Any:
        start = perf_counter()
        try:
            answer, host, used = self._ask_with_recordings(recorder, args)
            if answer.violation:
                raise ConfigError(answer.violation)
            with self._lock:
                self._check(host, used)
        except ConfigError as error:
            recorder.violation = error
            raise
        recorder.queued_s += max(perf_counter() - start - answer.seconds, 0)
        recorder.spent += answer.spent
        recorder.artifacts = answer.artifacts
        recorder.tapes += answer.tapes
        recorder.memory = answer.memory
        for call in answer.strays:
            scope.stray_listeners[-1](call)
        if answer.timed_out:
            raise CallTimeout(self._timeout_s)
        if failure := answer.failure:
            namesake = type(failure.type, (TransientError,), {"outage": failure.outage})
            raised = namesake(
                failure.message, retryable=answer.retryable, retry_after=answer.retry_after
            )
            vars(raised)[TRACE] = failure.place, failure.traceback
            raise raised
        return json.decode(answer.data)

    def _ask_with_recordings(
        self, recorder: CaseRecorder, args: tuple[Any, ...]
    ) -> tuple[CallResult, str, Sequence[Dependency]]:
        """Hosts cannot wait for each other's served-model check, so the first case that has
        recordings of a model goes alone."""
        assert recorder.tape_setup
        setup = recorder.tape_setup(recorder.stage)
        keys = setup.recorded_keys(setup.slot) if setup.rules.may_replay else ()
        recordings = {key: list(setup.recordings(key)) for key in keys}
        routes = {one.route for listed in recordings.values() for one in listed}
        with ExitStack() as alone:
            if not routes <= self._routes_met:
                alone.enter_context(self._checking)
                if routes <= self._routes_met:
                    alone.close()
            kit = ReplayKit(
                rules=setup.rules,
                slot=setup.slot,
                recordings=recordings,
                served=dict(setup.served.known),
                memory=recorder.memory,
            )
            reply = self._place.ask(
                CallRequest(recorder.replicate, recorder.stage, args, kit, {**recorder.params})
            )
            setup.served.known |= reply[0].served
            self._routes_met |= routes
        return reply

    def _check(self, host: str, used: Sequence[Dependency]) -> None:
        done = self._checked.get(host, 0)
        new, record = used[done:], self._tracker.record
        self._written.update(d.name for d in new if not d.state)
        for dependency in new:
            kind, name, plain, _ = dependency
            if kind is Kind.data and name not in record.data_files():
                continue  # such as the dataset, which a host does not know for ours
            state = plain and record.keyed(plain)
            is_given = state and kind not in ACTS and name not in self._written
            if is_given and state != record.state(kind, name):
                self._object_to(dependency, host.partition("#")[0])
            record.note(dependency._replace(state=state))
        self._checked[host] = done + len(new)

    def _object_to(self, differing: Dependency, host: str) -> None:
        kind, name = differing.subject
        copied = kind is Kind.file and not os.path.isabs(name) and self._own_files
        if kind is Kind.package or copied or name.endswith(".py"):
            raise ConfigError(
                f"The code of {host} differs from this project's, in {name}. Give every worker "
                "the same files and packages."
            )
        with unheard():
            selects_another_system = self._own_files and _chosen_here(kind, name)
        if selects_another_system:
            raise ConfigError(
                f"The {kind} {name} differs on {host}, so the run would measure another system "
                "than the one here. Make it the same on every worker, or remove it here."
            )
        if kind is not Kind.scanned_variable:
            self._warn(
                f"On a worker, {differing.describe()} is not as it is here, so the cache will not "
                "reuse this run."
            )
