"""What is known about an evaluator when a decision is made."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta

from oloproof_events.vocabulary import Record


class TrustStatus(StrEnum):
    UNVALIDATED = "UNVALIDATED"
    VALIDATED = "VALIDATED"
    RETIRED = "RETIRED"


class Measured(Record, frozen=True):
    estimate: float
    lower: float
    upper: float


class LabelCount(Record, frozen=True, kw_only=True):
    """How many cases had this verdict (None: the judge gave none) and these people's labels.

    With no label at all, they were drawn and people skipped them.
    """

    judge_passed: bool | None
    people_passed: Annotated[int, Meta(ge=0)]
    people_failed: Annotated[int, Meta(ge=0)]
    cases: Annotated[int, Meta(ge=1)]

    @property
    def is_skipped(self) -> bool:
        return not (self.people_passed or self.people_failed)


class Scale(Record, frozen=True):
    """The whole numbers on which a judge and people grade a case.

    A preference is 1 for the candidate, -1 for the baseline and 0 for a tie.
    """

    kind: Literal["rating", "preference"]
    low: Annotated[int, Meta(ge=-1, le=9)]
    high: Annotated[int, Meta(ge=1, le=10)]

    @property
    def width(self) -> int:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


PREFERENCE = Scale("preference", -1, 1)


class GradeCount(Record, frozen=True, kw_only=True):
    """As `LabelCount`, for a judge that has a `Scale`."""

    judge: int | None
    people: tuple[int, ...]
    cases: Annotated[int, Meta(ge=1)]


class Validation(Record, frozen=True, kw_only=True):
    """How a judge's verdicts compared with people's labels. Its figures follow from `counts`;
    or, if the judge has a `scale`, from `grades`, and `bias` is then a share of that scale."""

    cases: int
    agreement: Measured
    bias: Measured
    agreement_on_failed: Measured | None = None
    """Agreement on the cases that most of their labellers failed. On a scale, agreement on the
    half of it where the judge does worse."""
    kappa: float | None = None
    served_models: tuple[str, ...] = ()
    counts: tuple[LabelCount, ...] = ()
    scale: Scale | None = None
    grades: tuple[GradeCount, ...] = ()


class Trust(Record, frozen=True, kw_only=True):
    status: TrustStatus = TrustStatus.UNVALIDATED
    validation: Validation | None = None
    earlier: tuple[Validation, ...] = ()
    """Those that still stand for other served models."""
    sample: tuple[tuple[int, bool | None], ...] = ()
    """A blind, random sample of this run: each drawn case with its first label, if it has one."""
    stratified: bool = False
    """The sample corrects by the stratified method. Older samples keep `ppi_judge_rate@1`."""
