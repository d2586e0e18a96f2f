"""Our own form: a table or JSON rows, one row for each case and criterion."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from oloproof.datasets.cells import parse_boolean, parse_number
from oloproof.datasets.json_rows import read_json_rows
from oloproof.datasets.tables import TABLE_SUFFIXES, MissingColumn, fold, read_table
from oloproof.errors import ConfigError, nearest
from oloproof.importers.scores import Criterion, Replicate, ScoredCase, Scores, level
from oloproof.values.json import shown
from oloproof_events.run import MAX_REPLICATES

_COLUMNS = (
    *("case_id", "criterion", "passed", "score"),
    *("score_min", "score_max", "judge", "judge_version", "replicate"),
)
_ANSWER_COLUMNS = ("case_id", "input", "expected", "output")
_CRITERION = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,499}")


def read_native(path: Path) -> Scores:
    """A case with no row for a criterion is missing there, like one whose cells are blank."""
    # The table is the user's own statement of the suite, as a dataset is.
    scores = Scores(path.name, "oloproof", {}, {}, counted=True)
    drafts: dict[str, _CriterionDraft] = {}
    for row in _rows(path, _COLUMNS, required=("case_id", "criterion")):
        case_id, name = row.required("case_id"), row.required("criterion")
        if not _CRITERION.fullmatch(name):
            raise row.error(
                f"the criterion {shown(name)} cannot name a metric. "
                "Use up to 500 letters, digits, '_', '.' and '-', and start with a letter or digit."
            )
        # A slip in the name would split one criterion in two, so such names share a draft.
        key = name.lower().rstrip("._-")
        draft = drafts.get(key) or drafts.setdefault(key, _CriterionDraft(name, row))
        if case_id not in scores.cases:
            scores.cases[case_id] = ScoredCase([Replicate({})])
        replicates, number = scores.cases[case_id].replicates, row.replicate()
        if number > len(replicates):
            replicates += [Replicate({}) for _ in range(number - len(replicates))]
            scores.replicates = max(scores.replicates, number)
        replicates[number - 1].values[name] = draft.add(case_id, number, row)
    scores.criteria = {draft.name: draft.criterion() for draft in drafts.values()}
    for case in scores.cases.values():
        case.replicates[0].values = dict.fromkeys(scores.criteria) | case.replicates[0].values
    if scores.replicates > 1:
        level(scores)
    return scores


def attach_answers(scores: Scores, path: Path, aliases: Mapping[str, str] = {}) -> None:
    """Add the `input`, `expected` and `output` that a file gives for each `case_id`.

    `aliases` leads from the ids that stored runs show to those of `scores`.
    """
    if scores.replicates > 1:
        raise ConfigError(f"{path.name}: {scores.file} has several outputs a case. Drop --answers.")
    lines: dict[str, int] = {}
    for row in _rows(path, _ANSWER_COLUMNS, required=("case_id",)):
        case_id = row.required("case_id")
        case_id = aliases.get(case_id, case_id)
        if case_id not in scores.cases:
            raise row.error(f"{scores.file} has no case {shown(case_id)}. Correct or remove it.")
        if case_id in lines:
            raise row.error(f"{shown(case_id)} is also on line {lines[case_id]}. Keep one.")
        lines[case_id] = row.line
        case = scores.cases[case_id]
        case.input = row.cells.get("input", case.input)
        case.expected = row.cells.get("expected", case.expected)
        case.replicates[0].output = row.cells.get("output", case.replicates[0].output)


class _ScoreRow:
    """Reads a value alike from a table's cell and from JSON."""

    def __init__(self, file: str, line: int, cells: dict[str, Any], delimiter: str = ",") -> None:
        self.file = file
        self.line = line
        self.cells = cells
        self._delimiter = delimiter

    def text(self, column: str) -> str | None:
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise self.error(f"{column} is {shown(value)}. Write a single value.")
        return None if value is None else str(value).strip() or None

    def required(self, column: str) -> str:
        if (text := self.text(column)) is None:
            raise self.error(f"{column} is empty. Fill it in, or remove the row.")
        return text

    def boolean(self, column: str) -> Any:
        return self._parsed(column, parse_boolean)

    def number(self, column: str) -> Any:
        return self._parsed(column, lambda text: float(parse_number(text, self._delimiter)))

    def replicate(self) -> int:
        if "replicate" not in self.cells or (number := self.number("replicate")) is None:
            return 1
        if not (number.is_integer() and 1 <= number <= MAX_REPLICATES):
            raise self.error(f"replicate is {number:g}. Number them from 1 to {MAX_REPLICATES}.")
        return int(number)

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.file}:{self.line}: {message}")

    def _parsed(self, column: str, parse: Callable[[str], Any]) -> Any:
        text = self.text(column)
        try:
            return None if text is None else parse(text)
        except ValueError as error:
            raise self.error(f"in {column}, {error} Leave it blank if it is unknown.") from None


