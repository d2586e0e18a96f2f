"""What is known about an evaluator when a decision is made."""

from enum import StrEnum

from oloproof_events.vocabulary import Record


class TrustStatus(StrEnum):
    UNVALIDATED = "UNVALIDATED"
    VALIDATED = "VALIDATED"
    RETIRED = "RETIRED"


class Measured(Record, frozen=True):
    estimate: float
    lower: float
    upper: float


class Validation(Record, frozen=True, kw_only=True):
    """How a judge's verdicts compared with people's labels."""

    cases: int
    agreement: Measured
    bias: Measured
    agreement_on_failed: Measured | None = None
    """Agreement on the cases that people failed."""
    kappa: float | None = None
    served_models: tuple[str, ...] = ()


class Trust(Record, frozen=True, kw_only=True):
    status: TrustStatus = TrustStatus.UNVALIDATED
    validation: Validation | None = None
    sample: tuple[tuple[int, bool | None], ...] = ()
    """A blind, uniform sample of this run: each drawn case with its first label, if it has one."""
