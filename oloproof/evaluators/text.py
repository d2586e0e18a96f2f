"""Pass/fail checks on the answer in an output."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta, structs

from oloproof.errors import ConfigError
from oloproof.evaluators.base import FAILED, PASSED, ExecutedCase, Setup, Unreadable, Verdict
from oloproof.evaluators.comparing import (
    Match,
    OutputCheck,
    ReferenceCheck,
    as_text,
    kind_of,
    output_at,
)
from oloproof.evaluators.extraction import json_in, timed_search
from oloproof.evaluators.normalizing import canonical, with_texts
from oloproof.evaluators.schemas import with_implied_types
from oloproof.values.equality import same_value, value_key
from oloproof.values.json import from_json, shown
from oloproof.values.paths import ABSENT
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

if TYPE_CHECKING:
    from oloproof.evaluators.numbers import WrittenNumber

__all__ = ["Contains", "ExactMatch", "JsonSchema", "Length", "NumericMatch", "Regex", "output_at"]

BOOLEAN_FOR_NUMBER = "true and false are not the numbers 1 and 0"
_WIDENED = "the expected text ends in .0, as pandas writes whole numbers; use numeric_match"


def _texts_in(value: Any) -> Iterator[str]:
    """The text of each single value, at any depth. An object's keys are not values."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(child)
    else:
        yield as_text(value)


def _kind_fix(answer: Any, reference: Any) -> str:
    kinds = {kind_of(answer), kind_of(reference)}
    if isinstance(answer, dict | list):
        return "point `field` at the part to compare"
    if isinstance(reference, dict | list):
        return "add `extract: json`, or point `expected_field` at the part to compare"
    if kinds == {"text", "a number"}:
        return "use numeric_match, or declare the column's type in the dataset block"
    return "declare the column's type in the dataset block, or convert the output"


