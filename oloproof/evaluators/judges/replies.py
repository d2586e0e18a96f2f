"""Finding the verdict in what a model wrote. A verdict never has a default."""

import json
import re
from collections.abc import Iterator
from typing import Any

from oloproof.evaluators.base import Unreadable
from oloproof.evaluators.judges.prompts import PASS_FAIL, ReplyForm
from oloproof.masking import without_credentials
from oloproof.models.chat import Refused

MAX_CHARACTERS = 200_000
_MAX_FALSE_STARTS = 200

_OPENS_THOUGHT = re.compile(r"<think(?:ing)?>|\[THINK\]")
_CLOSES_THOUGHT = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_OBJECT = re.compile(r'\{\s*"')
_APOLOGY = re.compile(
    r"\s*(sorry|i(.m| am) (sorry|unable|not able)|i apologi|i (can.?t|cannot|won.t|must decline))",
    re.IGNORECASE,
)
_ESCAPES = re.compile(r"\\+[nrt]?")
_FENCE = re.compile(r"\s*(```\w*\s*)*")
_Pairs = tuple[tuple[str, Any], ...]
# Pairs, since a dictionary would hide the first of two `pass` keys.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=tuple)


def read_verdict(reply: str, material: str, form: ReplyForm = PASS_FAIL) -> tuple[Any, str | None]:
    """The verdict and its rationale. `material` is the text under test, as the judge saw it.

    Fences and prose may surround the object. Only the form's key counts, at the top level and with
    one of its values, and nothing else in the reply may say otherwise. Where the material itself
    holds that verdict, the object must stand alone, or it might be a quotation.
    """
    if len(reply) > MAX_CHARACTERS:
        raise Unreadable(f"is longer than the limit of {MAX_CHARACTERS:,} characters")
    text = reply.strip() if _is_wholly_json(reply) else _without_thought(reply, material).strip()
    objects, prose = _split(text)
    verdicts = [dict(pairs) for pairs in objects if form.allows(dict(pairs).get(form.key))]
    if not verdicts:
        if _APOLOGY.match(text):
            raise Refused(f"the judge's reply is a refusal: {without_credentials(text)[:300]}")
        raise Unreadable(
            f'holds no JSON object whose "{form.key}" is {form.wanted}' if text else "is empty"
        )
    verdict = verdicts[0]
    said = verdict[form.key]
    word = str(said).lower()
    if _claims(form, prose) - {word} or any(
        value != said or not form.allows(value) for value in _values_of(form.key, objects)
    ):
        raise Unreadable("holds verdicts that contradict each other")
    if not _FENCE.fullmatch(prose):
        if word in _claims(form, _ESCAPES.sub("", material)):
            raise Unreadable("may only quote a verdict from the text under test")
        if _APOLOGY.match(text):
            raise Unreadable("declines, and then gives a verdict")
    rationale = verdict.get("rationale", verdict.get("reason"))
    if not isinstance(rationale, str):
        return said, None
    return said, rationale.encode(errors="backslashreplace").decode()


def _claims(form: ReplyForm, text: str) -> set[str]:
    """The verdicts that a text states, well formed or not."""
    words = "|".join(map(str, form.values))
    claim = rf"""\b{form.key}["']?\s*:\s*["']?({words})(?![^\W_])"""
    return {word.lower() for word in re.findall(claim, text, re.IGNORECASE)}


def _values_of(name: str, objects: list[_Pairs]) -> Iterator[Any]:
    """The value of every key of this name, in any letter case and at any depth."""
    pending: list[Any] = list(objects)
    while pending:
        value = pending.pop()
        if isinstance(value, tuple):
            yield from (inner for key, inner in value if key.strip().lower() == name)
            pending += (inner for _, inner in value)
        elif isinstance(value, list):
            pending += value


def _is_wholly_json(reply: str) -> bool:
    """Then a think tag in it lies inside a string, and ends no reasoning."""
    try:
        objects, prose = _split(reply)
    except Unreadable:
        return False
    return bool(objects and _FENCE.fullmatch(prose))


def _without_thought(reply: str, material: str) -> str:
    """Some chat templates open the thought themselves, so only its end is in the reply."""
    closed = _CLOSES_THOUGHT.search(reply)
    if closed and not _OPENS_THOUGHT.search(reply) and "/think" not in material.lower():
        return reply[closed.end() :]
    position = 0
    while (opened := _OPENS_THOUGHT.search(reply, position)) and "{" not in reply[
        position : opened.start()
    ]:
        if not (closed := _CLOSES_THOUGHT.search(reply, opened.end())):
            raise Unreadable("ends in the middle of its reasoning")
        position = closed.end()
    return reply[position:]


def _split(text: str) -> tuple[list[_Pairs], str]:
    """The top-level objects, and all the rest."""
    objects, prose = [], []
    position = kept = false_starts = 0
    while match := _OBJECT.search(text, position):
        try:
            pairs, position = _decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            position, false_starts = max(error.pos, match.end()), false_starts + 1
            if false_starts > _MAX_FALSE_STARTS:
                raise Unreadable("is full of broken JSON") from None
            continue
        except (RecursionError, ValueError):
            raise Unreadable("holds JSON that is too large to read") from None
        objects.append(pairs)
        prose.append(text[kept : match.start()])
        kept = position
    return objects, " ".join([*prose, text[kept:]])
