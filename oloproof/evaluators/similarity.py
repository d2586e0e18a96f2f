"""Scores from 0 to 1 for how near an answer is to its reference."""

import string
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sized
from functools import cache
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from oloproof.errors import ConfigError
from oloproof.evaluators.base import Unreadable, Verdict
from oloproof.evaluators.comparing import Match, ReferenceCheck, kind_of, plain_text
from oloproof.evaluators.normalizing import with_texts, without_articles
from oloproof.values.equality import same_value, value_key
from oloproof.values.paths import ABSENT
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

__all__ = ["ChrF", "EditSimilarity", "JsonFields", "RougeL", "SetF1", "TokenF1"]

_ROUNDING = 1e-12
_MAX_ALIGNMENT = 10**10
"""The product of two lengths that takes about a second to align."""
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CHRF_ORDER, _CHRF_BETA = 6, 2


class ReferenceScore(ReferenceCheck, frozen=True, kw_only=True, dict=True):
    """A mean score; or, with `pass_at`, the rate of scores that reach it."""

    pass_at: Annotated[float, Meta(gt=0, le=1)] | None = None

    @property
    def value_kind(self) -> ValueKind:
        return ValueKind.score if self.pass_at is None else ValueKind.binary

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def scored(self, score: float, remark: str | None = None) -> Verdict:
        if self.pass_at is None:
            return Verdict(score=score, explanation=remark)
        if score >= self.pass_at - _ROUNDING:
            return Verdict(passed=True, explanation=remark)
        return Verdict(passed=False, explanation=remark or f"the score is {score:.4g}")


class TextScore(ReferenceScore, frozen=True, kw_only=True, dict=True):
    """Against several references, `any` takes the best score and `all` the worst."""

    def texts(self, answer: Any, expected: Any) -> list[str]:
        """The answer, then each reference, as they are compared."""
        texts = [self.text_of(answer), *map(plain_text, self.references(expected))]
        return list(map(self.normalizer, texts))

    def combined(self, scores: list[float]) -> Verdict:
        return self.scored(min(scores) if self.match == "all" else max(scores))

    def check(self, answer: Any, expected: Any) -> Verdict:
        text, *references = self.texts(answer, expected)
        return self.combined([self.similarity(text, reference) for reference in references])

    def similarity(self, text: str, reference: str) -> float:
        raise NotImplementedError


def _f1(shared: int, given: Sized, wanted: Sized) -> float:
    """Two empty collections agree."""
    return 2 * shared / (len(given) + len(wanted)) if given or wanted else 1.0


def _shared(given: list[str], wanted: list[str]) -> int:
    """How many items are in both, counting repeats."""
    distinct = set(given)
    common = distinct.intersection(wanted)
    if not common or len(distinct) == len(given):
        return len(common)
    ours, theirs = Counter(given), Counter(wanted)
    return sum(map(min, map(ours.__getitem__, common), map(theirs.__getitem__, common)))


@cache
def _distances() -> Any:
    from rapidfuzz import distance

    return distance


def _check_alignable(one: Sized, other: Sized) -> None:
    if len(one) * len(other) > _MAX_ALIGNMENT:
        raise Unreadable("the texts are too long to align; use token_f1 or chrf")


class TokenF1(TextScore, frozen=True, kw_only=True, dict=True, tag="token_f1"):
    """SQuAD's F1: words in common, whatever their case, less ASCII punctuation and articles."""

    def similarity(self, text: str, reference: str) -> float:
        given, wanted = (
            without_articles(each.lower().translate(_NO_PUNCTUATION)).split()
            for each in (text, reference)
        )
        return _f1(_shared(given, wanted), given, wanted)


class EditSimilarity(TextScore, frozen=True, kw_only=True, dict=True, tag="edit_similarity"):
    """1, less the Levenshtein distance over the length of the longer text."""

    def similarity(self, text: str, reference: str) -> float:
        _check_alignable(text, reference)
        return float(_distances().Levenshtein.normalized_similarity(text, reference))


@cache
def _word_finder() -> Callable[[str], list[str]]:
    """In a script that is written without spaces, each character counts as a word."""
    import regex

    unspaced = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    letters = r"[\p{L}\p{M}\p{N}]"
    pattern = regex.compile(rf"(?V1)[{letters}&&{unspaced}]\p{{M}}*|[{letters}--{unspaced}]+")
    ascii_gaps = {code: " " for code in range(128) if not chr(code).isalnum()}
    return lambda text: (
        text.translate(ascii_gaps).split() if text.isascii() else pattern.findall(text)
    )


def rouge_words(text: str) -> list[str]:
    """On ASCII, the tokens of the rouge-score package, which drops every other letter."""
    return _word_finder()(text.lower())


