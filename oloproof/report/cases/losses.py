"""Where a failed RAG case lost its relevant passage."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct, structs

from oloproof.systems.artifacts import CONTEXT, RETRIEVAL, sole
from oloproof.systems.relevance import RelevanceLabel, first_relevant, relevant
from oloproof_projections.run.cases import Cases, CaseView


class Stage(StrEnum):
    not_retrieved = auto()
    top_k = auto()
    token_budget = auto()
    left_out = auto()
    retrieved = auto()
    ranking = auto()
    generation = auto()


WORDS = {
    Stage.not_retrieved: "not retrieved",
    Stage.top_k: "cut by top_k",
    Stage.token_budget: "cut by the token budget",
    Stage.left_out: "retrieved, but left out of the context",
    Stage.retrieved: "retrieved, with no context recorded",
    Stage.ranking: "in the context, but ranked too low for a retrieval check",
    Stage.generation: "answered wrongly with the passage in hand",
}


class Loss(Struct, frozen=True):
    stage: Stage
    position: int | None
    """The rank, among the candidates, of the first passage that was lost at this stage."""
    in_context: int
    relevant: int
    """Of this many relevant passages, `in_context` reached the generator."""

    def __str__(self) -> str:
        details = [f"retrieved at position {self.position}"] if self.position else []
        if self.relevant > 1 and self.stage is not Stage.retrieved:
            details.append(f"{self.in_context} of {self.relevant} relevant passages in the context")
        return WORDS[self.stage] + (f" ({'; '.join(details)})" if details else "")


def relevant_labels(case: CaseView) -> list[RelevanceLabel]:
    return relevant(case.scenario.expected)


def places(known: list[RelevanceLabel], passages: Sequence[Struct]) -> list[int | None]:
    """For each label, what `first_relevant` says of it alone."""
    documents: dict[str, list[dict[str, Any]]] = {}
    for place, passage in enumerate(map(structs.asdict, passages), 1):
        documents.setdefault(passage["doc_id"], []).append(passage | {"place": place})

    def place_of(label: RelevanceLabel) -> int | None:
        own = documents.get(label.doc_id, [])
        rank = first_relevant([label], own)
        return own[rank - 1]["place"] if rank else rank

    return list(map(place_of, known))


def loss(cases: Cases, case: CaseView) -> Loss | None:
    """The stage to look at first, which is the latest one that lost a relevant passage.

    None unless a judgment failed and the case has relevance labels and exactly one retrieval.
    """
    failures = {n for n, j in case.judgments.items() if j.outcome and j.outcome.passed is False}
    retrieval = sole(case, RETRIEVAL) if failures else None
    if not retrieval or not (known := relevant_labels(case)):
        return None
    context = sole(case, CONTEXT)
    from oloproof.evaluators.retrieval import RETRIEVAL_TYPES  # which loads every evaluator

    answers = {e.criterion for e in cases.state.started.evaluators if e.type not in RETRIEVAL_TYPES}
    held = Stage.generation if failures & answers else Stage.ranking
    lists = retrieval.candidates, *((context.items, context.dropped) if context else ((), ()))
    fates = []
    for position, kept, dropped in zip(*(places(known, one) for one in lists), strict=True):
        if position is None or kept is None:
            return None
        if kept:
            stage = held
        elif not position:
            stage = Stage.not_retrieved
        elif dropped:
            stage = Stage(context.dropped[dropped - 1].reason)
        else:
            stage = Stage.left_out if context else Stage.retrieved
        fates.append((stage, position))
    lost = [fate for fate in fates if fate[0] is not held]
    stage, position = max(lost or fates, key=lambda fate: (list(Stage).index(fate[0]), -fate[1]))
    return Loss(stage, position or None, len(fates) - len(lost), len(fates))
