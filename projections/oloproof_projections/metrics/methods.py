"""Which method a metric gets, and at what confidence. None of it depends on the results."""

from msgspec import Struct

from oloproof_events.history import History
from oloproof_events.policy import ReleasePolicy
from oloproof_events.vocabulary import Method
from oloproof_projections.stats.dirichlet import dirichlet_floor
from oloproof_projections.stats.means import Floor, betting_floor

_SECOND_LOOK = 2 / 3
"""The share of the error that keeps a growing suite within 4% over all looks, at 95%."""


class Methods(Struct, frozen=True, kw_only=True):
    confidence: float
    efficient: bool = False
    named: Method | None = None
    """The policy's `difference_method`."""
    stopping: bool = False
    looks: int = 0
    """At how many other sizes of the suite a rule on the metric was left undecided."""

    @classmethod
    def of(cls, policy: ReleasePolicy, *, stopping: bool, looks: int = 0) -> "Methods":
        return cls(
            confidence=policy.confidence_level,
            efficient=policy.interval_methods is not None,
            named=Method(policy.difference_method) if policy.difference_method else None,
            stopping=stopping,
            looks=looks,
        )

    @property
    def any_look(self) -> bool:
        """Whether rates and means need the betting bounds, which hold at any number of looks."""
        return self.stopping or self.looks >= 2

    @property
    def one_look_confidence(self) -> float:
        """For a method that holds only at a size fixed ahead. Each later look gets less error, so
        that all from the third on add up to half of the first's."""
        if self.looks >= 2:
            return 1 - (1 - self.confidence) / (self.looks * (self.looks + 1))
        if self.looks:
            return 1 - (1 - self.confidence) * _SECOND_LOOK
        return self.confidence

    @property
    def for_mean(self) -> Method:
        return Method.dirichlet if self.efficient and not self.any_look else Method.bounded_mean

    @property
    def for_paired_mean(self) -> Method:
        tighter = self.for_mean is Method.dirichlet and self.named is not Method.paired
        return Method.dirichlet if tighter else Method.paired

    @property
    def for_paired_rate(self) -> Method:
        if self.any_look:
            return Method.paired
        return self.named or (Method.paired_exact if self.efficient else Method.paired)

    def bound(self, method: Method) -> tuple[Floor, float]:
        """The lower bound behind one of the methods for a mean, and the confidence to give it."""
        if method is Method.dirichlet:
            return dirichlet_floor, self.one_look_confidence
        return betting_floor, self.confidence


def undecided_sizes(history: History, metric: str, *, difference: bool) -> set[int]:
    return {
        look.cases
        for look in history.looks
        if metric in (look.differences if difference else look.metrics)
    }
