"""A run's metrics: the counts, the method that applies, and its interval."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import fsum

import numpy as np
from msgspec import structs

from oloproof_events.history import History
from oloproof_events.policy import GLOBAL, ReleasePolicy
from oloproof_events.results import Clusters, Interval, Metric, Unit
from oloproof_events.run import CHECKS, MetricInfo
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Method, Reason
from oloproof_projections.metrics.brackets import Brackets, group_count
from oloproof_projections.metrics.correcting import corrected_estimate
from oloproof_projections.metrics.methods import Methods, undecided_sizes
from oloproof_projections.metrics.observations import UNRUN_EXCLUSION, Floats, Observations, observe
from oloproof_projections.metrics.tallies import tally
from oloproof_projections.run.definitions import PASS_FAIL
from oloproof_projections.run.slices import Slice
from oloproof_projections.run.state import RunState
from oloproof_projections.stats.clusters import clustered_rate
from oloproof_projections.stats.concordance import ordered_auc, suits_classes
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.marks import slice_marks
from oloproof_projections.stats.means import bounded_mean
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.ranking import average_precision, roc_auc
from oloproof_projections.stats.rates import pass_rate


def counted(state: RunState, info: MetricInfo, seen: Observations, scope: str) -> Metric:
    """The metric's counts and scale, with nothing estimated yet."""
    values, bounds = seen.seen, state.definitions.range(info)
    unit: Unit = "value" if info.type in ("mean", "quantile") else "rate"
    if info.source and info.source not in ("latency_ms", "first_token_ms", "cost_usd"):
        unit = "count"
    return Metric(
        metric=info.id,
        scope=scope,
        type=info.type,
        estimate=None,
        interval=None,
        method=None,
        n_total=len(seen.excluded),
        n_eligible=len(values) + seen.missing,
        n_observed=len(values),
        n_missing=seen.missing,
        exclusions=seen.exclusions,
        output_exclusions=seen.output_exclusions,
        replicates=state.started.replicates,
        unit=unit,
        magnitude=bounds[1] - bounds[0] if bounds else float(np.abs(values).max(initial=0)),
    )


def estimated(metric: Metric, method: Method, estimate: Estimate) -> Metric:
    bounded = estimate.lower is not None or estimate.upper is not None
    interval = Interval(estimate.lower, estimate.upper) if bounded else None
    return structs.replace(metric, method=method, estimate=estimate.value, interval=interval)


def unsupported(metric: Metric, reason: Reason) -> Metric:
    """The estimate is still shown, but no rule may read an interval."""
    return structs.replace(metric, method=None, interval=None, unsupported=reason)


def mean_only(metric: Metric, values: Floats) -> Metric:
    estimate = fsum(values / len(values)) if len(values) else None
    return unsupported(structs.replace(metric, estimate=estimate), Reason.unsupported_method)


def supported_by(metric: Metric, cases: int) -> Metric:
    """A slice that is too small keeps its estimate and loses its interval."""
    return metric if metric.n_eligible >= cases else structs.replace(metric, interval=None)


def measure(
    state: RunState,
    policy: ReleasePolicy,
    trust: Mapping[str, Trust],
    *,
    only: Iterable[str] | None = None,
    looking: bool = False,
    checks: int = CHECKS,
    history: History | None = None,
) -> list[Metric]:
    """Every metric, then every slice's; or `only` those named, with no slices.

    `looking` is for a look between two batches of an early-stopping run. `history` is by default
    the one that the run cites; its variants must already be in the policy's confidence.
    """
    names = state.definitions.metrics if only is None else dict.fromkeys(only)
    parts = state.slices.occupied() if only is None else []
    whole, sliced = [], []
    for name in names:
        info = state.definitions.metrics[name]
        if info.type == "preference":  # only a comparison has it
            continue
        seen = observe(state, info, leave_unrun=looking or state.stopped_early)
        if checks < 2:  # an excluded replicate took its whole case out of the counts
            seen = replace(
                seen, failed=seen.failed & seen.eligible, unjudged=seen.unjudged & seen.eligible
            )
        looks = len(undecided_sizes(history or state.history, name, difference=False))
        methods = Methods.of(policy, stopping=bool(state.started.stopping), looks=looks)
        overall = _measure(state, info, seen, None, methods)
        corrected = corrected_estimate(state, info, seen, trust, methods.one_look_confidence)
        whole.append(estimated(overall, *corrected) if corrected else overall)
        own = [_measure(state, info, seen.take(np.asarray(p.cases)), p, methods) for p in parts]
        own = [supported_by(metric, state.started.min_slice_support) for metric in own]
        sliced.append(_marked(own, overall))
    return whole + [metric for same_slice in zip(*sliced, strict=True) for metric in same_slice]


