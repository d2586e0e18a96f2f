"""Keeps credentials out of stored spans.

Prompts, replies and tool calls are evidence, so they lose only what is surely a credential. Other
attributes, such as headers and addresses, lose whatever looks like one.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import json

from oloproof.capture.span_messages import decoded
from oloproof.masking import MASK, is_credential, is_secret_field, masked, masked_evidence

if TYPE_CHECKING:
    from oloproof.traces.received import Attributes, ReceivedSpan

_EVIDENCE = re.compile(
    r"(input|output)\.value$|final_result$|(llm|retrieval|embedding|pydantic_ai)\."
    r"|gen_ai\.(input|output|system_instructions|tool|retrieval)\b"
)
_LONGEST_REMEMBERED = 4096
"""Names, system prompts and tool definitions recur in span after span."""


def without_span_credentials(span: "ReceivedSpan") -> "ReceivedSpan":
    span.name = _text("", span.name, False)
    span.error = span.error and masked(span.error)
    span.masked = _mask(span.attributes)
    for attributes in (span.resource, *(event.attributes for event in span.events)):
        _mask(attributes)
    return span


def _mask(attributes: "Attributes") -> bool:
    """Whether anything changed."""
    changed = False
    for name, value in attributes.items():
        clean = _value(name, value, bool(_EVIDENCE.match(name)))
        if clean != value:
            attributes[name], changed = clean, True
    return changed


def _value(name: str, value: Any, is_evidence: bool) -> Any:
    if type(value) is str:
        return _text(name, value, is_evidence)
    if type(value) is list:
        return [_value(name, item, is_evidence) for item in value]
    if type(value) is dict:
        return {key: _value(key, item, is_evidence) for key, item in value.items()}
    return MASK if type(value) is int and is_secret_field(name, str(value)) else value


def _text(name: str, text: str, is_evidence: bool) -> str:
    clean = _remembered if len(name) + len(text) <= _LONGEST_REMEMBERED else _clean_text
    return clean(name, text, is_evidence)


def _clean_text(name: str, text: str, is_evidence: bool) -> str:
    if (is_secret_field if is_evidence else is_credential)(name, text):
        return MASK
    if (value := decoded(text)) is not text:  # JSON is masked value by value, and so stays JSON
        try:
            clean = _value("", value, is_evidence)
            return text if clean == value else json.encode(clean).decode()
        except RecursionError:
            return masked(text)
    return masked_evidence(text) if is_evidence else masked(text)


_remembered = lru_cache(4096)(_clean_text)
