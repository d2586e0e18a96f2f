"""A case's files as parts of a message, and which of them each protocol takes."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from oloproof.errors import ConfigError
from oloproof.models.settings import ModelSettings
from oloproof.values.json import shown
from oloproof_events.media import FILE, MEDIA_TYPES, Reference

_IMAGES_AND_PDF = {"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}
_OPENAI = _IMAGES_AND_PDF | {"audio/wav", "audio/mpeg"}
_TAKEN = {
    "openai": _OPENAI,
    "azure": _OPENAI,
    "openai_responses": _IMAGES_AND_PDF,
    "anthropic": _IMAGES_AND_PDF,
    "gemini": set(MEDIA_TYPES.values()) - {"image/gif"},
}


def check_files(files: Iterable[Reference], model: ModelSettings, whom: str) -> None:
    for file in files:
        if file.get("media_type") not in _TAKEN.get(model.protocol, ()):
            raise ConfigError(
                f"{whom} cannot be shown {shown(file[FILE])}, since `{model.provider}` takes no "
                f"{file.get('media_type')}. Convert the file, or use another provider."
            )


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def file_part(media_type: str, data: bytes) -> dict[str, Any]:
    """The file's name is not sent, since it often gives the answer away."""
    kind, _, form = media_type.partition("/")
    if kind == "audio":
        sound = {"data": b64encode(data).decode(), "format": "mp3" if form == "mpeg" else form}
        return {"type": "input_audio", "input_audio": sound}
    url = data_url(media_type, data)
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