class _CriterionDraft:
    """What the rows so far say about one criterion."""

    def __init__(self, name: str, first: _ScoreRow) -> None:
        self.name = name
        self._facts: dict[str, tuple[Any, _ScoreRow]] = {"the spelling": (name, first)}
        self._lines: dict[tuple[str, int], int] = {}
        self._extremes: list[tuple[float, _ScoreRow]] = []

    def add(self, case_id: str, replicate: int, row: _ScoreRow) -> Any:
        if earlier := self._lines.get((case_id, replicate)):
            raise row.error(
                f"case {shown(case_id)} already has {self.name} on line {earlier}. "
                "Keep one row, or number the repeats in a column named replicate."
            )
        self._lines[case_id, replicate] = row.line
        passed, score = row.boolean("passed"), row.number("score")
        if passed is not None and score is not None:
            raise row.error("the row has both passed and score. Make them two criteria.")
        filled = "passed" if passed is not None else "score" if score is not None else None
        for fact, value in (
            ("the spelling", row.text("criterion")),
            ("the filled column", filled),
            ("score_min", row.number("score_min")),
            ("score_max", row.number("score_max")),
            ("judge", row.text("judge")),
            ("judge_version", row.text("judge_version")),
        ):
            if (
                value is not None
                and (first := self._facts.setdefault(fact, (value, row)))[0] != value
            ):
                raise row.error(
                    f"{fact} of {self.name} is {shown(value)} here, but {shown(first[0])} on "
                    f"line {first[1].line}. Use one throughout, or make them two criteria."
                )
        if score is None:
            return passed
        ordered = sorted([*self._extremes, (score, row)], key=lambda pair: pair[0])
        self._extremes = [ordered[0], ordered[-1]]
        return score

    def criterion(self) -> Criterion:
        facts = {fact: value for fact, (value, _) in self._facts.items()}
        low, high = facts.get("score_min"), facts.get("score_max")
        judge, version = facts.get("judge"), facts.get("judge_version")
        if facts.get("the filled column", "passed" if low is None else "score") == "passed":
            return Criterion("binary", None, judge, version)
        if low is None or high is None:
            raise self._facts["the spelling"][1].error(
                f"{self.name} is a score with no range. "
                "Give score_min and score_max on one of its rows."
            )
        if low >= high:
            raise self._facts["score_min"][1].error(
                f"score_min {low:g} is not below score_max {high:g}. Correct the range."
            )
        for score, row in self._extremes:
            if not low <= score <= high:
                raise row.error(
                    f"the score {score} is outside {low:g} to {high:g}. Correct it or the range."
                )
        return Criterion("score", (low, high), judge, version)


def _rows(path: Path, columns: Sequence[str], required: Sequence[str]) -> Iterator[_ScoreRow]:
    names = {fold(column): column for column in columns} | {column: column for column in columns}

    def known(key: str, line: int) -> str:
        if name := names.get(key) or names.get(fold(key)):
            return name
        fix = nearest(key[:100], columns) or f" Keep only {', '.join(columns)}."
        raise ConfigError(f"{path.name}:{line}: {shown(key)} is not a known column.{fix}")

    if path.suffix.lower() in TABLE_SUFFIXES:
        try:
            table = read_table(path, columns, required)
        except MissingColumn as error:
            raise ConfigError(f"{error} If another tool wrote this, export JSON instead.") from None
        for column in table.columns:
            known(column, table.line)
        for line, cells in table:
            filled = {column: cell for column, cell in cells.items() if cell}
            yield _ScoreRow(path.name, line, filled, table.delimiter)
        return
    for line, record in read_json_rows(path):
        if not isinstance(record, dict):
            raise ConfigError(f"{path.name}:{line}: the row is {shown(record)}. Write an object.")
        row = _ScoreRow(path.name, line, {known(key, line): value for key, value in record.items()})
        if len(row.cells) < len(record):
            raise row.error("two keys name the same column. Keep one.")
        yield row
