"""A case's files, in the form that each kind of system takes."""

import os
from base64 import b64encode
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from oloproof.capture.scope import current_scope
from oloproof.datasets.media import FileBytes, MediaLibrary, read_unchanged
from oloproof.errors import ConfigError
from oloproof.systems.base import Task
from oloproof.systems.recorder import CaseRecorder
from oloproof_events.media import FILE, Reference, replace_files

_reading: ContextVar[str | None] = ContextVar("reading", default=None)


class MediaFile:
    """An image, a recording or a PDF of a case. It can be passed wherever a path can."""

    def __init__(self, file: Reference, path: Path | None, read: FileBytes | None = None) -> None:
        self.name: str = file[FILE]
        """As the dataset writes it."""
        self.media_type: str = file["media_type"]
        self._file, self._path, self._read = file, path, read

    def __repr__(self) -> str:
        return f"MediaFile({self.name!r})"

    def _asdict(self) -> Reference:
        """What it becomes in an output."""
        return self._file

    def read_bytes(self) -> bytes:
        if self._path is None:
            if data := self._read and self._read(self._file):
                return data
            raise FileNotFoundError(f"{self.name} is withheld or erased")
        token = _reading.set(str(self._path))
        try:
            return read_unchanged(self._path, self._file["sha256"])
        except ConfigError as error:
            if isinstance(recorder := current_scope.get(), CaseRecorder):
                recorder.violation = error
            raise
        finally:
            _reading.reset(token)

    @property
    def path(self) -> Path:
        if self._path is None:
            raise FileNotFoundError(f"{self.name} comes from a stored run. Use read_bytes().")
        self.read_bytes()  # which refuses a file that has changed
        if isinstance(recorder := current_scope.get(), CaseRecorder):
            recorder.files += (str(self._path),)
        return self._path

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def base64(self) -> str:
        return b64encode(self.read_bytes()).decode()

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64()}"


def is_case_file(path: str) -> bool:
    """Whether the running code was handed this file as a part of its case."""
    recorder = current_scope.get()
    return path == _reading.get() or (isinstance(recorder, CaseRecorder) and path in recorder.files)


def _inline(file: Reference, data: bytes | None) -> dict[str, str]:
    encoded = b64encode(data or b"").decode()
    return {"name": file[FILE], "media_type": file["media_type"], "base64": encoded}


def without_bytes(given: Any) -> Any:
    """The shape of `input_as_json`, to check a template quickly."""
    return replace_files(given, lambda file: _inline(file, None))


def _input(task: Task, form: Callable[[Reference, MediaLibrary], Any]) -> Any:
    """A reply in a conversation may look like a file that no row names. It stays as it is."""
    if not (media := task.media):
        return task.input()
    return replace_files(task.input(), lambda file: form(file, media) if media.path(file) else file)


def input_as_json(task: Task) -> Any:
    return _input(task, lambda file, media: _inline(file, media.read(file)))


def _as_media_file(file: Reference, media: MediaLibrary) -> MediaFile:
    return MediaFile(file, media.path(file))


def input_for_python(task: Task) -> Any:
    return _input(task, _as_media_file)
