"""Where each mark of an interval plot goes. `macros.html` draws them.

Positions across are percentages, so that a plot fills any width while its text keeps its size.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from oloproof.report.wording import numbers
from oloproof_events.policy import Rule
from oloproof_events.results import Interval, Metric
from oloproof_projections.display import Rounding

_ROOM_FOR_LABELS = 18


class Axis:
    """Maps the span of `values` to `start`..`end`."""

    def __init__(self, values: Iterable[float | None], start: float, end: float) -> None:
        known = [value for value in values if value is not None] or [0.0]
        self.low, self.high = min(known), max(known)
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        # Halved first, since the span of two finite numbers can overflow.
        span = self.high / 2 - self.low / 2
        share = (value / 2 - self.low / 2) / span if span else 0.5
        return round(self._start + share * (self._end - self._start), 2)


class Bar(Struct, frozen=True):
    """An interval and its estimate. A side with no bound is open, and runs off the plot."""

    start: float | None
    end: float | None
    dot: float | None
    open_start: bool = False
    open_end: bool = False


class PlotLine(Struct, frozen=True):
    at: float
    label: str
    anchor: str = "middle"


class RulePlot(Struct, frozen=True):
    bar: Bar
    labels: tuple[str, str]
    limits: list[PlotLine]
    zone: tuple[float, float]
    """The values that the rule accepts."""
    zero: float | None
    description: str


def ends(metric: Metric) -> tuple[float | None, float | None, float | None]:
    interval = metric.interval or Interval(None, None)
    return interval.lower, metric.estimate, interval.upper


def bar(metric: Metric, scale: Axis, edges: tuple[float, float] = (0, 100)) -> Bar:
    lower, estimate, upper = ends(metric)
    dot = None if estimate is None else scale(estimate)
    if metric.interval is None:
        return Bar(None, None, dot)
    start = edges[0] if lower is None else scale(lower)
    end = edges[1] if upper is None else scale(upper)
    return Bar(start, end, dot, lower is None, upper is None)


def accepted(rule: Rule) -> tuple[float | None, float | None]:
    """The least and the greatest value that a rule accepts. None is no limit."""
    if not rule.compares:
        return rule.min, rule.max if rule.max_failures is None else rule.max_failures
    margin = 0 if rule.kind == "superiority" else rule.margin or 0
    if rule.kind == "equivalence":
        return -margin, margin
    return (None, margin) if rule.direction == "max" else (-margin, None)


def rule_plot(rule: Rule, metric: Metric, *, difference: bool) -> RulePlot | None:
    """None when there is nothing to draw. A count of failures is drawn up to what it could be."""
    low, high = accepted(rule)
    edges = _ROOM_FOR_LABELS, 100 - _ROOM_FOR_LABELS
    if rule.max_failures is not None:
        if metric.observed_failures is None:
            return None
        least = metric.observed_failures
        most = least + (metric.possible_failures or 0)
        scale = Axis([0, least, most, high], *edges)
        drawn = Bar(scale(least), scale(most), scale(least))
        labels = ("", f"{least} failed") if least == most else (str(least), f"up to {most}")
        finding = numbers.failures(metric)
    else:
        if metric.estimate is None and metric.interval is None:
            return None
        scale = Axis([*ends(metric), low, high, 0 if difference else None], *edges)
        drawn = bar(metric, scale)
        lower, _, upper = ends(metric)
        labels = (
            numbers.number(metric, lower, "lower", difference=difference),
            numbers.number(metric, upper, "upper", difference=difference),
        )
        finding = numbers.interval(metric, difference=difference)

    def limit(value: float, anchor: str) -> PlotLine:
        if rule.max_failures is not None:
            return PlotLine(scale(value), f"limit {value}")
        if difference and not value:
            return PlotLine(scale(value), "no change")
        words = "+" * (difference and value > 0) + numbers.amount(
            metric, value, difference=difference
        )
        if rule.kind == "equivalence":
            return PlotLine(scale(value), words.removesuffix(" points"), anchor)
        name = "margin" if difference else "minimum" if value == low else "maximum"
        return PlotLine(scale(value), f"{name} {words}")

    sides = (low, "end"), (high, "start")
    return RulePlot(
        drawn,
        labels,
        [limit(value, anchor) for value, anchor in sides if value is not None],
        (0 if low is None else scale(low), 100 if high is None else scale(high)),
        scale(0) if difference and 0 not in (low, high) else None,
        f"Found {finding}; the rule asks for {numbers.demand(rule, metric)}.",
    )


class Strips(Struct, frozen=True):
    """Intervals on one scale, a row each, with a line to read them against."""

    bars: list[Bar]
    reference: float | None


def strips(
    metrics: Sequence[Metric], *, difference: bool, reference: float | None = None
) -> Strips:
    """A rate is drawn from 0 to 100%, and a difference with zero in the middle."""
    values = [value for metric in metrics for value in ends(metric) if value is not None]
    if difference:
        reach = max(map(abs, values), default=0)
        values, reference = [-reach, reach], 0
    else:
        values += [0, 1] if all(metric.unit == "rate" for metric in metrics) else [0]
    scale = Axis([*values, reference], 3, 97)
    bars = [bar(metric, scale) for metric in metrics]
    return Strips(bars, None if reference is None else scale(reference))


class Trend(Struct, frozen=True):
    """Runs from left to right, with values upwards, in pixels."""

    points: list[tuple[float, Bar]]
    limits: list[PlotLine]
    ticks: list[PlotLine]


def trend(metrics: Sequence[Metric], limits: Sequence[float]) -> Trend:
    scale = Axis([*(value for metric in metrics for value in ends(metric)), *limits], 126, 18)
    step = 80 / len(metrics)
    extremes: tuple[tuple[float, Rounding], ...] = (
        (scale.low, "lower"),
        (scale.high, "upper"),
    )
    return Trend(
        [
            (round(18 + step * (at + 0.5), 2), bar(metric, scale, (138, 2)))
            for at, metric in enumerate(metrics)
        ],
        [PlotLine(scale(value), numbers.amount(metrics[-1], value)) for value in limits],
        [
            PlotLine(scale(value), numbers.number(metrics[-1], value, way))
            for value, way in extremes
        ],
    )
