"""What a run measures: its evaluators and metrics, and what follows from their definitions."""

from collections.abc import Sequence
from math import inf

from oloproof_events.errors import ConfigError, nearest
from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import MetricType
from oloproof_events.run import EvaluatorInfo, MetricInfo
from oloproof_events.vocabulary import ValueKind

PASS_FAIL = ("pass_rate", "every_replicate", "every_criterion")
OWN_METRIC: dict[ValueKind, MetricType] = {
    ValueKind.binary: "pass_rate",
    ValueKind.score: "mean",
    ValueKind.ranking: "ranking",
}
_LOSSES = ("predictive_brier", "predictive_log_loss", "predictive_absolute_error")


class Definitions:
    def __init__(self, evaluators: Sequence[EvaluatorInfo], metrics: Sequence[MetricInfo]) -> None:
        self.evaluators = evaluators
        self.index = {evaluator.criterion: at for at, evaluator in enumerate(evaluators)}
        self.metrics = {metric.id: metric for metric in metrics}
        self._repeats = len(self.index) < len(evaluators) or len(self.metrics) < len(metrics)

    def behind(self, metric: MetricInfo) -> list[EvaluatorInfo]:
        return [self.evaluators[self.index[criterion]] for criterion in metric.criteria]

    def range(self, metric: MetricInfo) -> tuple[float, float] | None:
        """The values that the metric can take, if they are bounded."""
        if metric.type == "quantile":
            return None
        return self.behind(metric)[0].range if metric.type == "mean" else (0.0, 1.0)

    def headline(self, rules: Sequence[Rule]) -> str | None:
        """The one metric to show or rank by: that of the first rule, or else the first."""
        names = [*(rule.metric for rule in rules), *self.metrics]
        return next((name for name in names if name in self.metrics), None)

    def lower_is_better(self, metric: str, rules: Sequence[Rule]) -> bool:
        """As the metric's comparison rules say, or else its run rules, or else what it measures."""
        own = [rule for rule in rules if rule.metric == metric]
        for rule in own:
            if rule.compares and (rule.direction or rule.kind != "equivalence"):
                return rule.direction == "max"
        if limits := [rule for rule in own if not rule.compares]:
            return all(rule.max is not None for rule in limits)
        info = self.metrics[metric]
        return bool(info.source) or any(one.type in _LOSSES for one in self.behind(info))

    def problem(self, policy: ReleasePolicy) -> str | None:
        """What makes these definitions, as read from a log, impossible to measure or decide."""
        if self._repeats:
            return "two evaluators or metrics share a name"
        if any(e.range and not 0 < e.range[1] - e.range[0] < inf for e in self.evaluators):
            return "an evaluator's range is empty"
        if any(e.scale and e.range != (e.scale.low, e.scale.high) for e in self.evaluators):
            return "an evaluator's scale is not its range"
        for metric in self.metrics.values():
            if not set(metric.criteria) <= self.index.keys():
                return f"the metric {metric.id} names an unknown criterion"
            kinds = [OWN_METRIC[evaluator.kind] for evaluator in self.behind(metric)]
            if metric.type == "quantile":
                sound = bool(metric.source and metric.quantile and not kinds)
            elif metric.type == "preference":
                sound = [evaluator.is_pairwise for evaluator in self.behind(metric)] == [True]
            elif metric.type == "every_criterion":
                sound = set(kinds) == {"pass_rate"}
            else:
                sound = kinds == ["pass_rate" if metric.type in PASS_FAIL else metric.type]
            if not sound:
                return f"the metric {metric.id} does not fit its evaluators"
        try:
            for rule in policy.run_rules:
                check_form(rule)
                self.check_rule(rule)
        except ConfigError as error:
            return str(error)
        return None

    def check_rule(self, rule: Rule) -> None:
        """Refuse a rule that these metrics cannot answer."""
        metric = self.metrics.get(rule.metric)
        if metric is None:
            raise ConfigError(
                f"rule '{rule.id}' names the metric '{rule.metric}', which does not exist."
                f"{nearest(rule.metric, self.metrics)} The metrics are: {', '.join(self.metrics)}.",
                "metric",
            )
        if metric.type == "preference" and (not rule.compares or rule.direction == "max"):
            raise ConfigError(
                f"{metric.id} is the net preference for a candidate over a baseline. Give rule "
                f"'{rule.id}' `kind: superiority` or `kind: non_inferiority`, and no `direction`.",
                "metric",
            )
        if rule.max_failures is not None and metric.type not in PASS_FAIL:
            raise ConfigError(
                f"max_failures counts failed cases, but {metric.id} is not pass/fail. "
                "Use `min` or `max`.",
                "max_failures",
            )
        if metric.source and rule.kind in ("superiority", "non_inferiority") and not rule.direction:
            raise ConfigError(
                f"rule '{rule.id}' would take more {metric.source} to be better. If less is "
                "better, use `kind: non_inferiority` with `direction: max`; if not, write "
                "`direction: min`.",
                "kind",
            )
        low, high = self.range(metric) or ((0, inf) if metric.type == "quantile" else (-inf, inf))
        what = "a value" if metric.type in ("mean", "quantile") else "a rate"
        for name, value in (("min", rule.min), ("max", rule.max), ("margin", rule.margin)):
            least, most = (0, high - low) if name == "margin" else (low, high)
            # A margin as wide as the range would pass any regression at all.
            if value is None or (least <= value <= most and (name != "margin" or value < most)):
                continue
            hint = f" Did you mean {value / 100:g}?" if high == 1 and 1 <= value <= 100 else ""
            span = f"from {low:g} to {high:g}" if high < inf else f"of {low:g} or more"
            raise ConfigError(f"{name} is {value:g}, but {metric.id} is {what} {span}.{hint}", name)


