"""The files among what a judge is shown. They are attached to its prompt, or it is not asked."""

from typing import Any

from oloproof.datasets.media import FileBytes
from oloproof.evaluators.base import Unreadable
from oloproof.models.messages import Message
from oloproof.values.json import shown
from oloproof_events.media import FILE, MEDIA_TYPES, Reference, replace_files

_UNSEEN = "UNSEEN_ATTACHMENT"
_NOTE = (
    "Each [attachment N] above labels the file that follows it, and stands for that file below. "
    f"If you cannot perceive one of these files, reply only with {_UNSEEN}, whatever else you are "
    "asked for.\n\n"
)
"""Some servers drop a file that their model cannot take, and say nothing."""


class Attachments:
    """`parts` has a label in the place of each file, and `messages` attaches it by that label."""

    def __init__(self, parts: dict[str, Any], read: FileBytes | None) -> None:
        self._read = read
        self._labels: dict[bytes, str] = {}
        self._attached: list[dict[str, Any]] = []
        self.parts: dict[str, Any] = replace_files(parts, self._label)

    def _label(self, file: Reference) -> str:
        from oloproof.models.attachments import file_part

        known = file.get("media_type") in MEDIA_TYPES.values()
        if not (data := self._read(file) if self._read and known else None):
            raise Unreadable(
                f"the model cannot be shown {shown(file[FILE])}: it is erased, or the case's row "
                "does not name it"
            )
        if data not in self._labels:
            label = self._labels[data] = f"[attachment {len(self._labels) + 1}]"
            self._attached += [{"type": "text", "text": label}, file_part(file["media_type"], data)]
        return self._labels[data]

    def check_seen(self, reply: str) -> None:
        if self._attached and _UNSEEN in reply:
            raise Unreadable("the model says that it cannot perceive the case's files")

    def messages(self, prompt: str) -> list[Message]:
        """None are needed for a prompt without files."""
        content = [*self._attached, {"type": "text", "text": _NOTE + prompt}]
        return [{"role": "user", "content": content}] if self._attached else []
