"""A row's relevance labels, and where a retrieval put what they name."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, ValidationError, convert

from oloproof.datasets.cells import EXACT_FLOATS
from oloproof.errors import ConfigError
from oloproof.systems.artifacts import Id


class RelevanceLabel(Struct, frozen=True, forbid_unknown_fields=True):
    doc_id: Id
    chunk_id: Id | None = None
    grade: float = 1
    """Only a grade above 0 is relevant. TREC gives spam a negative one."""
    text: str | None = None
    """The passage, or the words in it that matter. Only a diagnosis reads it."""


class _Labels(Struct, gc=False):
    """msgspec analyses a struct once, but a list type at every call."""

    relevant: list[RelevanceLabel]


def labels(expected: Any) -> list[RelevanceLabel]:
    """Every label in `expected.relevant`, those that are not relevant too."""
    given = expected.get("relevant") if isinstance(expected, dict) else None
    if given is None:
        return []
    try:
        return convert(expected, _Labels).relevant
    except ValidationError:
        spelt_out = list(map(_spelt_out, given)) if isinstance(given, list) else given
    try:
        return convert({"relevant": spelt_out}, _Labels).relevant
    except ValidationError as error:
        raise ConfigError(
            f'expected.relevant is malformed: {error}. Write it as ["a", "b"], or as '
            '[{"doc_id": "a", "grade": 2}].'
        ) from None


def relevant(expected: Any) -> list[RelevanceLabel]:
    """Each relevant one, once. Empty if they are malformed, as unread ones may be."""
    try:
        known = labels(expected)
    except ConfigError:
        return []
    return list(
        {(one.doc_id, one.chunk_id, one.text): one for one in known if one.grade > 0}.values()
    )


def _spelt_out(label: Any) -> dict[str, Any]:
    """A bare id is a document's."""
    return with_text_ids(dict(label) if isinstance(label, dict) else {"doc_id": label})


def with_text_ids(fields: dict[str, Any]) -> dict[str, Any]:
    """A whole number stands for its digits."""
    for key in fields.keys() & {"doc_id", "chunk_id"}:
        number = fields[key]
        is_exact = type(number) is float and number.is_integer() and abs(number) < EXACT_FLOATS
        if type(number) is int or is_exact:
            fields[key] = str(int(number))
    return fields


def first_relevant(
    known: Sequence[RelevanceLabel], candidates: Sequence[dict[str, Any]]
) -> int | None:
    """The 1-based place of the first relevant candidate, or 0 if there is none.

    None when that cannot be told: a label names a chunk, and a candidate of its document does not.
    """
    wanted: dict[str, set[str | None]] = {}
    for label in known:
        if label.grade > 0:
            wanted.setdefault(label.doc_id, set()).add(label.chunk_id)
    for place, candidate in enumerate(candidates, 1):
        if chunks := wanted.get(candidate["doc_id"]):
            if None in chunks or candidate["chunk_id"] in chunks:
                return place
            if candidate["chunk_id"] is None:
                return None
    return 0 if wanted else None
