"""`run --watch`. Each round is a process of its own, so that it loads the code afresh."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from oloproof.api import staleness
from oloproof.cli.shell import UNFINISHED, command_line, err, out
from oloproof.config.overrides import Overrides
from oloproof.errors import OloproofError
from oloproof.files.folders import GENERATED
from oloproof.store.project import ProjectStore, store_folder

_ROUND = "OLOPROOF_WATCH_ROUND"
_POLL_S = 0.25
_SKIPPED = GENERATED | {"node_modules"}


def is_one_round() -> bool:
    return os.environ.pop(_ROUND, None) is not None


def _stamps(root: Path) -> dict[str, tuple[int, int]]:
    """When each of the project's files was changed, and its size."""
    stamps, store = {}, str(store_folder(root))
    own_output = [os.fstat(terminal.stream.fileno()) for terminal in (out(), err())]
    for folder, inner, files in os.walk(root):
        is_foreign = folder == store or "pyvenv.cfg" in files
        inner[:] = [n for n in inner if not (is_foreign or n in _SKIPPED or n.startswith("."))]
        for name in () if is_foreign else files:
            with suppress(OSError):
                stat = os.stat(path := os.path.join(folder, name))
                if not any(os.path.samestat(stat, own) for own in own_output):
                    stamps[path] = stat.st_mtime_ns, stat.st_size
    return stamps


def _is_out_of_date(file: Path) -> bool:
    """Tells an edit that was made during a round from a file that the app itself wrote."""
    with suppress(OloproofError), ProjectStore.of(file.parent) as store:
        store.journal.latest_is_any = True
        state = store.fold("latest")
        return bool(staleness.changes(store, state, file, Overrides.of_run(state)))
    return False


def watch(file: Path) -> int:
    """Until it is interrupted."""
    root, command = file.parent, [sys.executable, "-P", "-m", "oloproof", *command_line]
    environment = {**os.environ, _ROUND: "1"}
    try:
        while True:
            before = _stamps(root)
            with subprocess.Popen(command, env=environment, stdout=out().stream) as round_:
                try:
                    round_.wait()
                except KeyboardInterrupt:
                    round_.terminate()
                    round_.wait()
                    raise
            after = _stamps(root)
            err().line("Watching for changes. Ctrl-C stops.")
            if after != before and _is_out_of_date(file):
                continue
            while (started := time.monotonic()) and _stamps(root) == after:
                time.sleep(max(_POLL_S, 4 * (time.monotonic() - started)))
            time.sleep(_POLL_S)  # an editor saves in several steps
    except KeyboardInterrupt:
        return UNFINISHED
