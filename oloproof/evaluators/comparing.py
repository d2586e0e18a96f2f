"""The one step between an output and its comparison, which every text evaluator takes.

It finds the answer in the output (`field`, `extract`), the references in the row (`expected_field`,
`expected_extract`, `value`, `match`), and removes what is not to count (`normalize`).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from oloproof.errors import ConfigError
from oloproof.evaluators.base import Evaluator, ExecutedCase, Setup, Unreadable, Verdict
from oloproof.evaluators.extraction import Extract, RegexExtract, extractor, json_in
from oloproof.evaluators.normalizing import Normalization, canonical, normalizer
from oloproof.values.json import listed_keys
from oloproof.values.paths import ABSENT, lookup
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

Match = Literal["any", "all", "set"]

_KINDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    type(None): "null",
    bool: "a boolean",
    int: "a number",
    float: "a number",
}


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "text")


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


def plain_text(value: Any) -> str:
    """A single value as text, with 12.0 as 12, since pandas widens a column that has gaps."""
    return str(int(value)) if type(value) is float and value.is_integer() else as_text(value)


def output_at(output: Any, path: str | None) -> Any:
    """The value at a dotted path. If there is none, `Unreadable` leaves the case missing."""
    value = lookup(output, path)
    if value is ABSENT:
        if isinstance(output, dict):
            instead = f"its keys are: {listed_keys(output)}"
        else:
            instead = f"it is {kind_of(output)}"
        raise Unreadable(f"the output has no field {path}; {instead}")
    return value


def _json_at(value: Any, path: str | None) -> Any:
    """The path runs through the first text that it meets, which is read as JSON."""
    parts = path.split(".") if path else []
    for depth in range(len(parts) + 1):
        if isinstance(value, str):
            inner = json_in(value)
            if depth and depth == len(parts) and not isinstance(inner, dict | list):
                return value  # It is a field of what was JSON already.
            return lookup(inner, ".".join(parts[depth:]) or None)
        if depth < len(parts):
            value = lookup(value, parts[depth])
    return value


class OutputCheck(Evaluator, frozen=True, kw_only=True, dict=True):
    """Judges the answer in an output. Where `extract` finds none, the case fails."""

    field: str | None = None
    extract: Extract | None = None
    normalize: tuple[Normalization, ...] = ()

    @cached_property
    def _extractor(self) -> Callable[[str], Any] | None:
        return extractor(self.extract, "extract") if self.extract else None

    @cached_property
    def normalizer(self) -> Callable[[str], str]:
        return normalizer(self.normalize)

    @property
    def may_time_out(self) -> bool:
        return isinstance(self.extract, RegexExtract)

    def resolved(self, setup: Setup) -> Self:
        ready = super().resolved(setup)
        _ = ready._extractor
        return ready

    def answer(self, output: Any) -> Any:
        """`ABSENT` if there is nothing to extract."""
        if self._extractor is None:
            return output_at(output, self.field)
        if self.extract == "json":
            return _json_at(output, self.field)
        return self._extractor(canonical(self.text_of(output_at(output, self.field))))

    def text_of(self, answer: Any) -> str:
        if isinstance(answer, dict | list):
            raise Unreadable(
                f"the output is {kind_of(answer)}, but text is needed; point `field` at the text"
            )
        return plain_text(answer)

    def judge(self, case: ExecutedCase) -> Verdict:
        answer = self.answer(case.output)
        return self.nothing_extracted() if answer is ABSENT else self.check(answer, case.expected)

    def check(self, answer: Any, expected: Any) -> Verdict:
        raise NotImplementedError

    def nothing_extracted(self) -> Verdict:
        return self.misfit("`extract` finds nothing in the output; check it, and `field`")

    def misfit(self, cause: str) -> Verdict:
        """A failure that may be the settings' fault. A run says so if there is no other verdict."""
        if self.value_kind is ValueKind.binary:
            return Verdict(passed=False, explanation=cause, misfit=True)
        return Verdict(score=(self.value_range or (0.0,))[0], explanation=cause, misfit=True)


