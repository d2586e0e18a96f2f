"""A case's files in a prompt. Each goes where the template puts it, as a part of the message."""

import re
import secrets
from typing import Any

from oloproof.datasets.media import FileBytes
from oloproof.errors import ConfigError
from oloproof.models.attachments import data_url, file_part
from oloproof.models.messages import Message, is_conversation, parts_of
from oloproof.systems.prompt_template import PromptTemplate
from oloproof_events.media import FILE, Reference, replace_files

_NONCE = secrets.token_hex(12)
"""A file passes through the template as a marker, which no case's text can then imitate."""
_MARKER = re.compile(rf"{_NONCE}(\d+)_")


class PromptWithFiles:
    """Without `read` the bytes are left out, to check a case quickly."""

    def __init__(self, template: PromptTemplate, given: Any, read: FileBytes | None) -> None:
        self._read = read
        self._named: list[Reference] = []
        self.sent: list[Reference] = []
        marked = replace_files(given, self._marker)
        if is_conversation(marked):
            marked = [message | {"content": _joined(message.get("content"))} for message in marked]
        elif self._named:
            marked = marked if template.reads_input else _joined(marked)
        messages = template.messages(marked)
        self.messages = list(map(self._with_parts, messages)) if self._named else messages

    def _marker(self, file: Reference) -> str:
        self._named.append(file)
        return f"{_NONCE}{len(self._named) - 1}_"

    def _file(self, number: str, role: str) -> tuple[str, bytes]:
        file = self._named[int(number)]
        if role != "user":
            raise ConfigError(f"{file[FILE]} is in a {role} message. Move it to a user message.")
        self.sent.append(file)
        return file["media_type"], (self._read and self._read(file)) or b""

    def _with_parts(self, message: Message) -> Message:
        if _NONCE not in str(message.get("content")):
            return message
        parts: list[dict[str, Any]] = []
        for part in parts_of(message):
            if not isinstance(part.get("text"), str):
                parts.append(self._with_urls(part, message["role"]))
                continue
            for place, piece in enumerate(_MARKER.split(part["text"])):
                if place % 2:
                    parts.append(file_part(*self._file(piece, message["role"])))
                elif piece.strip():
                    parts.append(part | {"text": piece})
        return message | {"content": parts}

    def _with_urls(self, value: Any, role: str) -> Any:
        """In a part that is written out, such as an `image_url`, a file is its data URL."""
        if isinstance(value, dict):
            return {key: self._with_urls(child, role) for key, child in value.items()}
        marker = _MARKER.fullmatch(value) if isinstance(value, str) else None
        return data_url(*self._file(marker[1], role)) if marker else value


def _joined(content: Any) -> Any:
    """Content may list texts and files, alone or among a provider's parts."""
    if not isinstance(content, list):
        return content
    if all(isinstance(part, str) for part in content):
        return "\n".join(content)
    return [{"type": "text", "text": p} if isinstance(p, str) else p for p in content]