class ExactMatch(ReferenceCheck, frozen=True, kw_only=True, dict=True, tag="exact_match"):
    """Equal in kind and in value: 1921 is 1921.0, but neither "1" nor true is 1."""

    strip: bool = True
    casefold: bool = False

    REVISION: ClassVar[int] = 2
    MATCHES: ClassVar[tuple[Match, ...]] = ("any", "all", "set")

    @cached_property
    def compares_as_given(self) -> bool:
        """Whether it holds the whole of a field to one expected value, as for a class label."""
        return not (self.extract or self.expected_extract or self.match) and self.value is None

    @cached_property
    def _only_strips(self) -> bool:
        return self.strip and not (self.casefold or self.normalize)

    @cached_property
    def _as_numbers(self) -> "NumericMatch | None":
        """A number taken from a sentence has no kind of its own, so 18 equals "18.0"."""
        if "last_number" not in (self.extract, self.expected_extract) or self.match == "set":
            return None
        shared = {name: getattr(self, name) for name in ReferenceCheck.__struct_fields__}
        return NumericMatch(**shared)

    def normalised(self, value: Any) -> Any:
        if not isinstance(value, str):
            return with_texts(value, self.normalizer)
        if self.casefold:
            value = canonical(value).casefold()
        if self.normalize or not value.isascii():
            value = self.normalizer(value)
        return value.strip() if self.strip else value

    def exclusion(self, row: Case) -> Exclusion | None:
        if self.compares_as_given:
            return Exclusion.no_expected if self.reference_in(row.expected) is ABSENT else None
        if self._as_numbers:
            return self._as_numbers.exclusion(row)
        reference = self.reference(row.expected)
        lacking = reference is ABSENT or (self.match and reference is None)
        is_empty = reference == [] and self.match in ("any", "all")
        return Exclusion.no_expected if lacking or is_empty else None

    def judge(self, case: ExecutedCase) -> Verdict:
        if not self.compares_as_given:
            return self._as_numbers.judge(case) if self._as_numbers else super().judge(case)
        answer, reference = output_at(case.output, self.field), self.reference_in(case.expected)
        if type(answer) is not str or type(reference) is not str:
            return self._against_one(answer, reference)
        if answer == reference:
            return PASSED
        if self._only_strips and answer.isascii() and reference.isascii():
            is_equal = answer.strip() == reference.strip()
        else:
            is_equal = self.normalised(answer) == self.normalised(reference)
        if is_equal:
            return PASSED
        return self.misfit(_WIDENED) if ".0" in reference and reference == f"{answer}.0" else FAILED

    def check(self, answer: Any, expected: Any) -> Verdict:
        reference = self.reference(expected)
        if not self.match:
            return self._against_one(answer, reference)
        references = reference if isinstance(reference, list) else [reference]
        if self.match == "set" and answer is None:
            return FAILED
        if self.match == "set" and not isinstance(answer, list):
            raise Unreadable(
                f"`match: set` needs a list, but the output is {kind_of(answer)}; point `field` "
                "at the list, or add `extract: json`"
            )
        wants_whole = self.match != "set" and any(isinstance(each, list) for each in references)
        answers = answer if isinstance(answer, list) and not wants_whole else [answer]
        given, wanted = (
            {value_key(self.normalised(each)) for each in values}
            for values in (answers, references)
        )
        holds = {"any": bool(given & wanted), "all": given >= wanted, "set": given == wanted}
        if holds[self.match]:
            return PASSED
        shares_a_kind = set(map(kind_of, answers)) & set(map(kind_of, references))
        if shares_a_kind or not (answers and references):
            return FAILED
        return self._other_kind(answers[0], references[0])

    def _against_one(self, answer: Any, reference: Any) -> Verdict:
        if same_value(answer, reference):
            return PASSED
        if answer == reference:
            return Verdict(passed=False, explanation=BOOLEAN_FOR_NUMBER)
        if type(answer) is type(reference) or kind_of(answer) == kind_of(reference):
            is_equal = same_value(self.normalised(answer), self.normalised(reference))
            return PASSED if is_equal else FAILED
        if isinstance(reference, list) and answer is not None:
            raise ConfigError(
                f"the expected value of '{self.criterion}' is a list, but an output is "
                f"{kind_of(answer)}. Add `match: any` if any one of them will do. To compare two "
                "lists, point `field` at the output's list, or add `extract: json`."
            )
        return (
            FAILED if answer is None or reference is None else self._other_kind(answer, reference)
        )

    def _other_kind(self, answer: Any, reference: Any) -> Verdict:
        return self.misfit(
            f"the output is {kind_of(answer)}, but the expected value is {kind_of(reference)}; "
            + _kind_fix(answer, reference)
        )


class Contains(ReferenceCheck, frozen=True, kw_only=True, dict=True, tag="contains"):
    """The expected text occurs in one of the output's values.

    An empty one, which anything holds, is excluded."""

    REVISION: ClassVar[int] = 2

    def references(self, expected: Any) -> list[Any]:
        if type(reference := self.reference(expected)) is str:
            return [reference] if self.normalizer(reference) else []
        return [each for each in super().references(expected) if self.normalizer(as_text(each))]

    def check(self, answer: Any, expected: Any) -> Verdict:
        if type(answer) is str and type(reference := self.reference(expected)) is str:
            return PASSED if self.normalizer(reference) in self.normalizer(answer) else FAILED
        texts = list(map(self.normalizer, _texts_in(answer)))
        occurring = (self._occurs(wanted, texts) for wanted in self.references(expected))
        return PASSED if (all if self.match == "all" else any)(occurring) else FAILED

    def _occurs(self, wanted: Any, texts: list[str]) -> bool:
        if type(wanted) is float and wanted.is_integer():
            # 12.0 is 12, but must not be found inside 120 or 12.5.
            whole = re.compile(rf"(?<![\d.]){int(wanted)}(\.0+)?(?!\.?\d)")
            return any(map(whole.search, texts))
        wanted = self.normalizer(as_text(wanted))
        return any(wanted in text for text in texts)


