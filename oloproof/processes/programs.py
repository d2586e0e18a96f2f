"""Programs that a project names: started with no shell, and ended with all that they started."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from oloproof.errors import ConfigError
from oloproof.masking import masked, quotable
from oloproof.processes.lifetime import descendants, end_descendants

_KEPT_BYTES = 8000
_SHOWN_CHARACTERS = 2000
_LAST_WORDS_S = 0.5
_NAMES_ERROR = re.compile(r"[\w.]*(error|exception|panic|fatal)\b", re.IGNORECASE)


def program_path(command: Sequence[str], folder: Path) -> str:
    """A name is looked for on PATH, and a path is relative to `folder`."""
    name = command[0]
    path = shutil.which(str(folder / name) if os.path.dirname(name) else name)
    if path:
        return os.path.abspath(path)
    if (folder / name).is_file():
        fix = f"Put its interpreter first, as in [node, {name}], or make ./{name} executable."
    elif " " in name:
        fix = "No shell is used, so write each word as an entry of the list, as in [node, bot.js]."
    else:
        fix = "Install it, or correct the name."
    raise ConfigError(f"there is no program '{name}' to run. {fix}")


def named_files(command: Sequence[str], folder: Path) -> list[Path]:
    """The files that a command names by a relative path, or within `folder`, such as its script."""
    program = command[:1] if os.path.dirname(command[0]) else ()
    words = [part for word in (*program, *command[1:]) for part in (word, word.partition("=")[2])]
    paths = (folder / word for word in words)
    files = (path for path in paths if path.is_relative_to(folder) and os.path.isfile(path))
    return sorted({Path(os.path.normpath(file)) for file in files})


class Child:
    """A running program. With `talks` we hold its stdin and stdout; otherwise stdout is logged.

    It has a process group of its own. Ctrl-C would otherwise kill it before the run has stopped,
    and the cases in flight would be recorded as its crashes.
    """

    def __init__(self, command: Sequence[str], folder: Path, *, talks: bool) -> None:
        try:
            self.process = subprocess.Popen(
                [program_path(command, folder), *command[1:]],
                cwd=folder,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if talks else subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ConfigError(f"'{command[0]}' cannot be started: {cause}.") from None
        self._log, self._killed = b"", False
        log = self.process.stderr or self.process.stdout
        self._reader = threading.Thread(target=self._keep_log, args=[log], daemon=True)
        self._reader.start()

    def _keep_log(self, stream: IO[bytes]) -> None:
        with stream:
            while data := os.read(stream.fileno(), 65536):
                self._log = (self._log + data)[-_KEPT_BYTES:]

    def forget_log(self) -> None:
        self._log = b""

    def log(self) -> str:
        """The end of what it logged. It is for a program that has ended."""
        self._reader.join(_LAST_WORDS_S)
        return masked(self._log.decode(errors="replace")).strip()[-_SHOWN_CHARACTERS:]

    def last_words(self) -> str:
        """A sentence with the line of its log that is likeliest to be the cause, or nothing."""
        if not (lines := self.log().splitlines()):
            return ""
        cause = next(filter(_NAMES_ERROR.match, reversed(lines)), lines[-1])
        return f" It wrote: {cause.strip()[:500]}"

    def exit_code(self, patience_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(patience_s)
        return None

    def stop(self, patience_s: float) -> None:
        """Ask it to end, and kill what is left after `patience_s`."""
        if sys.platform != "win32" and self.process.poll() is None:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGTERM)
            self.exit_code(patience_s)
        self.kill()

    def kill(self) -> None:
        if self._killed:
            return
        self._killed = True
        # Those that left the group can be found only while their parent lives.
        others = descendants(self.process.pid) if self.process.poll() is None else []
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        end_descendants(others)


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


def output_of(command: Sequence[str], folder: Path, timeout_s: float, name: str) -> str:
    """What a program prints. Messages call it `name`, since its arguments may hold a secret."""
    try:
        child = Child(command, folder, talks=True)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
    stdin, stdout = child.process.stdin, child.process.stdout
    assert stdin and stdout
    limit = threading.Timer(timeout_s, child.kill)
    limit.daemon = True
    limit.start()
    stdin.close()
    with stdout:
        printed = stdout.read(1 << 20)
    code = child.process.wait()
    overran = limit.finished.is_set() or code == -getattr(signal, "SIGKILL", 9)
    limit.cancel()
    if code:
        how = f"did not finish within {timeout_s:g} s" if overran else describe_exit(code)
        raise ConfigError(f"{name} {how}.{quotable(child.last_words())}")
    return printed.decode(errors="replace")
