"""On whose behalf something is read, judged from the stack."""

import os
from collections.abc import Iterator
from types import FrameType

from oloproof.cache.dependencies import LIBRARIES, OURS, SITE, STANDARD

_BY_NAME = ("get", "getenv", "__contains__", "setdefault", "expandvars")
_AMBIENT = frozenset(
    "PATH HOME PWD USER LOGNAME SHELL TERM COLORTERM COLUMNS LINES NO_COLOR FORCE_COLOR TMPDIR "  # noqa: SIM905
    "TEMP TMP".split()
)
"""Libraries read these to find their way about, and they differ from one shell to the next."""
_STARTERS = ("subprocess.py", "os.py", "asyncio", "multiprocessing", "concurrent")


def _files(frame: FrameType | None) -> Iterator[str]:
    while frame:
        if not frame.f_code.co_filename.startswith("<frozen"):
            yield frame.f_code.co_filename
        frame = frame.f_back


def _is_standard(file: str) -> bool:
    return file.startswith(STANDARD) and not file.startswith(SITE)


class Callers:
    """`app` holds any installed packages that are the system itself."""

    def __init__(self) -> None:
        self.app: tuple[str, ...] = ()

    def _is_project(self, file: str | None) -> bool:
        return file is not None and (file.startswith(self.app) or not file.startswith(LIBRARIES))

    def project(self, frame: FrameType | None) -> bool:
        """The project's code, directly or through the standard library."""
        return self._is_project(next((f for f in _files(frame) if not _is_standard(f)), None))

    def starts_child(self, frame: FrameType | None) -> bool:
        """Not so when, say, `platform` runs `uname` for its own ends."""

        def passes_on(file: str) -> bool:
            return _is_standard(file) and any(part in _STARTERS for part in file.split(os.sep)[-3:])

        return self._is_project(next((f for f in _files(frame) if not passes_on(f)), None))

    def reads_variable(self, name: str | None, frame: FrameType | None) -> bool:
        """A library that reads one variable for the project counts; one that scans them all does
        not. `name` is None for a scan."""
        if self._is_project(next(_files(frame), None)):
            return True
        if frame is None or name is None or name in _AMBIENT:
            return False
        if frame.f_code.co_filename.startswith("<frozen") and frame.f_code.co_name not in _BY_NAME:
            return False
        return self._is_project(
            next((f for f in _files(frame) if f.startswith(OURS) or self._is_project(f)), None)
        )
