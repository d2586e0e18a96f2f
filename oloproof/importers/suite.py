"""The suite that imported files are about: its size, its fingerprints and its stored ids."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from oloproof.datasets.ids import ID_DIGITS, keyed_id
from oloproof.datasets.reading import read_dataset
from oloproof.errors import ConfigError
from oloproof.importers.scores import MAX_ABSENT, ScoredCase, Scores, unscored_case
from oloproof_events.keys import ProjectKey

_sorted_json = json.Encoder(order="sorted").encode
_GENERATED = re.compile(f"[0-9a-f]{{{ID_DIGITS}}}")
"""The id of a dataset's row that has none."""
_NOT_A_WORD = re.compile(r"[\W_]+")
# Fewer letters and digits than these can be shared by chance.
_SHORTEST_INPUT, _SHORTEST_QUOTE = 6, 12


class StatedSuite(Struct, frozen=True):
    """How many cases the user says that there are, and their ids if a dataset said so."""

    cases: int
    source: str
    ids: Sequence[str] = ()


def dataset_suite(path: Path) -> StatedSuite:
    """A dataset in the form that `run` reads."""
    ids = [case.id for _, case in read_dataset(path, Path(), lambda _: None)]
    return StatedSuite(len(ids), path.name, ids)


def add_absent(scores: Scores, stated: StatedSuite) -> None:
    """Make missing the cases that the file lacks. A dataset names them if it shares its ids."""
    if len(scores.cases) > stated.cases:
        raise ConfigError(
            f"{scores.file}: there are {len(scores.cases):,} cases, but {stated.source} gives "
            f"{stated.cases:,}. Count each case once, however often it was repeated."
        )
    absent = stated.cases - len(scores.cases)
    if absent * scores.replicates > MAX_ABSENT:
        raise ConfigError(
            f"{scores.file}: it lacks more than the limit of {MAX_ABSENT:,} results. "
            f"Check {stated.source}."
        )
    unknown = scores.cases.keys() - stated.ids
    if unknown and len(unknown) < len(scores.cases):
        raise ConfigError(
            f"{scores.file}: {len(unknown):,} of its cases are not in {stated.source}. "
            "Name the dataset that it was made from."
        )
    names = (f"absent-{number}" for number in count(1)) if unknown else iter(stated.ids)
    for name in list(islice((name for name in names if name not in scores.cases), absent)):
        case = scores.cases[name] = unscored_case(scores)
        case.generated_id = bool(_GENERATED.fullmatch(name))
    scores.counted = True
    if absent:
        scores.notes.append(
            f"{scores.file}: it lacks {absent:,} of the {stated.cases:,} cases. They are missing."
        )


def fingerprints(scores: Scores, files: Sequence[Scores], key: ProjectKey) -> list[bytes]:
    """Each covers the input, expected value and grading, since an id such as 3 may come to mean
    another question. Where a file does not say what a case was, the other files are believed.
    """
    digests = []
    for name, case in scores.cases.items():
        known = (other for one in files if (other := one.cases[name]).input is not None)
        told = case if case.input is not None else next(known, case)
        grading = next(filter(None, (one.cases[name].grading for one in (scores, *files))), None)
        digests.append(key.digest(_sorted_json([name, told.input, told.expected, grading])))
    return digests


def results_digest(scores: Scores, key: ProjectKey) -> bytes:
    """Equal for equal results, whatever their order or the name of their file."""
    results = {name: case.replicates for name, case in scores.cases.items()}
    return key.digest(_sorted_json(results))


def count_copies(scores: Scores) -> int:
    """How many cases repeat the input of an earlier one."""
    inputs = [_sorted_json(case.input) for case in scores.cases.values() if case.input is not None]
    return len(inputs) - len(set(inputs))


def private_ids(files: Sequence[Scores], key: ProjectKey) -> dict[str, str]:
    """The keyed id that events carry in place of each id that could give a case's content away."""
    return {
        name: keyed_id(name, key)
        for scores in files
        for name, case in scores.cases.items()
        if case.generated_id or (case.input is not None and _quotes(name, case))
    }


def _quotes(name: str, case: ScoredCase) -> bool:
    """Whether the id holds the input's longest text, or is a long piece of any of its texts."""
    letters = _letters(name)
    if len(letters) < _SHORTEST_INPUT:
        return False
    texts = [_letters(text) for text in _texts(case.input)]
    longest = max(texts, key=len, default="")
    if len(longest) >= _SHORTEST_INPUT and longest in letters:
        return True
    return len(letters) >= _SHORTEST_QUOTE and any(letters in text for text in texts)


def _letters(text: str) -> str:
    return _NOT_A_WORD.sub("", text).casefold()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)
    elif value is not None:
        yield str(value)
