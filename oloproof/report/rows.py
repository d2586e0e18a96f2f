"""The parts of a view: rules, metrics and changed cases, already put into words.

A renderer arranges these and adds its own markup. The records behind a row are kept beside its
words so that a page can draw them.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from oloproof.report.wording import numbers
from oloproof_events.policy import GLOBAL, Rule
from oloproof_events.results import Decision, Metric


class Explanation(Struct, frozen=True, kw_only=True):
    """Why a rule, or the gate as a whole, is in its state, and what to do about it."""

    rule_id: str | None
    """None for what blocks the gate besides its rules."""
    reasons: list[str]
    """A sentence for each reason code, in the order of the codes."""
    caveats: list[str] = []
    """What a reader must not miss, even when the rule passed."""
    next_steps: list[str] = []


class RuleRow(Struct, frozen=True, kw_only=True):
    rule: Rule
    decision: Decision
    metric: Metric
    """The candidate's own metric for a run rule, and the difference for a comparison rule."""
    subject: str
    """The metric's name and its slice. Show this, since `rule.scope` may be content."""
    explanation: Explanation
    advice: str | None
    """How many more cases would settle it."""
    unit: str = ""
    """What follows a figure, such as " ms"."""

    @property
    def codes(self) -> str:
        return ", ".join(self.decision.reasons)

    @property
    def requirement(self) -> str:
        return numbers.requirement(self.rule, self.metric, self.unit)

    @property
    def demand(self) -> str:
        return numbers.demand(self.rule, self.metric, self.unit)

    @property
    def finding(self) -> str:
        return numbers.finding(self.rule, self.metric, self.unit)

    @property
    def grounds(self) -> list[str]:
        """Everything that there is to say of the rule's state, but for the next steps."""
        advice = [f"{self.advice[0].upper()}{self.advice[1:]}."] if self.advice else []
        return [*self.explanation.reasons, *self.explanation.caveats, *advice]


class MetricRow(Struct, frozen=True):
    metric: Metric
    difference: bool
    unit: str = ""

    @property
    def subject(self) -> str:
        return numbers.scoped(self.metric.metric, self.metric.scope)

    @property
    def slice(self) -> str:
        return self.metric.scope.removeprefix("slice/")

    @property
    def estimate(self) -> str:
        return numbers.estimate(self.metric, difference=self.difference, unit=self.unit)

    @property
    def interval(self) -> str:
        return numbers.interval(self.metric, difference=self.difference)

    @property
    def counts(self) -> str:
        return numbers.counts(self.metric, difference=self.difference)

    @property
    def brief_counts(self) -> str:
        return numbers.counts(self.metric, difference=self.difference, brief=True)


class MetricTable(Struct, frozen=True):
    """A run's metrics, or the differences between two runs."""

    title: str
    difference: bool
    overall: list[MetricRow]
    slices: list[MetricRow]

    @classmethod
    def of(
        cls, title: str, metrics: Sequence[Metric], units: Mapping[str, str], *, difference: bool
    ) -> "MetricTable":
        rows = [MetricRow(metric, difference, units.get(metric.metric, "")) for metric in metrics]
        overall = [row for row in rows if row.metric.scope == GLOBAL]
        return cls(title, difference, overall, [row for row in rows if row.metric.scope != GLOBAL])


def notable(slices: list[MetricRow], limit: int) -> list[MetricRow]:
    """At most `limit` slices, in their order. The marked ones are kept first, then the largest."""
    ranked = sorted(slices, key=lambda row: (not row.metric.marked, -row.metric.n_eligible))
    kept = set(map(id, ranked[:limit]))
    return [row for row in slices if id(row) in kept]


def by_metric(slices: list[MetricRow]) -> dict[str, list[MetricRow]]:
    groups: dict[str, list[MetricRow]] = {}
    for row in slices:
        groups.setdefault(row.metric.metric, []).append(row)
    return groups
