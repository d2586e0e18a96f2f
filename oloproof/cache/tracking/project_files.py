"""Which files in a project's folder could be a system's data, and which are only clutter."""

import os
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from oloproof.cache.tracking.places import LIBRARIES
from oloproof.files.folders import GENERATED
from oloproof_events.storage.store import FILE_NAME

_TOOL_FOLDERS = GENERATED | {
    *(".git", ".hg", ".svn", ".github", ".idea", ".vscode", ".ipynb_checkpoints"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *(".venv", "node_modules", "site-packages"),
}
_TOOL_FILE = re.compile(
    r".*(~|\.sw[a-p]|\.orig|\.egg-info|\.lock)|#.*#|\.#.*|~\$.*|\.~lock\..*|\.DS_Store|Thumbs\.db"
    rf"|\.git\w+|\.coverage.*|{re.escape(FILE_NAME)}.*"
)
_NOTE = re.compile(
    r"(readme|notes?|todo|ideas?|scratch|changelog|licen[cs]e|contributing)"
    r"([-_ ][\w -]*)?(\.(md|rst|txt|org))?",
    re.IGNORECASE,
)
_NO_DATA = re.compile(r".*(\.pyi?|\.ipynb|\.log|-shm|-journal)|(oloproof|release)\.ya?ml")
_REPORTS = (".html", ".htm", ".xml", ".json", ".md", ".txt", ".out", ".gz")
_REPORT_MARKS = rb"run_[0-9A-Z]{26}|Nothing was decided", rb"(?i:oloproof)|release_action|Gate: "
_SETTINGS_MARKS = rb"(?m)^(rules|evaluators):", rb"(?m)^dataset:|\bmetric:"
_OPENING_BYTES = 1 << 16
_MANY = 500


def is_clutter(path: str) -> bool:
    """Whether an editor, a development tool or Oloproof left this file or folder."""
    name = os.path.basename(path)
    if name in _TOOL_FOLDERS or _TOOL_FILE.fullmatch(name):
        return True
    return name.endswith(_REPORTS) and (_is_our_stream(path) or _opens_with(path, _REPORT_MARKS))


def is_note(name: str) -> bool:
    """Only at the top of the project: further down, a README may be part of a corpus."""
    return bool(_NOTE.fullmatch(name))


def _is_our_stream(path: str) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(os.stat(path), os.fstat(stream)) for stream in (1, 2))
    return False


def _opens_with(path: str, marks: tuple[bytes, ...]) -> bool:
    import zlib

    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            opening = file.read(_OPENING_BYTES)
        if path.endswith(".gz"):
            opening = zlib.decompressobj(wbits=31).decompress(opening, _OPENING_BYTES)
    except (OSError, zlib.error):
        return False
    return all(re.search(mark, opening) for mark in marks)


def can_be_searched_for(name: str) -> bool:
    """Whether `walk` would come to this path, were it there."""
    return not os.path.isabs(name) and _TOOL_FOLDERS.isdisjoint(name.split("/"))


def walk(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """Every file and folder below it, through links too, but for tools' and Python's own."""
    pending, visited = [os.fspath(folder)], set()
    while pending:
        current = pending.pop()
        if (real := os.path.realpath(current)) in visited:
            continue
        visited.add(real)
        with suppress(OSError), os.scandir(current) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield entry
                elif not _is_tool_folder(entry):
                    pending.append(entry.path)
                    yield entry


def _is_tool_folder(folder: os.DirEntry[str]) -> bool:
    return (
        folder.name in _TOOL_FOLDERS
        or folder.name.endswith(".egg-info")
        or os.path.join(folder.path, "").startswith(LIBRARIES)
        or any(os.path.exists(os.path.join(folder, m)) for m in ("pyvenv.cfg", "conda-meta"))
    )


def may_be_data(entry: os.DirEntry[str]) -> bool:
    """Judged by its name and size alone."""
    with suppress(OSError):
        named_otherwise = _NO_DATA.fullmatch(entry.name) or _TOOL_FILE.fullmatch(entry.name)
        return not named_otherwise and entry.is_file() and entry.stat().st_size > 0
    return False


def data_files(root: Path, not_data: Container[str] = ()) -> list[str]:
    """The names of all that native code or a child process might read. A folder with very many
    files stands for them all, which keeps a run's record short."""
    start = len(os.path.join(root, ""))
    by_top: dict[str, list[str]] = {}
    for entry in filter(may_be_data, walk(root)):
        name = entry.path[start:].replace(os.sep, "/")
        if name not in not_data:
            by_top.setdefault(name.partition("/")[0], []).append(name)
    names = []
    for top, files in sorted(by_top.items()):
        if len(files) > _MANY:
            names.append(top)
        else:
            names += sorted(name for name in files if _is_data(name, os.path.join(root, name)))
    return names


def _is_data(name: str, path: str) -> bool:
    is_ours = name.endswith((".yaml", ".yml")) and _opens_with(path, _SETTINGS_MARKS)
    return not (is_ours or is_note(name) or is_clutter(path))
