"""What is known about an evaluator when a decision is made."""

from enum import StrEnum
from typing import Annotated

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
    """How many cases had this verdict (None: the judge gave none) and these people's labels."""

    judge_passed: bool | None
    people_passed: Annotated[int, Meta(ge=0)]
    people_failed: Annotated[int, Meta(ge=0)]
    cases: Annotated[int, Meta(ge=1)]


class Validation(Record, frozen=True, kw_only=True):
    """How a judge's verdicts compared with people's labels. Its figures follow from `counts`."""

    cases: int
    agreement: Measured
    bias: Measured
    agreement_on_failed: Measured | None = None
    """Agreement on the cases that most of their labellers failed."""
    kappa: float | None = None
    served_models: tuple[str, ...] = ()
    counts: tuple[LabelCount, ...] = ()


class Trust(Record, frozen=True, kw_only=True):
    status: TrustStatus = TrustStatus.UNVALIDATED
    validation: Validation | None = None
    earlier: tuple[Validation, ...] = ()
    """Those that still stand for other served models."""
    sample: tuple[tuple[int, bool | None], ...] = ()
    """A blind, random sample of this run: each drawn case with its first label, if it has one."""
    stratified: bool = False
    """The sample corrects by the stratified method. Older samples keep `ppi_judge_rate@1`."""