class NumericMatch(ReferenceCheck, frozen=True, kw_only=True, dict=True, tag="numeric_match"):
    """Within either tolerance of the expected number. An output that is no number fails.

    One that passes on one reading and fails on another, as 50% does against 50, is missing.
    """

    tolerance: Annotated[float, Meta(ge=0)] = 0.0
    relative_tolerance: Annotated[float, Meta(ge=0)] = 0.0
    decimal_mark: Literal["point", "comma"] = "point"
    percent: Literal["points", "fraction"] | None = None
    """Whether 50% is 50 or 0.5, where the other side has no such sign."""

    REVISION: ClassVar[int] = 2

    @cached_property
    def _numbers(self) -> Any:
        """Imported when used, as its patterns take some milliseconds to compile."""
        from oloproof.evaluators import numbers

        return numbers

    def _expected_numbers(self, expected: Any) -> list["WrittenNumber"]:
        wanted = []
        for reference in self.references(expected):
            if (number := self._numbers.read_number(reference, self.decimal_mark)) is None:
                raise ConfigError(
                    f"'{self.criterion}' needs a number to compare with, like 1234.5. To take it "
                    "from a sentence, add `expected_extract: last_number`."
                )
            wanted.append(number)
        return wanted

    def exclusion(self, row: Case) -> Exclusion | None:
        return None if self._expected_numbers(row.expected) else Exclusion.no_expected

    def answer(self, output: Any) -> Any:
        """A number is not written out and read back, which would apply `decimal_mark` to it."""
        if self.extract == "last_number":
            value = output_at(output, self.field)
            if type(value) in (int, float):
                return value
        return super().answer(output)

    def _extracted(self, written: Any) -> Any:
        return written if type(written) in (int, float) else super()._extracted(written)

    def check(self, answer: Any, expected: Any) -> Verdict:
        given = self._numbers.read_number(answer, self.decimal_mark)
        if given is None:
            is_text = isinstance(answer, str)
            fix = "add `extract: last_number`" if is_text else "point `field` at the number"
            return FAILED if self.extract else self.misfit(f"the output is not a number; {fix}")
        outcomes = [
            self._numbers.agreement(
                given, wanted, self.percent, self.tolerance, self.relative_tolerance
            )
            for wanted in self._expected_numbers(expected)
        ]
        decisive = self.match != "all"
        if decisive not in outcomes and None in outcomes:
            raise Unreadable(
                f"{shown(answer)} is right on one reading and wrong on another; for a percentage "
                "set `percent` to points or fraction, and otherwise ask for plain digits"
            )
        return PASSED if (any if decisive else all)(outcomes) else FAILED


class Regex(OutputCheck, frozen=True, kw_only=True, dict=True, tag="regex"):
    """Python's `re.search`, with a time limit past which the case is missing.

    In an object or a list it searches each value. `no_match` guards against leaks, so it also
    searches the whole as text, keys included.
    """

    pattern: str
    pass_if: Literal["match", "no_match"] = "match"

    REVISION: ClassVar[int] = 2

    @cached_property
    def _search(self) -> Callable[[str], Any]:
        return timed_search(canonical(self.pattern), "pattern")

    @property
    def may_time_out(self) -> bool:
        return True

    def resolved(self, setup: Setup) -> Self:
        ready = super().resolved(setup)
        _ = ready._search
        return ready

    def _occurs_in(self, text: str) -> bool:
        normalised = self.normalizer(text)
        # A pattern that guards against combining marks must still see them.
        also_as_given = self.pass_if == "no_match" and normalised != text
        return bool(self._search(normalised) or (also_as_given and self._search(text)))

    def check(self, answer: Any, expected: Any) -> Verdict:
        wanted = self.pass_if == "match"
        if isinstance(answer, dict | list):
            occurs = any(map(self._occurs_in, _texts_in(answer))) or (
                not wanted and self._occurs_in(as_text(answer))
            )
        else:
            occurs = self._occurs_in(as_text(answer))
        return PASSED if occurs == wanted else FAILED


