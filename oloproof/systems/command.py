"""A system that is a program: it reads a line of JSON for each case, and writes one back."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic, perf_counter
from typing import Any

from msgspec import json

from oloproof.calls.steps import Call, CallTimeout, Failure, Steps
from oloproof.errors import ConfigError, OloproofError, within
from oloproof.network.access import Network
from oloproof.processes.programs import Child, describe_exit, named_files, program_path
from oloproof.systems.attempts import failed
from oloproof.systems.base import Execution, System, Task
from oloproof.systems.callable import TIMEOUT_S
from oloproof.systems.media import input_as_json
from oloproof.systems.settings import SystemSettings
from oloproof.systems.templates import Templates
from oloproof.values.json import MAX_BYTES, TOO_BIG, NotJson, from_json, shown, to_json

_EXIT_S = 1.0
"""How long a program may take to exit once its input or its output has closed."""
_ONLY_ANSWERS = "Write one line of JSON to stdout for each line read, and anything else to stderr."


class CommandFailed(OloproofError):
    """The program died, or did not keep to the protocol."""


class _Ended(Exception):
    """The program closed its output without an answer."""


class _Worker:
    """One process, which has one case at a time."""

    def __init__(self, command: Sequence[str], root: Path) -> None:
        self.child = Child(command, root, talks=True)
        stdin, stdout = self.child.process.stdin, self.child.process.stdout
        assert stdin and stdout
        self._stdin, self._stdout = stdin, stdout
        self.answers = 0
        self.spoke_out_of_turn = False

    def ask(self, line: bytes) -> bytes:
        with suppress(OSError):  # if it has died, reading will say so
            self._stdin.write(line)
            self._stdin.flush()
        data = bytearray()
        while chunk := os.read(self._stdout.fileno(), 1 << 16):
            data += chunk
            if len(data) > MAX_BYTES:
                raise CommandFailed(f"the program's answer {TOO_BIG}")
            if b"\n" in chunk and data.strip() and b"\n" in data.lstrip():
                break
        answer, _, rest = bytes(data).lstrip().partition(b"\n")
        self.spoke_out_of_turn = bool(rest.strip())
        if not answer:
            raise _Ended
        return answer

    def hang_up(self) -> None:
        with suppress(OSError):
            self._stdin.close()

    def leftover(self, patience_s: float) -> bytes:
        """Let it exit, and return whatever it wrote after its last answer."""
        self.child.exit_code(patience_s)
        self.child.kill()
        rest: list[bytes] = []
        # In a thread, since a process that escaped us may hold the pipe open.
        reader = threading.Thread(target=lambda: rest.append(self._drain()), daemon=True)
        reader.start()
        reader.join(_EXIT_S)
        return b"".join(rest)

    def _drain(self) -> bytes:
        with self._stdout:
            return os.read(self._stdout.fileno(), 1 << 16)


def _holds_answer(data: bytes) -> bool:
    for line in data.splitlines():
        with suppress(NotJson):
            from_json(line)
            return True
    return False


class CommandSystem(System):
    kind = "command"
    runs_here = False
    starts_process = True

    def __init__(
        self, settings: SystemSettings, command: Sequence[str], root: Path, network: Network
    ) -> None:
        self.name, self.version = settings.name, settings.version
        self.timeout_s, self._root = settings.timeout_s or TIMEOUT_S, root
        with within("command"):
            network.check_command("command")
            templates = Templates(settings.params)
            self._command = templates.command(command)
        self.known_params = templates.known_params
        self.code_paths = named_files(self._command, root)
        self.declaration = settings.declared({"command": self._command})
        # What a child process asks of the network cannot be seen from here.
        self.not_reusable = None if self.version else "no version declared"

    def open(self, warn: Callable[[str], None]) -> None:
        try:
            program_path(self._command, self._root)
        except ConfigError as error:
            raise ConfigError(f"`system.command`: {error}") from None
        self._idle: list[_Worker] = []
        self._running: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = self._out_of_step = False

    def _take(self) -> _Worker:
        with suppress(IndexError):
            return self._idle.pop()
        worker = _Worker(self._command, self._root)
        with self._lock:
            self._running.add(worker)
        if self._closed:
            self._discard(worker)
        return worker

    def _discard(self, worker: _Worker) -> None:
        worker.child.kill()
        with self._lock:
            self._running.discard(worker)

    def execute(self, task: Task) -> Steps[Execution]:
        line = json.encode(input_as_json(task)) + b"\n"
        while True:
            worker, start = self._take(), perf_counter()
            try:
                answer = yield Call(worker.ask, (line,), self.timeout_s)
                latency_ms = round((perf_counter() - start) * 1000, 3)
                data, output = to_json(self._read(worker, answer))
            except (_Ended, CommandFailed, CallTimeout, NotJson) as error:
                latency_ms = round((perf_counter() - start) * 1000, 3)
                code = worker.child.exit_code(_EXIT_S) if isinstance(error, _Ended) else None
                self._discard(worker)
                if code == 0 and worker.answers:
                    continue  # it left in good order after its last answer, so this is no crash
                return self._failure(worker, error, code, latency_ms)
            worker.answers += 1
            worker.child.forget_log()
            self._idle.append(worker)
            return Execution(output, data, latency_ms)

    def _read(self, worker: _Worker, answer: bytes) -> Any:
        try:
            output = from_json(answer)
        except NotJson:
            text = shown(answer[:200].decode(errors="replace").strip())
            raise CommandFailed(
                f"the program wrote {text}, which is not JSON. {_ONLY_ANSWERS}"
            ) from None
        if worker.spoke_out_of_turn:
            self._out_of_step = True
            raise self._step_error()
        return output

    def _failure(
        self, worker: _Worker, error: Exception, code: int | None, latency_ms: float
    ) -> Execution:
        cause = str(error)
        if isinstance(error, _Ended):
            how = "closed its output" if code is None else describe_exit(code)
            cause, error = f"the program {how} before it answered.", CommandFailed()
        elif isinstance(error, CallTimeout) and not worker.answers:
            cause += ". The program must answer each line as it comes, and flush its output."
        execution = failed(error, latency_ms)
        said = Failure.of(CommandFailed(cause + worker.child.last_words())).message
        execution.error = Failure(type(error).__name__, said, traceback=worker.child.log() or None)
        return execution

    def _step_error(self) -> ConfigError:
        return ConfigError(
            f"The program of '{self.name}' wrote more lines than it was sent, so its answers "
            f"cannot be matched to the cases. {_ONLY_ANSWERS}"
        )

    def finish(self) -> ConfigError | None:
        """An extra line gives each later case its neighbour's answer, and leaves one over."""
        idle, self._idle = self._idle, []
        for worker in idle:
            worker.hang_up()
        deadline = monotonic() + _EXIT_S
        for worker in idle:
            self._out_of_step |= _holds_answer(worker.leftover(max(deadline - monotonic(), 0)))
        return self._step_error() if self._out_of_step else None

    def close(self) -> None:
        self._closed = True
        self.finish()
        with self._lock:
            running = list(self._running)
        for worker in running:
            self._discard(worker)
