"""Nearness in meaning, as the cosine of two embeddings."""

from collections.abc import Callable
from functools import cached_property
from math import hypot, isfinite
from operator import mul
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from msgspec import Meta

from oloproof.calls.steps import Steps
from oloproof.evaluators.base import ExecutedCase, Services, Setup, Unreadable, Verdict
from oloproof.evaluators.extraction import Extract
from oloproof.evaluators.judges.base import ModelJudge, tallied
from oloproof.evaluators.normalizing import Normalization
from oloproof.evaluators.similarity import TextScore
from oloproof.masking import without_credentials
from oloproof.values.paths import ABSENT
from oloproof_events.case import Case
from oloproof_events.vocabulary import Exclusion, ValueKind

if TYPE_CHECKING:
    from oloproof.models.embeddings import Embeddings
    from oloproof.models.endpoint import Tally

__all__ = ["EmbeddingSimilarity"]


class EmbeddingSimilarity(
    ModelJudge, frozen=True, kw_only=True, dict=True, tag="embedding_similarity"
):
    """Its calls are cached, priced and budgeted as a judge's are. It gives no opinion, so it needs
    no validation. It repeats the fields of `TextScore`, since a struct cannot inherit from two.
    """

    provider: Literal["openai", "openai_compatible"]
    field: str | None = None
    extract: Extract | None = None
    normalize: tuple[Normalization, ...] = ()
    expected_field: str | None = None
    expected_extract: Extract | None = None
    match: Literal["any", "all"] | None = None
    value: Any = None
    pass_at: Annotated[float, Meta(gt=0, le=1)] | None = None

    @cached_property
    def _comparison(self) -> TextScore:
        return TextScore(**{name: getattr(self, name) for name in TextScore.__struct_fields__})

    @property
    def provider_name(self) -> Literal["openai", "openai_compatible"]:
        return self.provider

    @property
    def needs_validation(self) -> bool:
        return False

    @property
    def value_kind(self) -> ValueKind:
        return self._comparison.value_kind

    @property
    def value_range(self) -> tuple[float, float]:
        return -1.0, 1.0

    @property
    def expected_paths(self) -> tuple[str, ...]:
        return self._comparison.expected_paths

    def resolved(self, setup: Setup) -> Self:
        ready = super().resolved(setup)
        ready._comparison.resolved(setup)
        return ready

    def exclusion(self, row: Case) -> Exclusion | None:
        return self._comparison.exclusion(row)

    def read(self, case: ExecutedCase) -> Any:
        return {"expected": case.expected, "output": case.output}

    def open(self, services: Services) -> Callable[[ExecutedCase], Steps[Verdict]]:
        from oloproof.models.embeddings import Embeddings

        server = Embeddings(self.access(services))
        services.on_close.append(server.close)
        return tallied(lambda case, tally: self._ask(server, case, tally))

    def _ask(self, server: "Embeddings", case: ExecutedCase, tally: "Tally") -> Steps[Verdict]:
        comparison = self._comparison
        if (answer := comparison.answer(case.output)) is ABSENT:
            return comparison.nothing_extracted()
        text, *references = comparison.texts(answer, case.expected)
        references = [reference for reference in references if reference.strip()]
        if not (text.strip() and references):  # Servers refuse to embed an empty text.
            return comparison.scored(float(not text.strip() and not references))
        texts = list(map(without_credentials, [text, *references]))
        vector, *others = yield from server.embed(texts, tally)
        return comparison.combined([_cosine(vector, other) for other in others])


def _cosine(one: list[float], other: list[float]) -> float:
    lengths = hypot(*one) * hypot(*other)
    if not (lengths and isfinite(lengths)):
        raise Unreadable("the model gave an embedding that has no direction")
    return max(-1.0, min(1.0, float(sum(map(mul, one, other))) / lengths))
