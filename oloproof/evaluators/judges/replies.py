"""Finding the verdict in what a model wrote. A verdict never has a default."""

import json
import re
from typing import Any

from oloproof.evaluators.base import Unreadable
from oloproof.providers.chat import Refused

MAX_CHARACTERS = 200_000
_MAX_FALSE_STARTS = 200

_OPENS_THOUGHT = re.compile(r"<think(?:ing)?>")
_CLOSES_THOUGHT = re.compile(r"</think(?:ing)?>")
_OBJECT = re.compile(r'\{\s*"')
_CLAIM = re.compile(r"""["']pass["']\s*:\s*["']?(true|false)""", re.IGNORECASE)
_APOLOGY = re.compile(
    r"\s*(sorry|i(.m| am) (sorry|unable|not able)|i apologi|i (can.?t|cannot|won.t|must decline))",
    re.IGNORECASE,
)
_SPACING = re.compile(r"[\s\\]+")
_Pairs = tuple[tuple[str, Any], ...]
# Pairs, since a dictionary would hide the first of two `pass` keys.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=tuple)


def read_verdict(reply: str, material: str) -> tuple[bool, str | None]:
    """The verdict and its rationale. `material` is the text under test, as the judge saw it.

    Fences and prose may surround the object. Only a top-level `pass` that is a JSON boolean
    counts, and nothing else in the reply may say the opposite. An object that the reply merely
    quotes from the material is not the judge's.
    """
    if len(reply) > MAX_CHARACTERS:
        raise Unreadable(f"is longer than the limit of {MAX_CHARACTERS:,} characters")
    text = _without_thought(reply, material).strip()
    objects, prose = _split(text)
    claims = {claim.lower() for claim in _CLAIM.findall(prose)}
    verdicts = []
    for source, pairs in objects:
        values = [value for key, value in pairs if key == "pass"]
        claims |= {str(value).lower() for value in values} & {"true", "false"}
        if values and all(isinstance(value, bool) for value in values):
            verdicts.append((source, dict(pairs)))
    if not verdicts:
        if _APOLOGY.match(text):
            raise Refused(f"the judge's reply is a refusal: {text[:300]}")
        raise Unreadable(
            'holds no JSON object whose "pass" is true or false' if text else "is empty"
        )
    if len(claims) > 1:
        raise Unreadable("holds verdicts that contradict each other")
    if verdicts[0][0] != text and _CLAIM.search(seen := _SPACING.sub("", material)):
        verdicts = [each for each in verdicts if _SPACING.sub("", each[0]) not in seen]
        if not verdicts:
            raise Unreadable("only quotes a verdict from the text under test")
    verdict = verdicts[0][1]
    rationale = verdict.get("rationale", verdict.get("reason"))
    if not isinstance(rationale, str):
        return verdict["pass"], None
    return verdict["pass"], rationale.encode(errors="backslashreplace").decode()


def _without_thought(reply: str, material: str) -> str:
    """Some chat templates open the thought themselves, so only its end is in the reply."""
    opened, closed = _OPENS_THOUGHT.search(reply), _CLOSES_THOUGHT.search(reply)
    brace = reply.find("{")
    if opened and not 0 <= brace < opened.start():
        if not closed:
            raise Unreadable("ends in the middle of its reasoning")
        return reply[closed.end() :]
    return reply[closed.end() :] if closed and not opened and "/think" not in material else reply


def _split(text: str) -> tuple[list[tuple[str, _Pairs]], str]:
    """The top-level objects, each with its source, and all the rest."""
    objects, prose = [], []
    at = kept = false_starts = 0
    while match := _OBJECT.search(text, at):
        try:
            pairs, at = _decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            at, false_starts = max(error.pos, match.end()), false_starts + 1
            if false_starts > _MAX_FALSE_STARTS:
                raise Unreadable("is full of broken JSON") from None
            continue
        except (RecursionError, ValueError):
            raise Unreadable("holds JSON that is too large to read") from None
        objects.append((text[match.start() : at], pairs))
        prose.append(text[kept : match.start()])
        kept = at
    return objects, " ".join([*prose, text[kept:]])
