"""Deterministic checks on an output, or one field of it."""

import re
from collections.abc import Iterator
from decimal import Context, Decimal, localcontext
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta, structs

from oloproof.errors import ConfigError
from oloproof.evaluators.base import (
    FAILED,
    PASSED,
    Evaluator,
    ExecutedCase,
    Setup,
    Unreadable,
    Verdict,
)
from oloproof.evaluators.schemas import with_implied_types
from oloproof.values.equality import same_value
from oloproof.values.json import NotJson, from_json
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion

__all__ = ["Contains", "ExactMatch", "JsonSchema", "NumericMatch", "Regex", "output_at"]

REGEX_TIMEOUT_S = 2.0
BOOLEAN_FOR_NUMBER = "true and false are not the numbers 1 and 0"
_ARITHMETIC = Context(prec=50)
_FLOAT_ERROR = Decimal("1.000000001")
"""Widens a tolerance, so that 0.1 + 0.2 as a float is within 0.1 of 0.2."""
_JSON_NAMES = {dict: "an object", list: "a list", str: "text", type(None): "null"}


def as_text(value: Any) -> str:
    """Python's `str`, but "" for null, and with nested strings keeping their real characters:
    `repr` would turn a line break before a number into `\\n1`, and hide it from a pattern."""
    return value if isinstance(value, str) else "" if value is None else _nested(value)


def _nested(item: Any) -> str:
    if isinstance(item, dict):
        return "{" + ", ".join(f"{_nested(k)}: {_nested(v)}" for k, v in item.items()) + "}"
    if isinstance(item, list):
        return "[" + ", ".join(map(_nested, item)) + "]"
    return f"'{item}'" if isinstance(item, str) else str(item)


