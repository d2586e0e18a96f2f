"""Deterministic checks on an output, or one field of it."""

from collections.abc import Iterable
from functools import cached_property
from math import isclose
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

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
from oloproof.values.json import NotJson, from_json
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

REGEX_TIMEOUT_S = 2.0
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


def output_at(output: Any, path: str | None) -> Any:
    value = lookup(output, path)
    if value is ABSENT:
        if isinstance(output, dict):
            found = f"its keys are: {', '.join(list(output)[:20]) or 'none'}"
        else:
            found = f"it is {_JSON_NAMES.get(type(output), 'a number or a boolean')}"
        raise Unreadable(f"the output has no field {path}; {found}")
    return value


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFKC", name).casefold()))


class FieldCheck(Evaluator, frozen=True, kw_only=True, dict=True):
    field: str | None = None


class AgainstExpected(FieldCheck, frozen=True, kw_only=True, dict=True):
    expected_field: str | None = None

    def reference(self, expected: Any) -> Any:
        """At `expected_field`; else at `field` if `expected` is an object; else all of it."""
        if expected is None:
            return ABSENT
        if self.expected_field is not None:
            return lookup(expected, self.expected_field)
        return lookup(expected, self.field) if isinstance(expected, dict) else expected

    def exclusion(self, row: Case) -> Exclusion | None:
        return Exclusion.no_expected if self.reference(row.expected) is ABSENT else None

    def survey(self, rows: Iterable[Case]) -> ValueKind:
        """Refuse a field that no row has, where some row has it spelt another way."""
        name = "field" if self.expected_field is None else "expected_field"
        path, alike = getattr(self, name), None
        for row in rows:
            if self.reference(row.expected) is not ABSENT:
                return self.value_kind
            keys = row.expected if path and isinstance(row.expected, dict) else ()
            alike = alike or next((key for key in keys if _letters(key) == _letters(path)), None)
        if alike:
            raise ConfigError(f"no row's `expected` has '{path}'. Did you mean '{alike}'?", name)
        return self.value_kind


class ExactMatch(AgainstExpected, frozen=True, kw_only=True, dict=True, tag="exact_match"):
    """Equal as Python values: 1921 equals 1921.0, but "1" is not 1."""

    strip: bool = True
    casefold: bool = False

    def normalised(self, value: Any) -> Any:
        if isinstance(value, str):
            value = value.strip() if self.strip else value
            return value.casefold() if self.casefold else value
        return value

    def judge(self, case: ExecutedCase) -> Verdict:
        ours, theirs = output_at(case.output, self.field), self.reference(case.expected)
        return (
            PASSED if ours == theirs or self.normalised(ours) == self.normalised(theirs) else FAILED
        )


class Contains(AgainstExpected, frozen=True, kw_only=True, dict=True, tag="contains"):
    """The expected text occurs in the output. An empty one, which anything holds, is excluded."""

    def exclusion(self, row: Case) -> Exclusion | None:
        wanted = self.reference(row.expected)
        if isinstance(wanted, list | dict):
            raise ConfigError(
                f"'{self.criterion}' looks for one text, but the expected value is "
                f"{_JSON_NAMES[type(wanted)]}. Point `expected_field` at a text."
            )
        return Exclusion.no_expected if wanted is ABSENT or wanted in (None, "") else None

    def judge(self, case: ExecutedCase) -> Verdict:
        text = as_text(output_at(case.output, self.field))
        return PASSED if as_text(self.reference(case.expected)) in text else FAILED


def _number(value: Any) -> float | None:
    """A number, or text that is one as JSON writes it."""
    try:
        value = from_json(value.encode()) if isinstance(value, str) else value
        return float(value) if type(value) in (int, float) else None
    except (NotJson, OverflowError):
        return None


class NumericMatch(AgainstExpected, frozen=True, kw_only=True, dict=True, tag="numeric_match"):
    """Within either tolerance of the expected number. An output that is no number fails."""

    tolerance: Annotated[float, Meta(ge=0)] = 0.0
    relative_tolerance: Annotated[float, Meta(ge=0)] = 0.0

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
        allowed = max(self.tolerance, self.relative_tolerance * abs(theirs))
        gap = abs(ours - theirs)
        return PASSED if gap <= allowed or isclose(gap, allowed) else FAILED


class Regex(FieldCheck, frozen=True, kw_only=True, dict=True, tag="regex"):
    """Python's `re.search`, with a time limit past which the case is missing."""

    pattern: str
    pass_if: Literal["match", "no_match"] = "match"

    @cached_property
    def _compiled(self) -> Any:
        import re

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

    def judge(self, case: ExecutedCase) -> Verdict:
        text = as_text(output_at(case.output, self.field))
        try:
            # By position, which is twice as quick: no range, keep the GIL, no partial match.
            found = self._compiled.search(text, None, None, False, False, REGEX_TIMEOUT_S)
        except TimeoutError:
            raise Unreadable(
                f"the pattern took over {REGEX_TIMEOUT_S:g} s; remove its nested repetition"
            ) from None
        return PASSED if (found is None) == (self.pass_if == "no_match") else FAILED


class JsonSchema(FieldCheck, frozen=True, kw_only=True, dict=True, tag="json_schema"):
    """Valid under draft 2020-12. `format` is not checked, and no `$ref` is ever fetched."""

    schema: dict[str, Any] | str

    @cached_property
    def _validator(self) -> Any:
        from jsonschema_rs import Draft202012Validator

        try:
            return Draft202012Validator(self.schema, validate_formats=False, offline=True)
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
        _ = ready._validator
        return ready

    def judge(self, case: ExecutedCase) -> Verdict:
        value = output_at(case.output, self.field)
        if self._validator.is_valid(value):
            return PASSED
        error = next(iter(self._validator.iter_errors(value)))
        return Verdict(passed=False, explanation=error.message[:500])
