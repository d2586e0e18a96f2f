"""Reading a .gz file, with errors that name it."""

import gzip
import io
import zlib
from typing import Any, BinaryIO

from oloproof.errors import ConfigError


class Gunzipped(io.RawIOBase):
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._content = gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._content.readinto(buffer)
        except (OSError, EOFError, zlib.error):
            raise ConfigError(
                f"{self._name}:1: the file is damaged, cut short or not gzip. Fetch it again."
            ) from None

    def close(self) -> None:
        self._file.close()
        super().close()