def _measure(
    state: RunState, info: MetricInfo, seen: Observations, part: Slice | None, methods: Methods
) -> Metric:
    metric = counted(state, info, seen, part.public_scope if part else GLOBAL)
    replicated, values, missing = metric.replicates > 1, seen.seen, metric.n_missing
    confidence, bounds = methods.one_look_confidence, state.definitions.range(info)
    dependent = seen.dependent
    if info.type in PASS_FAIL:
        metric = _with_failures(state, info, metric, seen)
    if info.quantile:
        found = quantile(values, missing, info.quantile, confidence=confidence)
        metric = estimated(metric, Method.quantile, found)
        if info.cost_ceiling_usd is not None:
            spent = np.asarray(state.measures.get("cost_usd", ()))
            exceeded = bool((spent > info.cost_ceiling_usd).any())
            metric = structs.replace(metric, ceiling_exceeded=exceeded)
    elif info.type == "ranking":
        metric = _ranking(state, info, metric, seen, part, methods)
    elif bounds and dependent and methods.efficient:
        found = Brackets.of(seen, *bounds).mean(seen, bounds, methods, methods.for_mean)
        metric = structs.replace(
            estimated(metric, methods.for_mean, found), n_groups=group_count(seen)
        )
    elif is_binary(state, info) and not methods.any_look:
        passes = int(values.sum())
        found = pass_rate(passes, len(values) - passes, missing, confidence=confidence)
        metric = estimated(metric, Method.pass_rate, found)
    elif bounds:
        floor, level = methods.bound(methods.for_mean)
        found = bounded_mean(values, missing, *bounds, confidence=level, floor=floor)
        metric = estimated(metric, methods.for_mean, found)
    else:
        metric = mean_only(metric, values)

    if state.started.time_ordered:
        return unsupported(metric, Reason.unsupported_dependence_structure)
    if dependent and not metric.n_groups:
        if info.type in PASS_FAIL and not replicated:
            return _clustered(metric, seen, confidence)
        return unsupported(metric, Reason.unsupported_dependence_structure)
    if replicated and info.type in ("quantile", "ranking"):
        return unsupported(metric, Reason.unsupported_method)
    return metric


def is_binary(state: RunState, info: MetricInfo) -> bool:
    """Whether each case's value is 0 or 1."""
    single = state.started.replicates == 1
    return info.type == "every_replicate" or (info.type in (*PASS_FAIL, "preference") and single)


def _with_failures(state: RunState, info: MetricInfo, metric: Metric, seen: Observations) -> Metric:
    unknown = (seen.unjudged & ~seen.failed) | (seen.excluded == UNRUN_EXCLUSION)
    flaky = None
    if metric.replicates > 1 and not is_binary(state, info):
        flaky = int(np.count_nonzero((seen.seen > 0) & (seen.seen < 1)))
    return structs.replace(
        metric,
        observed_failures=int(np.count_nonzero(seen.failed)),
        possible_failures=int(np.count_nonzero(unknown)),
        n_flaky=flaky,
    )


def _ranking(
    state: RunState,
    info: MetricInfo,
    metric: Metric,
    seen: Observations,
    part: Slice | None,
    methods: Methods,
) -> Metric:
    evaluator = state.definitions.index[info.criteria[0]]
    counts = tally(state, evaluator, part.number if part else None, seen)
    ranks = np.arange(len(counts.positives), dtype=np.float64)
    classes = [np.repeat(ranks, np.array(c, np.intp)) for c in (counts.positives, counts.negatives)]
    if info.statistic == "average_precision":
        method, statistic = Method.average_precision, average_precision
    elif methods.efficient and suits_classes(len(classes[0]), len(classes[1]), paired=False):
        method, statistic = Method.ordered_auc, ordered_auc
    else:
        method, statistic = Method.roc_auc, roc_auc
    metric = estimated(metric, method, statistic(*classes, confidence=methods.one_look_confidence))
    return structs.replace(metric, drops_missing=True)


def _clustered(metric: Metric, seen: Observations, confidence: float) -> Metric:
    _, groups = np.unique(seen.groups[seen.observed], return_inverse=True)
    sizes = np.bincount(groups)
    if not len(sizes):
        return estimated(metric, Method.clustered, Estimate(None, None, None))
    passes = np.bincount(groups, seen.seen).astype(np.int64)
    found = clustered_rate(passes, sizes, confidence=confidence)
    bands = tuple(band for band in (found.lower_band, found.upper_band) if band)
    return structs.replace(
        estimated(metric, Method.clustered, found.estimate),
        drops_missing=True,
        clusters=Clusters(len(sizes), bands),
        unsupported=None if found.admitted else Reason.unsupported_method,
    )


def _marked(slices: list[Metric], overall: Metric) -> list[Metric]:
    tested = [at for at, m in enumerate(slices) if m.method is Method.pass_rate and m.interval]
    if tested and overall.estimate is not None:
        counts = [
            (round((m.estimate or 0) * m.n_observed), m.n_observed, m.n_missing)
            for m in (slices[at] for at in tested)
        ]
        for at, (_, marked) in zip(tested, slice_marks(counts, overall.estimate), strict=True):
            slices[at] = structs.replace(slices[at], marked=bool(marked))
    return slices
