"""The files that cases name: where they may lie, and what is in them."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from msgspec import structs

from oloproof.errors import ConfigError
from oloproof.values.json import shown
from oloproof_events.case import Case
from oloproof_events.media import FILE, MEDIA_TYPES, Reference, replace_files

MAX_FILE_MEGABYTES = 20
MAX_CASE_MEGABYTES = 40
"""In base64 that still fits one request or line of JSON."""
_STORED_KEYS = {FILE, "media_type", "sha256"}

FileBytes = Callable[[Reference], bytes | None]
"""The bytes of a file that a row names. None if they are withheld or erased, or no row names it."""


def read_unchanged(path: Path, digest: str) -> bytes:
    """A result must never be stored under the digest of other bytes than it was made from."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MEGABYTES << 20)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}, which a case names: {error.strerror}.") from None
    if sha256(data).hexdigest() != digest:
        raise ConfigError(f"{path} has changed since the run began. Run again.")
    return data


class MediaLibrary:
    """The files of one suite. `allowed` are the folders besides the dataset's that may hold any."""

    def __init__(self, allowed: Sequence[Path] = ()) -> None:
        self._allowed = [folder.resolve() for folder in allowed]
        self._read: dict[Path, tuple[str, int]] = {}
        self._paths: dict[tuple[str, str], Path] = {}

    @property
    def paths(self) -> list[Path]:
        return list(self._read)

    def path(self, file: Reference) -> Path | None:
        return self._paths.get((file[FILE], str(file.get("sha256"))))

    def read(self, file: Reference) -> bytes | None:
        path = self.path(file)
        return read_unchanged(path, file["sha256"]) if path else None

    def added(self, row: Case, folder: Path) -> Case:
        """The row with each file's type and digest written in, so that it counts by content."""
        sizes = []

        def described(file: Reference) -> Reference:
            if extra := sorted(file.keys() - _STORED_KEYS):
                raise ConfigError(f"{shown(extra[0])} stands beside '{FILE}'. Move it elsewhere.")
            path, media_type = self._located(file[FILE], folder)
            digest, size = self._read.get(path) or self._measured(path, file[FILE])
            self._read[path], self._paths[file[FILE], digest] = (digest, size), path
            sizes.append(size)
            return {FILE: file[FILE], "media_type": media_type, "sha256": digest}

        given, expected, metadata = replace_files(
            [row.input, row.expected, list(row.metadata.values())], described
        )
        if sum(sizes) > MAX_CASE_MEGABYTES << 20:
            raise ConfigError(
                f"the case's files are larger than the limit of {MAX_CASE_MEGABYTES} MB in all. "
                "Make them smaller."
            )
        metadata = dict(zip(row.metadata, metadata, strict=True))
        return structs.replace(row, input=given, expected=expected, metadata=metadata)

    def _located(self, name: str, folder: Path) -> tuple[Path, str]:
        if "://" in name or name.startswith(("data:", "//", "\\\\")):
            raise ConfigError(f"{shown(name)} is an address. Save the file beside the dataset.")
        if not (media_type := MEDIA_TYPES.get(Path(name).suffix.lower())):
            raise ConfigError(
                f"{shown(name)} is no image, recording or PDF. Name a file that ends in one of "
                f"{', '.join(MEDIA_TYPES)}."
            )
        try:
            path = (folder / name).resolve()
            inside = any(map(path.is_relative_to, [folder.resolve(), *self._allowed]))
            exists = inside and path.is_file()
        except (OSError, ValueError, RuntimeError):  # too long, a NUL, or a loop of links
            inside, exists = True, False
        if not inside:
            raise ConfigError(
                f"{shown(name)} leads outside the dataset's folder. Move the file there, or list "
                "its folder in `media_folders`."
            )
        if not exists:
            raise ConfigError(f"there is no file {shown(name)} in {folder}. Check the path.")
        return path, media_type

    def _measured(self, path: Path, name: str) -> tuple[str, int]:
        try:
            if path.stat().st_size > MAX_FILE_MEGABYTES << 20:
                raise ConfigError(
                    f"{shown(name)} is larger than the limit of {MAX_FILE_MEGABYTES} MB. Make it "
                    "smaller."
                )
            data = path.read_bytes()
        except OSError as error:
            raise ConfigError(f"{shown(name)} cannot be read: {error.strerror}.") from None
        if data.startswith(b"version https://git-lfs"):
            raise ConfigError(f"{shown(name)} is only a pointer of Git LFS. Run `git lfs pull`.")
        if not data:
            raise ConfigError(f"{shown(name)} is empty. Replace it, or remove the row.")
        return sha256(data).hexdigest(), len(data)