class RougeL(TextScore, frozen=True, kw_only=True, dict=True, tag="rouge_l"):
    """The F1 of the longest common subsequence of words, with no stemming."""

    def similarity(self, text: str, reference: str) -> float:
        given, wanted = rouge_words(text), rouge_words(reference)
        if not (given and wanted):
            return 0.0
        _check_alignable(given, wanted)
        return _f1(_distances().LCSseq.similarity(given, wanted), given, wanted)


class ChrF(TextScore, frozen=True, kw_only=True, dict=True, tag="chrf"):
    """sacreBLEU's sentence chrF with its defaults, divided by 100."""

    def similarity(self, text: str, reference: str) -> float:
        text, reference = "".join(text.split()), "".join(reference.split())
        orders = min(_CHRF_ORDER, len(text), len(reference))
        given, wanted = list(text), list(reference)
        precision = recall = 0.0
        for order in range(orders):
            if order:
                given = list(map(str.__add__, given, text[order:]))
                wanted = list(map(str.__add__, wanted, reference[order:]))
            shared = _shared(given, wanted)
            precision += shared / len(given)
            recall += shared / len(wanted)
        if not precision:
            return 0.0
        weight = _CHRF_BETA**2
        return min(1.0, (1 + weight) * precision * recall / (weight * precision + recall) / orders)


class StructureScore(ReferenceScore, frozen=True, kw_only=True, dict=True):
    """Compares a list with a list, or an object with an object."""

    MATCHES: ClassVar[tuple[Match, ...]] = ()
    SHAPE: ClassVar[type]
    SHAPE_FIX: ClassVar[str]

    def exclusion(self, row: Case) -> Exclusion | None:
        reference = self.reference(row.expected)
        if reference is ABSENT or reference is None or reference == {}:
            return Exclusion.no_expected
        if not isinstance(reference, self.SHAPE):
            raise ConfigError(
                f"'{self.criterion}' compares with {kind_of(self.SHAPE())}, but the expected value "
                f"is {kind_of(reference)}. Point `expected_field` at one, or {self.SHAPE_FIX}."
            )
        return None

    def check(self, answer: Any, expected: Any) -> Verdict:
        if isinstance(answer, self.SHAPE):
            reference = with_texts(self.reference(expected), self.normalizer)
            return self.compare(with_texts(answer, self.normalizer), reference)
        cause = f"the output is {kind_of(answer)}, but {kind_of(self.SHAPE())} is needed"
        if answer is None or self.extract == "json":
            return self.misfit(f"{cause}; point `field` at it")
        raise Unreadable(f"{cause}; point `field` at it, or add `extract: json`")

    def compare(self, answer: Any, reference: Any) -> Verdict:
        raise NotImplementedError


class SetF1(StructureScore, frozen=True, kw_only=True, dict=True, tag="set_f1"):
    """The F1 of two lists as sets, as for the labels of a multi-label classifier."""

    SHAPE: ClassVar[type] = list
    SHAPE_FIX: ClassVar[str] = "`split` the column in the dataset block"

    def compare(self, answer: Any, reference: Any) -> Verdict:
        given: set[Hashable] = set(map(value_key, answer))
        wanted = set(map(value_key, reference))
        if given and wanted and set(map(kind_of, answer)).isdisjoint(map(kind_of, reference)):
            return self.misfit(
                f"the output's items are {kind_of(answer[0])}, but the expected ones are "
                f"{kind_of(reference[0])}; declare the column's type, or convert the output"
            )
        return self.scored(_f1(len(given & wanted), given, wanted))


def _fields(answer: Any, reference: dict[str, Any], prefix: str) -> Iterator[tuple[str, bool]]:
    """The path of each expected field, and whether the answer has it right."""
    for key, wanted in reference.items():
        given = answer.get(key, ABSENT) if isinstance(answer, dict) else ABSENT
        if isinstance(wanted, dict) and wanted:
            yield from _fields(given, wanted, f"{prefix}{key}.")
        else:
            yield prefix + key, same_value(given, wanted)


class JsonFields(StructureScore, frozen=True, kw_only=True, dict=True, tag="json_fields"):
    """The share of the expected object's fields, at any depth, that the output has right."""

    SHAPE: ClassVar[type] = dict
    SHAPE_FIX: ClassVar[str] = "add `expected_extract: json`"

    def compare(self, answer: Any, reference: Any) -> Verdict:
        fields = list(_fields(answer, reference, ""))
        wrong = [path for path, is_right in fields if not is_right]
        if answer.keys().isdisjoint(reference):
            return self.misfit("the output has none of the expected fields; point `field` at them")
        remark = f"wrong: {', '.join(wrong[:50])}" if wrong else None
        return self.scored((len(fields) - len(wrong)) / len(fields), remark)