class ReferenceCheck(OutputCheck, frozen=True, kw_only=True, dict=True):
    """Compares the answer with one reference, or with each in a list."""

    expected_field: str | None = None
    expected_extract: Extract | None = None
    match: Match | None = None
    value: Any = None

    MATCHES: ClassVar[tuple[Match, ...]] = ("any", "all")

    def __post_init__(self) -> None:
        if self.value is not None and self.expected_field is not None:
            raise ConfigError("`value` stands in for `expected_field`. Keep one.", "value")
        if self.match and self.match not in self.MATCHES:
            options = " or ".join(self.MATCHES)
            fix = f"Use {options}." if options else "Remove it."
            raise ConfigError(f"{self.yaml_type} cannot take `match: {self.match}`. {fix}", "match")

    @cached_property
    def _expected_extractor(self) -> Callable[[str], Any] | None:
        extract = self.expected_extract
        return extractor(extract, "expected_extract") if extract else None

    @property
    def expected_paths(self) -> tuple[str, ...]:
        path = self.field if self.expected_field is None else self.expected_field
        return (path,) if path and self.value is None else ()

    def resolved(self, setup: Setup) -> Self:
        ready = super().resolved(setup)
        _ = ready._expected_extractor
        return ready

    def reference(self, expected: Any) -> Any:
        """`value`; else at `expected_field`; else at `field` in an object; else all `expected`."""
        if self.expected_extract:
            return self._extracted_reference(expected)
        return self.reference_in(expected) if self.value is None else self.value

    def reference_in(self, expected: Any) -> Any:
        if expected is None:
            return ABSENT
        if self.expected_field is not None:
            return lookup(expected, self.expected_field)
        return lookup(expected, self.field) if isinstance(expected, dict) else expected

    def _extracted_reference(self, expected: Any) -> Any:
        written = expected if self.value is None else self.value
        path = self.expected_field
        if path is None and self.value is None and isinstance(written, dict):
            path = self.field
        if written is None:
            return ABSENT
        if self.expected_extract == "json" and isinstance(written, str):
            parsed = self._extracted(written)
            return lookup(parsed, path or (self.field if isinstance(parsed, dict) else None))
        written = lookup(written, path)
        if isinstance(written, list):
            return list(map(self._extracted, written))
        return ABSENT if written is ABSENT or written is None else self._extracted(written)

    def _extracted(self, written: Any) -> Any:
        assert self._expected_extractor
        if self.expected_extract == "json" and not isinstance(written, str):
            return written
        try:
            is_single = not isinstance(written, dict | list)
            part = self._expected_extractor(canonical(plain_text(written))) if is_single else ABSENT
        except Unreadable as error:
            raise ConfigError(
                f"in the `expected_extract` of '{self.criterion}', {error}."
            ) from None
        if part is ABSENT:
            raise ConfigError(
                f"the `expected_extract` of '{self.criterion}' finds nothing in the expected "
                f"value, which is {kind_of(written)}. Correct the row, or `expected_field`."
            )
        return part

    def references(self, expected: Any) -> list[Any]:
        """The single values to compare with. If there are none, the row is excluded."""
        reference = self.reference(expected)
        if isinstance(reference, list) and not self.match:
            raise self.list_without_match()
        listed = reference if isinstance(reference, list) else [reference]
        for each in listed:
            if isinstance(each, dict | list):
                raise ConfigError(
                    f"'{self.criterion}' compares with text or a number, but the expected value is "
                    f"{kind_of(each)}. Point `expected_field` at the part to compare with."
                )
        return [each for each in listed if each is not ABSENT and each is not None]

    def list_without_match(self) -> ConfigError:
        return ConfigError(
            f"the expected value of '{self.criterion}' is a list. Add `match: any` if any one of "
            "them will do, or `match: all` if each is needed."
        )

    def exclusion(self, row: Case) -> Exclusion | None:
        return None if self.references(row.expected) else Exclusion.no_expected
