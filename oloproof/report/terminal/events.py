"""One event on one line."""

from typing import Any

from msgspec import json

from oloproof.report.wording.text import one_line
from oloproof_events.vocabulary import Category

_CATEGORIES = list(Category)
_DIGESTS = ("key", "fingerprint", "state", "journal_head", "route")


def _value(value: Any) -> str:
    if isinstance(value, list) and len(value) in (2, 3) and value[0] in _CATEGORIES:
        return f"<{'+'.join([value[0], *(value[2] if value[2:] else ())])}>"
    return value if isinstance(value, str) else one_line(value, 120)


def event_line(seq: int, line: bytes) -> str:
    fields = json.decode(line)
    kind = fields.pop("type")
    shown = " ".join(f"{name}={_value(v)}" for name, v in fields.items() if name not in _DIGESTS)
    return f"{seq:>6} {kind:<15} {shown}"
