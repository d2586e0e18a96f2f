"""Which columns of a file are the input, the reference and the output, going by their names."""

import re
from itertools import islice
from pathlib import Path

from oloproof.datasets.reading import file_rows
from oloproof.datasets.rows import WantedColumns
from oloproof.datasets.source import PARTS_WITH_OUTPUT, DatasetSource
from oloproof.datasets.tables import fold

_SAMPLE = 200
_USUAL_NAMES = {
    "id": ("case_id", "test_id", "uid", "qid", "question_id"),
    "input": (
        *("question", "query", "prompt", "messages", "user_input", "instruction", "problem"),
        *("text", "message", "utterance", "sentence", "review", "ticket"),
    ),
    "expected": (
        *("expected_output", "expected_answer", "expected_label", "expected_response"),
        *("reference", "reference_answer", "ground_truth", "gold", "ideal", "target", "label"),
    ),
    "output": ("actual_output", "actual", "model_output", "prediction", "predicted"),
}
_REPLIES = ("response", "completion", "reply", "answer")
"""Each is the output if another column is the reference, and otherwise may be the reference."""
_CLASSES = ("intent", "category", "class", "sentiment")
_WORD_BREAK = re.compile(r"[\s_-]+|(?<=[a-z])(?=[A-Z])")


def column_names(path: Path) -> list[str]:
    """A table's header, or the keys of a file's first rows."""
    rows = file_rows(path, DatasetSource(path=path.name), WantedColumns(PARTS_WITH_OUTPUT, []))
    if rows.columns is not None:
        return [name for name in rows.columns if name]
    first = (row for _, row in islice(rows.rows, _SAMPLE) if isinstance(row, dict))
    return list(dict.fromkeys(key for row in first for key in row))


def ending_like(part: str, names: list[str]) -> list[str]:
    """The columns whose last word is a usual name of this part, as in `Ticket ID`."""
    usual = {part, *_USUAL_NAMES[part]}
    return [name for name in names if _WORD_BREAK.split(name.strip())[-1].casefold() in usual]


def guessed_columns(names: list[str], given: dict[str, str]) -> dict[str, str]:
    """By part of a case, its column. A part with columns of its own name maps to itself."""
    roots = {name.partition(".")[0] for name in names}
    own = {part: part for part in _USUAL_NAMES if part in roots and part not in given.values()}
    columns = own | given

    def choose(part: str, usual: tuple[str, ...]) -> None:
        free = {fold(name): name for name in names if name not in columns.values()}
        if name := next((free[fold(one)] for one in usual if fold(one) in free), None):
            columns.setdefault(part, name)

    for part, usual in _USUAL_NAMES.items():
        choose(part, usual)
    choose("output", _REPLIES if "expected" in columns else _REPLIES[:-1])
    choose("expected", ("answer", *_CLASSES))
    return columns
