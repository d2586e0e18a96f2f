"""The difference in one metric between two runs: candidate minus baseline, case by case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from oloproof_events.results import Metric
from oloproof_events.run import MetricInfo
from oloproof_events.vocabulary import Method, Reason
from oloproof_projections.metrics.measuring import (
    counted,
    estimated,
    is_binary,
    mean_only,
    unsupported,
)
from oloproof_projections.metrics.observations import UNRUN_EXCLUSION, Indexes, Observations
from oloproof_projections.run.state import RunState
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.means import bounded_mean, counted_mean
from oloproof_projections.stats.paired import conditional_exact
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.ranking import roc_auc_difference


def paired_rate(
    method: Method, fixed: int, broken: int, same: int, missing: int, confidence: float
) -> tuple[Method, Estimate]:
    """By `method`, or by the default one where the exact method does not reach."""
    if method is Method.paired_conditional:
        return method, conditional_exact(fixed, broken, same, missing, confidence=confidence)
    if method is Method.paired_exact and (
        found := exact_paired_score(fixed, broken, same, missing, confidence=confidence)
    ):
        return method, found
    levels, counts = np.array([-1.0, 0.0, 1.0]), np.array([broken, same, fixed])
    return Method.paired, counted_mean(levels, counts, missing, -1, 1, confidence=confidence)


@dataclass(frozen=True)
class Pairs:
    """One metric's observations in both runs, aligned."""

    info: MetricInfo
    runs: tuple[RunState, RunState]
    candidate: Observations
    baseline: Observations

    def take(self, pairs: Indexes) -> "Pairs":
        return replace(
            self, candidate=self.candidate.take(pairs), baseline=self.baseline.take(pairs)
        )

    @property
    def binary(self) -> bool:
        return all(is_binary(run, self.info) for run in self.runs)

    @cached_property
    def joint(self) -> Observations:
        """A pair is excluded if a row or both outputs exclude it. Where one output alone does,
        the pair is missing, or a system could drop the cases that it gets wrong."""
        ours, theirs = self.candidate, self.baseline
        excluded = np.where(ours.excluded > 0, ours.excluded, theirs.excluded)
        by_output = ours.excluded_by_output | theirs.excluded_by_output
        one_sided = (ours.eligible != theirs.eligible) & (excluded != UNRUN_EXCLUSION)
        return replace(
            theirs,
            excluded=np.where(one_sided, np.uint8(0), excluded),
            excluded_by_output=by_output & ~one_sided,
            observed=ours.observed & theirs.observed,
            values=ours.values - theirs.values,
        )

    def method(self, named: Method) -> Method:
        """The method for a pass rate. Only the default holds at a time chosen by the data."""
        stops = any(run.started.stopping for run in self.runs)
        return named if self.binary and not stops else Method.paired

    def difference(self, scope: str, named: Method, confidence: float) -> Metric:
        info, joint = self.info, self.joint
        metric = counted(self.runs[0], info, joint, scope)
        values, missing = joint.seen, metric.n_missing
        if info.quantile:
            found = quantile(values, missing, info.quantile, confidence=confidence)
            metric = estimated(metric, Method.paired_quantile, found)
        elif info.type == "ranking":
            metric = self._ranking(metric, joint, confidence)
        elif self.binary:
            fixed, broken = int((values > 0).sum()), int((values < 0).sum())
            same = len(values) - fixed - broken
            rate = paired_rate(self.method(named), fixed, broken, same, missing, confidence)
            metric = structs.replace(estimated(metric, *rate), n_fixed=fixed, n_broken=broken)
        elif bounds := self.runs[0].definitions.range(info):
            width = bounds[1] - bounds[0]
            found = bounded_mean(values, missing, -width, width, confidence=confidence)
            metric = estimated(metric, Method.paired, found)
        else:
            metric = mean_only(metric, values)

        replicates = {run.started.replicates for run in self.runs}
        if joint.dependent or self.runs[1].started.time_ordered:
            return unsupported(metric, Reason.unsupported_dependence_structure)
        if (info.type in ("quantile", "ranking") and replicates != {1}) or (
            info.type == "every_replicate" and len(replicates) > 1
        ):
            return unsupported(metric, Reason.unsupported_method)
        return metric

    def _ranking(self, metric: Metric, joint: Observations, confidence: float) -> Metric:
        if self.info.statistic == "average_precision":
            return unsupported(metric, Reason.unsupported_method)
        ours, theirs = self.candidate.values[joint.observed], self.baseline.values[joint.observed]
        found = Estimate(None, None, None)
        # Tallies do not pair cases, so a run whose scores are withheld gives no difference.
        if not (np.isnan(ours).any() or np.isnan(theirs).any()):
            positive = joint.positive[joint.observed]
            found = roc_auc_difference(ours, theirs, positive, confidence=confidence)
        return structs.replace(estimated(metric, Method.paired_auc, found), drops_missing=True)
