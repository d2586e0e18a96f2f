"""How a stored row names an image, a recording or a PDF."""

from collections.abc import Callable
from typing import Any

FILE = "$file"
"""The key that makes an object a reference. A stored one also has `media_type` and `sha256`."""

MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".wav": "audio/wav",
    ".mp3": "audio/mpeg",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".aac": "audio/aac",
    ".pdf": "application/pdf",
}
"""Our own table, since that of `mimetypes` differs between machines."""

Reference = dict[str, Any]


def replace_files(value: Any, replacement: Callable[[Reference], Any]) -> Any:
    """A copy of a JSON value, with each reference to a file replaced."""
    if isinstance(value, dict):
        if isinstance(value.get(FILE), str):
            return replacement(value)
        return {key: replace_files(child, replacement) for key, child in value.items()}
    if isinstance(value, list):
        return [replace_files(child, replacement) for child in value]
    return value


def files_in(value: Any) -> list[Reference]:
    references: list[Reference] = []
    replace_files(value, references.append)
    return references
