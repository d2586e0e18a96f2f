"""The right passages for a failed case, and what became of them in the run."""

from collections.abc import Sequence

from msgspec import Struct, structs

from oloproof.diagnosis.corpus import LookUp
from oloproof.diagnosis.failures import FailedCase, Retrieved
from oloproof.diagnosis.findings import Cause
from oloproof.systems.artifacts import Passage
from oloproof.systems.relevance import RelevanceLabel

_EARLIEST_FIRST = (Cause.not_retrieved, Cause.part_missing, Cause.top_k, Cause.token_budget)


class Gold(Struct, frozen=True):
    passages: list[Passage]
    lost: Cause | None
    """The latest stage that lost one of them. None if the context held them all."""
    surely_lost: bool
    """Not so if the context held a part of each document, which may have been the right part."""
    is_whole: bool
    """Not so if only the retrieved parts of a document are known, which may lack the answer."""
    without_text: list[str]
    """The ids of those that could not be found."""


def _holds(passage: Passage, text: str | None) -> bool:
    return bool(text and passage.text and " ".join(text.split()) in " ".join(passage.text.split()))


class GoldFinder:
    def __init__(self, retrieved: Retrieved, look_up: LookUp) -> None:
        self._retrieved, self._look_up = retrieved, look_up

    def of(self, case: FailedCase) -> Gold:
        assert case.retrieval
        candidates = case.retrieval.candidates
        places = {one.doc_id: place for place, one in reversed(list(enumerate(candidates)))}
        # No retrieval could give more than `depth`. Among equals, those that it did give count.
        labels = sorted(
            case.labels, key=lambda one: (-one.grade, places.get(one.doc_id, len(places) + 1e9))
        )[: case.retrieval.depth]
        score = candidates[0].score if candidates else self._retrieved.score
        passages: dict[object, Passage] = {}
        losses, without_text, surely_lost, is_whole = [], [], False, True
        for label in labels:
            right, is_all = self._passages(label)
            is_whole &= is_all
            if not right:
                without_text.append("#".join(filter(None, [label.doc_id, label.chunk_id])))
            for one in right:  # a generator may drop a passage for its score
                passages[one.doc_id, one.chunk_id, one.text] = structs.replace(one, score=score)
            is_vague = self._retrieved.is_chunked and not (label.chunk_id or label.text)
            if lost := self._lost(case, label, right, is_vague):
                losses.append(lost)
                surely_lost |= not is_vague or all(p.doc_id != label.doc_id for p in case.kept)
        latest = max(losses, key=_EARLIEST_FIRST.index, default=None)
        return Gold(list(passages.values()), latest, surely_lost, is_whole, without_text)

    def _passages(self, label: RelevanceLabel) -> tuple[list[Passage], bool]:
        """What the label names, and whether that is all of it. What the retriever has given comes
        first, since that has the metadata and the form that the generator is used to."""
        retrieved, doc_id, chunk_id = self._retrieved, label.doc_id, label.chunk_id
        seen, named = (
            retrieved.of(doc_id),
            Passage(doc_id=doc_id, chunk_id=chunk_id, text=label.text),
        )
        if same := [one for one in seen if self._is_same(one, named)]:
            return same[:1], True
        if label.text:
            return [named], True
        document = self._look_up(doc_id)
        if chunk_id:
            chunk = [one for one in document if one.chunk_id == chunk_id]
            document = chunk or [one for one in document if not one.chunk_id]
        if document:
            return document, True
        if retrieved.by_id_alone and (chunk_id or not retrieved.is_chunked):
            return [named], True
        return ([], True) if chunk_id else (seen, not seen)

    def _is_same(self, passage: Passage, right: Passage) -> bool:
        """Whether a generator that is given `passage` has all that is in `right`."""
        if passage.doc_id != right.doc_id:
            return False
        if passage.chunk_id and right.chunk_id:
            return passage.chunk_id == right.chunk_id
        if right.text and passage.text and (self._retrieved.is_chunked or passage.chunk_id):
            return _holds(passage, right.text)
        return not self._retrieved.is_chunked

    def _lost(
        self, case: FailedCase, label: RelevanceLabel, right: Sequence[Passage], is_vague: bool
    ) -> Cause | None:
        assert case.retrieval and case.context
        cut = zip(case.retrieval.candidates[len(case.kept) :], case.context.dropped, strict=False)
        dropped = [(one, Cause(item.reason)) for one, item in cut if one.doc_id == label.doc_id]
        fates = {
            next((why for one, why in dropped if self._is_same(one, passage)), Cause.not_retrieved)
            for passage in right or [Passage(doc_id=label.doc_id, chunk_id=label.chunk_id)]
            if not any(self._is_same(one, passage) for one in case.kept)
        }
        if is_vague and dropped and Cause.not_retrieved in fates:
            return Cause.part_missing
        return max(fates, key=_EARLIEST_FIRST.index, default=None)