class Length(OutputCheck, frozen=True, kw_only=True, dict=True, tag="length"):
    """Passes from `min` to `max`. With neither, the length is a score that has no bounds."""

    unit: Literal["characters", "words", "lines", "items"] = "characters"
    min: Annotated[int, Meta(ge=0)] | None = None
    max: Annotated[int, Meta(ge=0)] | None = None

    REFUSED: ClassVar[dict[str, str]] = {"pass_at": "Give a length its `min` or its `max`."}

    def __post_init__(self) -> None:
        if self.max is not None and (self.min or 0) > self.max:
            raise ConfigError("`min` is above `max`, so nothing could pass.", "min")

    @property
    def value_kind(self) -> ValueKind:
        return ValueKind.score if self.min is None and self.max is None else ValueKind.binary

    def _length(self, answer: Any) -> int:
        if self.unit == "items":
            if not isinstance(answer, list):
                raise Unreadable(f"the output is {kind_of(answer)}; point `field` at a list")
            return len(answer)
        text = self.normalizer(self.text_of(answer))
        if self.unit == "characters":
            return len(text)
        return len(text.split() if self.unit == "words" else text.splitlines())

    def check(self, answer: Any, expected: Any) -> Verdict:
        length = self._length(answer)
        if self.value_kind is ValueKind.score:
            return Verdict(score=length)
        if (self.min or 0) <= length and (self.max is None or length <= self.max):
            return PASSED
        return Verdict(passed=False, explanation=f"it has {length} {self.unit}")


class JsonSchema(OutputCheck, frozen=True, kw_only=True, dict=True, tag="json_schema"):
    """Valid under draft 2020-12. `format` is not checked, and no `$ref` is ever fetched."""

    schema: dict[str, Any] | str

    REVISION: ClassVar[int] = 2

    @cached_property
    def _validators(self) -> list[Any]:
        """The schema as written always applies, since under `not` a stricter part is looser."""
        from jsonschema_rs import Draft202012Validator

        def compiled(schema: Any) -> Any:
            return Draft202012Validator(schema, validate_formats=False, offline=True)

        try:
            written, stricter = compiled(self.schema), with_implied_types(self.schema)
            return [written] if stricter == self.schema else [written, compiled(stricter)]
        except ValueError as error:
            raise ConfigError(
                f"the schema is not valid: {str(error).splitlines()[0]}. A `$ref` may point only "
                "inside the schema.",
                "schema",
            ) from None

    def resolved(self, setup: Setup) -> Self:
        ready = super().resolved(setup)
        if isinstance(self.schema, str):
            try:
                schema = from_json((setup.root / self.schema).read_text("utf-8-sig").encode())
            except (OSError, ValueError) as error:
                raise ConfigError(f"cannot read {self.schema}: {error}", "schema") from None
            if not isinstance(schema, dict):
                raise ConfigError(f"{self.schema} must hold a JSON object.", "schema")
            ready = structs.replace(ready, schema=schema)
        _ = ready._validators
        return ready

    def _fault(self, value: Any) -> str | None:
        for validator in self._validators:
            if not validator.is_valid(value):
                return str(next(iter(validator.iter_errors(value))).message[:500])
        return None

    def check(self, answer: Any, expected: Any) -> Verdict:
        if not self.normalize and self._fault(answer) is None:
            return PASSED
        if (fault := self._fault(with_texts(answer, self.normalizer))) is None:
            return PASSED
        if (
            not self.extract
            and isinstance(answer, str)
            and isinstance(json_in(answer), dict | list)
        ):
            return self.misfit("the output is JSON written as text; add `extract: json`")
        return Verdict(passed=False, explanation=fault)
