"""A row's relevance labels, and where a retrieval put what they name."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert

from oloproof.errors import ConfigError
from oloproof.systems.artifacts import Id


class RelevanceLabel(Struct, frozen=True, forbid_unknown_fields=True):
    doc_id: Id
    chunk_id: Id | None = None
    grade: Annotated[float, Meta(ge=0)] = 1


def labels(expected: Any) -> list[RelevanceLabel]:
    """Every label in `expected.relevant`, those of grade 0 too."""
    given = expected.get("relevant") if isinstance(expected, dict) else None
    try:
        return [] if given is None else convert(given, list[RelevanceLabel])
    except ValidationError as error:
        raise ConfigError(
            f'expected.relevant is malformed: {error}. Write it as [{{"doc_id": "a"}}].'
        ) from None


def first_relevant(
    known: Sequence[RelevanceLabel], candidates: Sequence[dict[str, Any]]
) -> int | None:
    """The 1-based place of the first relevant candidate, or 0 if there is none.

    None when that cannot be told: a label names a chunk, and a candidate of its document does not.
    """
    relevant = [label for label in known if label.grade > 0]
    for place, candidate in enumerate(candidates, 1):
        chunks = [label.chunk_id for label in relevant if label.doc_id == candidate["doc_id"]]
        if None in chunks or candidate["chunk_id"] in chunks:
            return place
        if chunks and candidate["chunk_id"] is None:
            return None
    return 0 if relevant else None
