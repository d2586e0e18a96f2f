"""How each case of one run fared, from its verdicts alone. No content is read."""

from array import array
from collections.abc import Container
from math import isnan
from statistics import fmean

from oloproof.report.cases.view import Tag
from oloproof_events.vocabulary import ValueKind
from oloproof_projections.journal.labels import PREFERRED
from oloproof_projections.run.state import (
    ERRORED,
    EXCLUDED,
    FAILED,
    PASSED,
    SCORED,
    TIMED_OUT,
    UNJUDGED,
    UNREADABLE,
    UNRUN,
    RunState,
)


class Scorecard:
    """A case counts once, however many replicates it has."""

    def __init__(self, state: RunState) -> None:
        self.state, self._width = state, state.started.replicates
        self.columns = {
            evaluator.criterion: column
            for evaluator, column in zip(state.started.evaluators, state.verdicts, strict=False)
            if state.started.against
            or not evaluator.is_pairwise  # those judge in a run of their own
        }
        self._outcome_tags: dict[tuple[bytes, ...], list[Tag]] = {}
        self.scored = [name for name, of in self.columns.items() if of.kind is ValueKind.score]
        """The criteria that give a score. A ranking's scores are content, so they are not here."""

    def units(self, case: int) -> range:
        return range(case * self._width, (case + 1) * self._width)

    def cases_of(self, units: list[int]) -> list[int]:
        return units if self._width == 1 else list(dict.fromkeys(u // self._width for u in units))

    def with_code(self, column: bytearray, codes: Container[int]) -> list[int]:
        return self.cases_of([unit for unit, code in enumerate(column) if code in codes])

    def flaky(self) -> list[int]:
        """The cases that both passed and failed one criterion."""
        flaky: set[int] = set()
        for column in self.columns.values() if self._width > 1 else ():
            passed, failed = (self.with_code(column.codes, [code]) for code in (PASSED, FAILED))
            flaky |= {*passed} & {*failed}
        return sorted(flaky)

    def mean(self, values: "array[float]", case: int) -> float | None:
        if self._width == 1:
            return None if isnan(values[case]) else values[case]
        known = [values[unit] for unit in self.units(case) if not isnan(values[unit])]
        return fmean(known) if known else None

    def means(self, values: "array[float]") -> dict[int, float]:
        """By case, for the cases that have a value."""
        if self._width == 1:
            return {case: value for case, value in enumerate(values) if value == value}
        means = ((case, self.mean(values, case)) for case in range(len(self.state.ids)))
        return {case: mean for case, mean in means if mean is not None}

    def _own(self, column: bytearray, case: int) -> bytearray:
        return column[case * self._width : (case + 1) * self._width]

    def answer(self, criterion: str, case: int, replicate: int) -> str | None:
        """The evaluator's verdict in the words of a person's label, if it gave one."""
        column, unit = self.columns[criterion], self.units(case)[replicate]
        if column.codes[unit] != SCORED or criterion not in self.scored:
            return {PASSED: "pass", FAILED: "fail"}.get(column.codes[unit])
        grade = round(column.scores[unit])
        return PREFERRED[grade] if self.state.started.against else str(grade)

    def telling_unit(self, case: int) -> int:
        """The first replicate whose call or verdict failed, or else the first."""
        units = self.units(case)
        for unit in units if self._width > 1 else ():
            verdicts = (column.codes[unit] for column in self.columns.values())
            if self.state.calls[unit] in (ERRORED, TIMED_OUT) or FAILED in verdicts:
                return unit
        return units[0]

    def figure(self, criterion: str, case: int) -> str:
        """Such as "failed", "2 of 3 passed" or "0.42"."""
        column = self.columns[criterion]
        codes = self._own(column.codes, case)
        if self.state.started.against and (side := self.answer(criterion, case, 0)):
            return side if side == "tie" else f"prefers the {side}"
        if criterion in self.scored and (mean := self.mean(column.scores, case)) is not None:
            return f"{mean:.3g}" if abs(mean) < 100 else f"{mean:,.1f}"
        if PASSED not in codes and FAILED not in codes:
            return "excluded" if max(codes) >= EXCLUDED else "no verdict"
        if self._width > 1:
            return f"{codes.count(PASSED)} of {self._width} passed"
        return "passed" if PASSED in codes else "failed"

    def tags(self, case: int) -> list[Tag]:
        """What went wrong, and then each score."""
        own = slice(case * self._width, (case + 1) * self._width)
        codes = bytes(self.state.calls[own]), *(bytes(c.codes[own]) for c in self.columns.values())
        if codes not in self._outcome_tags:
            self._outcome_tags[codes] = self._outcome(*codes)
        scores = [
            Tag("none", f"{name} {self.figure(name, case)}")
            for name in self.scored
            if self.mean(self.columns[name].scores, case) is not None
        ]
        return self._outcome_tags[codes] + scores or [Tag("none", "answered")]

    def _outcome(self, calls: bytes, *verdicts: bytes) -> list[Tag]:
        tags = []

        def tag(tone: str, words: str, count: int) -> None:
            if count:
                tags.append(Tag(tone, words + f" ({count} of {self._width})" * (self._width > 1)))

        tag("unsure", "call failed", calls.count(ERRORED))
        tag("unsure", "timed out", calls.count(TIMED_OUT))
        tag("none", "not run", calls.count(UNRUN))
        for name, codes in zip(self.columns, verdicts, strict=True):
            tag("fail", f"failed {name}", codes.count(FAILED))
            tag("unsure", f"no verdict on {name}", codes.count(UNREADABLE))
        if not tags and any(UNJUDGED in codes for codes in verdicts):
            return [Tag("none", "not judged")]
        return tags or [Tag("pass", "passed")] * any(PASSED in codes for codes in verdicts)
