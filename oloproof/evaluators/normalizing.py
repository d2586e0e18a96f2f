"""Removing the differences between two texts that are not to count."""

import re
import string
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, Literal

Normalization = Literal["case", "space", "punctuation", "articles", "accents"]


def canonical(text: str) -> str:
    """One spelling for texts that Unicode holds to be the same."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def without_articles(text: str) -> str:
    return re.sub(r"(?i)\b(?:a|an|the)\b", " ", text)


def _without_accents(text: str) -> str:
    """Only those of Latin, Greek and Cyrillic letters. Other scripts' marks may be vowels."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def _without_punctuation(text: str) -> str:
    """A minus sign and a decimal point stay, or -3.5 would equal 35."""

    def kept(match: re.Match[str]) -> str:
        mark = match[0]
        is_punctuation = mark in string.punctuation or unicodedata.category(mark)[0] == "P"
        return "" if is_punctuation and not match[1] else mark

    return re.sub(r"((?<!\w)-(?=\d)|(?<![^\W\d])\.(?=\d))|[^\w\s]|_", kept, text)


def _single_spaces(text: str) -> str:
    return " ".join(text.split())


def normalizer(names: Collection[Normalization]) -> Callable[[str], str]:
    """The steps are taken in one order, however they are listed."""
    steps: list[Callable[[str], str]] = [canonical]
    if "case" in names:
        steps.append(str.casefold)
    if "accents" in names:
        steps.append(_without_accents)
    if "punctuation" in names:
        steps.append(_without_punctuation)
    if "articles" in names:  # A text that is only an article, such as the choice A, stays.
        steps.append(lambda text: _single_spaces(without_articles(text)) or text)
    if "space" in names:
        steps.append(_single_spaces)

    def normalize(text: str) -> str:
        for step in steps:
            text = step(text)
        return canonical(text)

    return normalize if names else canonical


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each of its texts changed. Keys are only made canonical."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {canonical(key): with_texts(child, change) for key, child in value.items()}
    return [with_texts(child, change) for child in value] if isinstance(value, list) else value