def check_form(rule: Rule) -> None:
    """Refuse a rule whose fields do not go together."""
    limits = [name for name in ("min", "max", "max_failures") if getattr(rule, name) is not None]
    if rule.compares:
        _check_comparison(rule, limits)
        return
    if rule.margin is not None:
        raise ConfigError(
            f"rule '{rule.id}' has a margin, so it needs `kind: non_inferiority` or "
            "`kind: equivalence`.",
            "margin",
        )
    if len(limits) != 1:
        raise ConfigError(
            f"rule '{rule.id}' needs exactly one of `min`, `max` and `max_failures`, or the `kind` "
            "of a comparison. For both a minimum and a maximum, write two rules.",
            *limits[1:2],
        )
    kind = "observed_count" if limits == ["max_failures"] else "interval_threshold"
    if rule.kind not in (None, kind):
        raise ConfigError(f"a rule with `{limits[0]}` is of kind {kind}, not {rule.kind}.", "kind")
    if rule.scope != GLOBAL or rule.min_support is not None:
        raise ConfigError(
            f"rule '{rule.id}' is a run rule, which reads the whole suite. Only a comparison rule "
            "takes `scope` and `min_support`.",
            "scope" if rule.scope != GLOBAL else "min_support",
        )
    if rule.direction == "max" and limits == ["min"]:
        raise ConfigError("`direction: max` contradicts `min`. Write `max` instead.", "direction")


def _check_comparison(rule: Rule, limits: list[str]) -> None:
    if limits:
        raise ConfigError(f"a {rule.kind} rule takes no `{limits[0]}`. Remove it.", limits[0])
    if rule.kind == "superiority" and rule.margin is not None:
        raise ConfigError("a superiority rule takes no `margin`. Remove it.", "margin")
    if rule.kind != "superiority" and rule.margin is None:
        raise ConfigError(f"rule '{rule.id}' needs a `margin`: the difference that you accept.")
    if rule.direction == "max" and rule.kind != "non_inferiority":
        raise ConfigError("only a non_inferiority rule takes `direction: max`.", "direction")
    if rule.scope == GLOBAL:
        return
    if not rule.scope.startswith("slice/metadata.") or "=" not in rule.scope:
        raise ConfigError("`scope` is `global` or `slice/metadata.KEY=VALUE`.", "scope")
    if rule.min_support is None:
        raise ConfigError(
            f"rule '{rule.id}' reads a slice, so it needs `min_support`: the fewest cases on "
            "which it may decide.",
            "scope",
        )