def _texts_in(value: Any) -> Iterator[str]:
    """The text of each single value, at any depth. An object's keys are not values."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(child)
    else:
        yield as_text(value)


def output_at(output: Any, path: str | None) -> Any:
    """The value at a dotted path. If there is none, `Unreadable` leaves the case missing."""
    value = lookup(output, path)
    if value is ABSENT:
        if isinstance(output, dict):
            instead = f"its keys are: {', '.join(list(output)[:20]) or 'none'}"
        else:
            instead = f"it is {_JSON_NAMES.get(type(output), 'a number or a boolean')}"
        raise Unreadable(f"the output has no field {path}; {instead}")
    return value


class FieldCheck(Evaluator, frozen=True, kw_only=True, dict=True):
    field: str | None = None


class AgainstExpected(FieldCheck, frozen=True, kw_only=True, dict=True):
    expected_field: str | None = None

    @property
    def expected_paths(self) -> tuple[str, ...]:
        path = self.field if self.expected_field is None else self.expected_field
        return (path,) if path else ()

    def reference(self, expected: Any) -> Any:
        """At `expected_field`; else at `field` if `expected` is an object; else all of it."""
        if expected is None:
            return ABSENT
        if self.expected_field is not None:
            return lookup(expected, self.expected_field)
        return lookup(expected, self.field) if isinstance(expected, dict) else expected

    def exclusion(self, row: Case) -> Exclusion | None:
        return Exclusion.no_expected if self.reference(row.expected) is ABSENT else None


class ExactMatch(AgainstExpected, frozen=True, kw_only=True, dict=True, tag="exact_match"):
    """Equal in kind and in value: 1921 is 1921.0, but neither "1" nor true is 1."""

    strip: bool = True
    casefold: bool = False

    REVISION: ClassVar[int] = 2

    def normalised(self, value: Any) -> Any:
        if isinstance(value, str):
            value = value.strip() if self.strip else value
            return value.casefold() if self.casefold else value
        return value

    def judge(self, case: ExecutedCase) -> Verdict:
        ours, theirs = output_at(case.output, self.field), self.reference(case.expected)
        if ours != theirs:
            return PASSED if self.normalised(ours) == self.normalised(theirs) else FAILED
        if type(ours) is str or same_value(ours, theirs):
            return PASSED
        return Verdict(passed=False, explanation=BOOLEAN_FOR_NUMBER)


class Contains(AgainstExpected, frozen=True, kw_only=True, dict=True, tag="contains"):
    """The expected text occurs in one of the output's values.

    An empty one, which anything holds, is excluded."""

    REVISION: ClassVar[int] = 2

    def exclusion(self, row: Case) -> Exclusion | None:
        wanted = self.reference(row.expected)
        if isinstance(wanted, list | dict):
            raise ConfigError(
                f"'{self.criterion}' looks for one text, but the expected value is "
                f"{_JSON_NAMES[type(wanted)]}. Point `expected_field` at a text."
            )
        return Exclusion.no_expected if wanted is ABSENT or wanted in (None, "") else None

    def judge(self, case: ExecutedCase) -> Verdict:
        output, wanted = output_at(case.output, self.field), self.reference(case.expected)
        if type(wanted) is float and wanted.is_integer():
            # 12.0 is 12, but must not be found inside 120 or 12.5.
            whole = re.compile(rf"(?<![\d.]){int(wanted)}(\.0+)?(?!\.?\d)")
            return PASSED if any(map(whole.search, _texts_in(output))) else FAILED
        wanted = as_text(wanted)
        if isinstance(output, str):
            return PASSED if wanted in output else FAILED
        return PASSED if any(wanted in text for text in _texts_in(output)) else FAILED


def _number(value: Any) -> Decimal | None:
    """A number, or text that is one as JSON writes it, with every digit kept."""
    try:
        parsed = from_json(value.encode()) if isinstance(value, str) else value
        return Decimal(str(value)) if type(parsed) in (int, float) else None
    except (NotJson, ArithmeticError):
        return None


class NumericMatch(AgainstExpected, frozen=True, kw_only=True, dict=True, tag="numeric_match"):
    """Within either tolerance of the expected number. An output that is no number fails."""

    tolerance: Annotated[float, Meta(ge=0)] = 0.0
    relative_tolerance: Annotated[float, Meta(ge=0)] = 0.0

    REVISION: ClassVar[int] = 2

    def exclusion(self, row: Case) -> Exclusion | None:
        wanted = self.reference(row.expected)
        if wanted is ABSENT or wanted is None:
            return Exclusion.no_expected
        if _number(wanted) is None:
            raise ConfigError(f"'{self.criterion}' needs a number to compare with, like 1234.5.")
        return None

    def judge(self, case: ExecutedCase) -> Verdict:
        ours = _number(output_at(case.output, self.field))
        theirs = _number(self.reference(case.expected))
        if ours is None or theirs is None:
            return FAILED
        if ours == theirs:
            return PASSED
        with localcontext(_ARITHMETIC):
            allowed = max(Decimal(self.tolerance), Decimal(self.relative_tolerance) * abs(theirs))
            return PASSED if allowed and abs(ours - theirs) <= allowed * _FLOAT_ERROR else FAILED


class Regex(FieldCheck, frozen=True, kw_only=True, dict=True, tag="regex"):
    """Python's `re.search`, with a time limit past which the case is missing.

    In an object or a list it searches each value. `no_match` guards against leaks, so it also
    searches the whole as text, keys included.
    """

    pattern: str
    pass_if: Literal["match", "no_match"] = "match"

    REVISION: ClassVar[int] = 2

    @cached_property
    def _compiled(self) -> Any:
        import regex

        try:
            re.compile(self.pattern)  # the syntax is Python's, of which `regex` is a superset
            return regex.compile(self.pattern)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise ConfigError(f"the pattern is not valid: {error}.", "pattern") from None

    def resolved(self, setup: Setup) -> Self:
        ready = super().resolved(setup)
        _ = ready._compiled
        return ready

    def _occurs_in(self, text: str) -> bool:
        try:
            # By position, which is twice as quick: no range, keep the GIL, no partial match.
            return bool(self._compiled.search(text, None, None, False, False, REGEX_TIMEOUT_S))
        except TimeoutError:
            raise Unreadable(
                f"the pattern took over {REGEX_TIMEOUT_S:g} s; remove its nested repetition"
            ) from None

    def judge(self, case: ExecutedCase) -> Verdict:
        value, wanted = output_at(case.output, self.field), self.pass_if == "match"
        if isinstance(value, dict | list):
            occurs = any(map(self._occurs_in, _texts_in(value))) or (
                not wanted and self._occurs_in(as_text(value))
            )
        else:
            occurs = self._occurs_in(as_text(value))
        return PASSED if occurs == wanted else FAILED


class JsonSchema(FieldCheck, frozen=True, kw_only=True, dict=True, tag="json_schema"):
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

    def judge(self, case: ExecutedCase) -> Verdict:
        value = output_at(case.output, self.field)
        for validator in self._validators:
            if not validator.is_valid(value):
                error = next(iter(validator.iter_errors(value)))
                return Verdict(passed=False, explanation=error.message[:500])
        return PASSED
