"""What a labeller may answer on a criterion: pass or fail, a rating, or the better of a pair."""

from hashlib import sha256
from typing import NamedTuple

from oloproof.datasets.cells import parse_boolean, parse_number
from oloproof_projections.run.state import FAILED, PASSED, SCORED, RunState

ANSWER_COLUMNS = ("passed", "rating", "better")
"""A sheet has the one of these that fits its criterion."""


class Choice(NamedTuple):
    word: str
    key: str
    """Its shortcut. Empty if it has none."""
    title: str


def candidate_is_first(state: RunState, unit: int) -> bool:
    """Whether a labeller sees the candidate's answer as A. It is a coin toss for each pair, fixed
    by the run's sealed head, so that a sheet, the terminal and a collector all agree on it."""
    return bool(sha256(state.head + b"order %d" % unit).digest()[0] & 1)


class Choices:
    """Turns a labeller's word into the value that is stored, and back.

    The value is True or False, a rating, or a preference with 1 for the candidate.
    """

    def __init__(self, state: RunState, evaluator: int) -> None:
        self._state, self._column = state, state.verdicts[evaluator]
        info = state.started.evaluators[evaluator]
        self._scale, self.is_pair = info.scale, info.is_pairwise
        if self.is_pair:
            self.column, self.heading, self.wanted = "better", "What is better", "A, B or tie"
            self.listed = [
                Choice("a", "a", "A is better"),
                Choice("b", "b", "B is better"),
                Choice("tie", "t", "Tie"),
            ]
        elif scale := info.scale:
            self.column, self.heading = "rating", "What to rate"
            self.wanted = f"a whole number from {scale.low} to {scale.high}"
            levels = map(str, range(scale.low, scale.high + 1))
            self.listed = [Choice(level, level * (len(level) == 1), level) for level in levels]
        else:
            self.column, self.heading, self.wanted = "passed", "What passes", "pass or fail"
            self.listed = [Choice("pass", "p", "Pass"), Choice("fail", "f", "Fail")]

    def _first(self, unit: int) -> int:
        """The preference that answer A stands for."""
        return 1 if candidate_is_first(self._state, unit) else -1

    def value(self, word: str, unit: int) -> int:
        """A `ValueError` if the word is no answer."""
        word = word.strip().lower()
        if self._scale is None:
            return parse_boolean(word)
        if self.is_pair:
            return (("b", "tie", "a").index(word) - 1) * self._first(unit)
        levels = range(self._scale.low, self._scale.high + 1)
        return levels[levels.index(parse_number(word))]  # type: ignore[arg-type]

    def word(self, value: int, unit: int) -> str:
        if self._scale is None:
            return "pass" if value else "fail"
        return ("B", "tie", "A")[value * self._first(unit) + 1] if self.is_pair else str(value)

    def verdict(self, unit: int) -> int | None:
        """The evaluator's own value, if it gave one."""
        code = self._column.codes[unit]
        if code == SCORED:
            return int(self._column.scores[unit])
        return {PASSED: True, FAILED: False}.get(code)
