"""Checks on what a system retrieved, and on what it cited."""

from collections.abc import Iterable
from functools import cached_property
from math import log2
from typing import Any, ClassVar, Literal, Self

from msgspec import structs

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
from oloproof.systems.artifacts import CITATIONS, CONTEXT, RETRIEVAL, Positive
from oloproof.systems.relevance import labels
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

__all__ = ["MAP", "MRR", "NDCG", "CitationValidity", "HitRate", "Precision", "Recall"]

Unit = str | tuple[str, str | None]
"""A document, or a chunk of one."""


def sole_artifact(case: ExecutedCase, kind: str) -> Any:
    """Of a typed kind."""
    recorded = case.execution.artifacts.get(kind, ())
    if len(recorded) != 1:
        raise Unreadable(f"the case recorded {len(recorded)} {kind} artifacts, and needs just one")
    return recorded[0]


class Cutoff(Evaluator, frozen=True, dict=True):
    """`k` may be given by position."""

    k: Positive | None = None


class RetrievalCheck(Cutoff, frozen=True, kw_only=True, dict=True):
    """Candidates count in the order given. A repeat earns nothing, yet uses up its place."""

    relevance_unit: Literal["doc", "chunk"] = "doc"

    KIND: ClassVar[ValueKind] = ValueKind.score
    DEFAULT_K: ClassVar[int] = 5

    @cached_property
    def cutoff(self) -> int:
        return self.k or self.DEFAULT_K

    @property
    def default_criterion(self) -> str:
        return f"{self.yaml_type}_at_{self.cutoff}"

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return (RETRIEVAL,)

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return ("relevant",)

    def resolved(self, setup: Setup) -> Self:
        return structs.replace(super().resolved(setup), k=self.cutoff)

    def grades(self, expected: Any) -> dict[Unit, float]:
        """The highest grade of each relevant unit."""
        highest: dict[Unit, float] = {}
        by_chunk = self.relevance_unit == "chunk"
        for label in labels(expected):
            if by_chunk and label.chunk_id is None:
                raise ConfigError(
                    f"'{self.criterion}' has `relevance_unit: chunk`, so each label in "
                    "expected.relevant needs a chunk_id."
                )
            unit = (label.doc_id, label.chunk_id) if by_chunk else label.doc_id
            if label.grade > highest.get(unit, 0):
                highest[unit] = label.grade
        return highest

    def exclusion(self, row: Case) -> Exclusion | None:
        return None if self.grades(row.expected) else Exclusion.no_relevance_labels

    def judge(self, case: ExecutedCase) -> Verdict:
        retrieval, grades = sole_artifact(case, RETRIEVAL), self.grades(case.expected)
        cutoff, by_chunk = self.cutoff, self.relevance_unit == "chunk"
        if retrieval["depth"] < cutoff:
            raise Unreadable(
                f"the retrieval's depth is {retrieval['depth']}, so the first {cutoff} are not "
                "known; lower `k`, or retrieve more"
            )
        hits, every_grade = {}, list(grades.values())
        for place, passage in enumerate(retrieval["candidates"][:cutoff], 1):
            unit = (passage["doc_id"], passage["chunk_id"]) if by_chunk else passage["doc_id"]
            if unit in grades:
                hits[place] = grades.pop(unit)
        value = self.value(hits, every_grade)
        if self.KIND is ValueKind.binary:
            return PASSED if value else FAILED
        return Verdict(score=value)

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        """From the grade at each place that holds a relevant unit, and those of all such units."""
        raise NotImplementedError


class HitRate(RetrievalCheck, frozen=True, dict=True, tag="hit_rate"):
    """Passes if something relevant is among the first `k`."""

    KIND: ClassVar[ValueKind] = ValueKind.binary

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        return bool(hits)


class Recall(RetrievalCheck, frozen=True, dict=True, tag="recall"):
    """The share of the relevant units among the first `k`: a pass rate, if no row has several."""

    def survey(self, rows: Iterable[Case]) -> ValueKind:
        several = any(len(self.grades(row.expected)) > 1 for row in rows)
        return ValueKind.score if several else ValueKind.binary

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        return len(hits) / len(grades)


class Precision(RetrievalCheck, frozen=True, dict=True, tag="precision"):
    """The share of the first `k` places that hold a relevant unit. An empty place holds none."""

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        return len(hits) / self.cutoff


class MRR(RetrievalCheck, frozen=True, dict=True, tag="mrr"):
    """One over the place of the first relevant unit, or 0."""

    DEFAULT_K: ClassVar[int] = 10

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        return 1 / min(hits) if hits else 0.0


class MAP(RetrievalCheck, frozen=True, dict=True, tag="map"):
    """The precision at each hit, averaged over all relevant units, found or not, as in TREC."""

    DEFAULT_K: ClassVar[int] = 10

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        return sum(nth / place for nth, place in enumerate(hits, 1)) / len(grades)


class NDCG(RetrievalCheck, frozen=True, dict=True, tag="ndcg"):
    """The gain of a unit is its grade."""

    DEFAULT_K: ClassVar[int] = 10

    def value(self, hits: dict[int, float], grades: list[float]) -> float:
        if not hits:
            return 0.0
        best = sorted(grades, reverse=True)[: self.cutoff]
        return min(_gain(hits.items(), best[0]) / _gain(enumerate(best, 1), best[0]), 1.0)


def _gain(graded: Iterable[tuple[int, float]], highest: float) -> float:
    """Relative to the highest grade, so that no sum can overflow."""
    return sum([grade / highest / log2(place + 1) for place, grade in graded])


class CitationValidity(Evaluator, frozen=True, kw_only=True, dict=True, tag="citation_validity"):
    """Each cited id is the `doc_id` or `doc_id#chunk_id` of an item that the generator saw."""

    require_citations: bool = False

    @property
    def default_criterion(self) -> str:
        return "citations_valid"

    @property
    def artifact_kinds(self) -> tuple[str, ...]:
        return CONTEXT, CITATIONS

    def judge(self, case: ExecutedCase) -> Verdict:
        items, cited = sole_artifact(case, CONTEXT)["items"], sole_artifact(case, CITATIONS)["ids"]
        if self.require_citations and not cited:
            return Verdict(passed=False, explanation="it cites nothing")
        known = {item["doc_id"] for item in items}
        known |= {f"{item['doc_id']}#{item['chunk_id']}" for item in items if item["chunk_id"]}
        for at, name in enumerate(cited, 1):
            if name not in known:
                return Verdict(passed=False, explanation=f"citation {at} is not in the context")
        return PASSED


RETRIEVAL_TYPES = frozenset(kind.__struct_config__.tag for kind in RetrievalCheck.__subclasses__())
"""The types of evaluator that judge the candidates, and not the answer."""
