"""Taking an answer out of the text around it."""

import re
from collections.abc import Callable
from typing import Any, Literal

from oloproof.errors import ConfigError
from oloproof.evaluators.base import Unreadable
from oloproof.settings.section import Section
from oloproof.values.json import NotJson, from_json
from oloproof.values.paths import ABSENT

REGEX_TIMEOUT_S = 2.0


class RegexExtract(Section, frozen=True, kw_only=True):
    """The first match: its first group that took part, or all of it if there are no groups."""

    regex: str


Extract = Literal["json", "last_number", "choice"] | RegexExtract


def timed_search(pattern: str, *field: str) -> Callable[[str], Any]:
    """Python's `re.search`, with a time limit past which the case is missing."""
    import regex

    try:
        re.compile(pattern)  # the syntax is Python's, of which `regex` is a superset
        compiled: Any = regex.compile(pattern)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"the pattern is not valid: {error}.", *field) from None

    def search(text: str) -> Any:
        try:
            # By position, which is twice as quick: no range, keep the GIL, no partial match.
            return compiled.search(text, None, None, False, False, REGEX_TIMEOUT_S)
        except TimeoutError:
            raise Unreadable(
                f"the pattern took over {REGEX_TIMEOUT_S:g} s; remove its nested repetition"
            ) from None

    return search


def extractor(extract: Extract, field: str) -> Callable[[str], Any]:
    """A function from a text to what it holds, or `ABSENT`. `field` names the setting."""
    if extract == "json":
        return json_in
    if extract == "choice":
        return _choice_finder()
    if not isinstance(extract, RegexExtract):
        from oloproof.evaluators.numbers import last_number

        return lambda text: last_number(text) or ABSENT
    search = timed_search(extract.regex, field, "regex")

    def first_group(text: str) -> Any:
        if not (match := search(text)):
            return ABSENT
        return next((group for group in match.groups() or [match[0]] if group is not None), ABSENT)

    return first_group


def json_in(text: str) -> Any:
    """The whole text as JSON; or else the last fenced block that is JSON."""
    candidates = [text]
    if "```" in text:
        fences = text.split("```")
        candidates += [re.sub(r"\A ?(?i:json[5c]?)", "", block) for block in fences[1::2]][:-21:-1]
        # A string in the JSON may hold a fence of its own.
        candidates.append("```".join(fences[1:-1]).removeprefix("json"))
    for candidate in candidates:
        if candidate.lstrip()[:1] in '{["-0123456789tfn':
            try:
                return from_json(candidate.encode())
            except NotJson:
                continue
    return ABSENT


def _choice_finder() -> Callable[[str], Any]:
    """A letter from A to J. A text that offers two, or only lists the options, has none."""
    opening, closing = r"""[\s*_`"'$(\[{]{0,8}+""", r"""[*_`"'$)\]}]{0,8}+"""
    # Before another word, A and I are usually the English words.
    capital = (
        r"(?:[B-HJ]|[AI](?! (?!because|since|as\b|is\b|or\b|and\b)[a-z])(?!['’][a-z]))(?![\w-])"
    )
    letter = rf"({capital}|[a-j](?=[)\]]|{closing}\.?\s*\Z))"
    rival = rf"({closing}\s?(?:,|/|,? or|,? and){opening}[A-HJ](?!\w))?"
    alone = re.compile(rf"{opening}([A-Ja-j]){closing}[.:]?{closing}\s*")
    stated = re.compile(
        rf"(?:(?i:\banswer)[*_]{{0,2}}(?: (?:is|would be|must be):?| ?[:=])|答案[是为]?[:：]?"
        r"|\\boxed)"
        rf"{opening}(?:(?i:option|choice) |\\text(?:bf)?)?{opening}{letter}{rival}"
    )
    labelled = re.compile(
        r"(?m)^[ *]{0,4}([A-J])[).:](?![^\s*])|(?<!\w)\(([A-J])\)|(?i:\boption|\bchoice) ([A-J])\b"
        r"|(?<![\w'’/-])(?<!\b[A-J] )(?<!\b[A-J], )([A-HJ])[*.!]{0,4}\s*\Z"
        r"|\b([A-J])(?=,? or | and [A-J]\b| is (?:correct|right))"
    )
    denied = re.compile(r"(?i)\b(?:not|incorrect|wrong|cannot)\b|n['’]t\b")

    def choice(text: str) -> Any:
        if match := alone.fullmatch(text):
            return match[1].upper()
        if statements := stated.findall(text):
            answer, other = statements[-1]
            return ABSENT if other else answer.upper()
        mentions = list(labelled.finditer(text))
        if len({mention[mention.lastindex or 0] for mention in mentions}) != 1:
            return ABSENT
        first = mentions[0]
        opens_with_it = not text[: first.start()].strip("* \n") and first.lastindex in (1, 2)
        return first[first.lastindex or 0] if opens_with_it or not denied.search(text) else ABSENT

    return choice
