"""A run's failed cases, and the passages that it retrieved for any case."""

from collections.abc import Collection, Sequence
from itertools import groupby

from msgspec import Struct, structs

from oloproof.diagnosis.tries import Outcome
from oloproof.evaluators.retrieval import RETRIEVAL_TYPES
from oloproof.systems.artifacts import (
    CONTEXT,
    RETRIEVAL,
    Context,
    Passage,
    Retrieval,
    sole,
    sole_among,
)
from oloproof.systems.relevance import RelevanceLabel, relevant
from oloproof_events.run import CaseExecuted
from oloproof_projections.run.artifacts import read_artifacts
from oloproof_projections.run.cases import Cases, CaseView, failed_units
from oloproof_projections.run.state import ANSWERED, FAILED


class FailedCase(Struct, frozen=True):
    view: CaseView
    """The first replicate with a wrong answer, or else the first failed, less its artifacts."""
    criteria: tuple[str, ...]
    """Those that it failed and that judge the answer."""
    retrieval_criteria: tuple[str, ...]
    labels: list[RelevanceLabel]
    retrieval: Retrieval | None
    context: Context | None
    replicates: list[Outcome]
    """The others, where they had the same context. They are controls that cost nothing."""

    @property
    def id(self) -> str:
        return self.view.scenario.id

    @property
    def kept(self) -> Sequence[Passage]:
        """What the generator was given."""
        assert self.retrieval and self.context
        return self.retrieval.candidates[: len(self.context.items)]


def failed_cases(cases: Cases, criteria: Collection[str] = ()) -> list[FailedCase]:
    """Given `criteria`, only the cases that failed one of those."""
    state, width = cases.state, cases.state.started.replicates
    asked = [
        (info, column.codes)
        for info, column in zip(state.started.evaluators, state.verdicts, strict=True)
        if info.criterion in criteria or not criteria
    ]

    def failed(unit: int, *, of_retrieval: bool) -> tuple[str, ...]:
        return tuple(
            info.criterion
            for info, codes in asked
            if codes[unit] == FAILED and (info.type in RETRIEVAL_TYPES) == of_retrieval
        )

    failures = []
    ran = (unit for unit in failed_units(state) if state.calls[unit])
    for case, units in groupby(ran, lambda unit: unit // width):
        wrong, missed, unit = max(
            ((failed(u, of_retrieval=False), failed(u, of_retrieval=True), u) for u in units),
            key=lambda one: (bool(one[0]), bool(one[1])),
        )
        if criteria and not (wrong or missed):
            continue
        view = cases.unit(unit)
        others = (cases.unit(u) for u in range(case * width, (case + 1) * width) if u != unit)
        context = sole(view, CONTEXT)
        alike = (other for other in others if context and sole(other, CONTEXT) == context)
        controls = [Outcome.of(other, view, wrong) for other in alike]
        labels, retrieval = relevant(view.scenario.expected), sole(view, RETRIEVAL)
        if view.execution:
            view = structs.replace(view, execution=structs.replace(view.execution, artifacts={}))
        failures.append(FailedCase(view, wrong, missed, labels, retrieval, context, controls))
    return failures


class Retrieved:
    """The passages of the `wanted` documents that any case of the run retrieved."""

    def __init__(self, cases: Cases, wanted: Collection[str]) -> None:
        self._passages: dict[str, dict[object, Passage]] = {}
        self.is_chunked = False
        """Whether a document may come in several passages, so that its id does not name one."""
        self.score: float | None = None
        """That of some case's best candidate."""
        state, first_seen, chunk_ids = cases.state, dict[str, int](), set[str | None]()
        with_text = False
        for call, seq in zip(state.calls, state.executed_at, strict=True):
            if call != ANSWERED:
                continue
            event, content = cases.pages.event(state.run, seq)
            assert isinstance(event, CaseExecuted)
            retrieval = sole_among(read_artifacts(event, content), RETRIEVAL)
            for passage in retrieval.candidates if retrieval else ():
                part = passage.chunk_id, passage.text
                with_text |= passage.text is not None
                self.score = passage.score if self.score is None else self.score
                if not self.is_chunked:
                    chunk_ids.add(passage.chunk_id)
                    is_other = first_seen.setdefault(passage.doc_id, hash(part)) != hash(part)
                    self.is_chunked = is_other or len(chunk_ids) > 1
                if passage.doc_id in wanted:
                    self._passages.setdefault(passage.doc_id, {}).setdefault(part, passage)
        self.by_id_alone = bool(first_seen) and not with_text
        """No passage has text, so the generator must look them up itself."""

    def of(self, doc_id: str) -> list[Passage]:
        return list(self._passages.get(doc_id, {}).values())
