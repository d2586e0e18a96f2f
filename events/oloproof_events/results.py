"""Metrics, decisions and gates: the same in the log, in `--json` output and in the SDK."""

from typing import Literal

from oloproof_events.vocabulary import Action, Exclusion, Method, Reason, Record, State

MetricType = Literal[
    "pass_rate", "mean", "quantile", "ranking", "every_replicate", "every_criterion", "preference"
]
Unit = Literal["rate", "value", "count"]


class Result(Record, frozen=True, omit_defaults=False):
    """A record that spells out every field, since other programs read it."""


class Interval(Result, frozen=True):
    """None is a side with no bound."""

    lower: float | None
    upper: float | None


class Excluded(Result, frozen=True):
    reason: Exclusion
    count: int


class Clusters(Result, frozen=True):
    """How many groups a bootstrap had, and where simulation error could put each bound."""

    count: int
    bands: tuple[tuple[float, float], ...] = ()


class Metric(Result, frozen=True, kw_only=True):
    """A metric of one run, or the difference in one between a candidate and a baseline."""

    metric: str
    scope: str
    type: MetricType
    estimate: float | None
    interval: Interval | None
    method: Method | None
    n_total: int
    n_eligible: int
    n_observed: int
    n_missing: int
    exclusions: tuple[Excluded, ...] = ()
    observed_failures: int | None = None
    possible_failures: int | None = None
    """Cases that have not failed but might have: the missing ones, and those left unrun."""
    replicates: int = 1
    n_flaky: int | None = None
    unit: Unit = "rate"
    magnitude: float = 1.0
    """The size of the values, which sets how many digits are shown."""
    unsupported: Reason | None = None
    """Why no method applies."""
    drops_missing: bool = False
    clusters: Clusters | None = None
    ceiling_exceeded: bool = False
    marked: bool = False
    """A slice that differs from the whole suite by more than chance explains."""
    n_fixed: int | None = None
    n_broken: int | None = None
    output_exclusions: float = 0.0
    """Of the cases that their rows make eligible, the share that an output excluded."""
    n_groups: int | None = None
    """Set when the estimate and the interval are of the mean over this many groups."""

    @property
    def is_corrected(self) -> bool:
        """Whether it is the rate that people would give, from a sample of their labels."""
        return self.method in (Method.corrected, Method.stratified)


class Decision(Result, frozen=True, kw_only=True):
    rule_id: str
    metric: str
    scope: str
    state: State
    reasons: tuple[Reason, ...]
    release_action: Action


class Gate(Result, frozen=True, kw_only=True):
    release_action: Action
    exit_code: int
    decisions: tuple[Decision, ...]
    reasons: tuple[Reason, ...] = ()
    """What blocks besides the rules."""
