"""The difference in one metric between two runs: candidate minus baseline, case by case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from oloproof_events.results import Metric
from oloproof_events.run import MetricInfo
from oloproof_events.vocabulary import Method, Reason
from oloproof_projections.metrics.brackets import Brackets, group_count
from oloproof_projections.metrics.measuring import (
    counted,
    estimated,
    is_binary,
    mean_only,
    unsupported,
)
from oloproof_projections.metrics.methods import Methods
from oloproof_projections.metrics.observations import UNRUN_EXCLUSION, Floats, Indexes, Observations
from oloproof_projections.run.state import RunState
from oloproof_projections.stats.concordance import ordered_auc_difference, suits_classes
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.exact_score import exact_paired_score
from oloproof_projections.stats.means import bounded_mean, counted_mean
from oloproof_projections.stats.paired import conditional_exact
from oloproof_projections.stats.quantiles import quantile
from oloproof_projections.stats.ranking import roc_auc_difference


def paired_rate(
    methods: Methods, fixed: int, broken: int, same: int, missing: int
) -> tuple[Method, Estimate]:
    """Where the exact method does not reach, the differences are bounded as a mean."""
    method, confidence = methods.for_paired_rate, methods.one_look_confidence
    if method is Method.paired_conditional:
        return method, conditional_exact(fixed, broken, same, missing, confidence=confidence)
    if method is Method.paired_exact and (
        exact := exact_paired_score(fixed, broken, same, missing, confidence=confidence)
    ):
        return method, exact
    levels, counts = np.array([-1.0, 0.0, 1.0]), np.array([broken, same, fixed])
    method = methods.for_paired_mean
    floor, confidence = methods.bound(method)
    return method, counted_mean(levels, counts, missing, -1, 1, confidence=confidence, floor=floor)


def _changes(differences: Floats) -> tuple[int, int, int]:
    """How many pairs are fixed, broken and the same."""
    fixed, broken = int((differences > 0).sum()), int((differences < 0).sum())
    return fixed, broken, len(differences) - fixed - broken


@dataclass(frozen=True)
class Pairs:
    """One metric's observations in both runs, aligned."""

    info: MetricInfo
    runs: tuple[RunState, RunState]
    candidate: Observations
    baseline: Observations

    @classmethod
    def of_preferences(cls, info: MetricInfo, run: RunState, seen: Observations) -> "Pairs":
        """The candidate scores where it wins and the baseline where it loses, so that their
        difference is the net preference, with the intervals of a difference of pass rates."""
        # A pair that the baseline has must not leave the counts on the preference run's word.
        unpaired = ~seen.eligible & (seen.excluded != UNRUN_EXCLUSION)
        seen = replace(
            seen,
            excluded=np.where(unpaired, np.uint8(0), seen.excluded),
            excluded_by_output=seen.excluded_by_output & ~unpaired,
        )
        won, lost = (replace(seen, values=np.maximum(side * seen.values, 0)) for side in (1, -1))
        return cls(info, (run, run), won, lost)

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

    def _brackets(self, low: float, high: float) -> Brackets:
        """A pair with one side observed can differ by only as much as that side leaves room for."""
        return Brackets.of(self.candidate, low, high).less(Brackets.of(self.baseline, low, high))

    def difference(self, scope: str, methods: Methods) -> Metric:
        info, joint = self.info, self.joint
        metric = counted(self.runs[0], info, joint, scope)
        values, missing, dependent = joint.seen, metric.n_missing, joint.dependent
        if self.binary:
            fixed, broken, _ = _changes(values)
            metric = structs.replace(metric, n_fixed=fixed, n_broken=broken)
        if info.quantile:
            found = quantile(values, missing, info.quantile, confidence=methods.one_look_confidence)
            metric = estimated(metric, Method.paired_quantile, found)
        elif info.type == "ranking":
            metric = self._ranking(metric, joint, methods)
        elif self.binary and not (dependent and methods.efficient):
            metric = estimated(metric, *self._rate(methods))
        elif bounds := self.runs[0].definitions.range(info):
            width, method = bounds[1] - bounds[0], methods.for_paired_mean
            if method is Method.dirichlet or (dependent and methods.efficient):
                found = self._brackets(*bounds).mean(joint, (-width, width), methods, method)
                metric = structs.replace(metric, n_groups=group_count(joint))
            else:
                found = bounded_mean(values, missing, -width, width, confidence=methods.confidence)
            metric = estimated(metric, method, found)
        else:
            metric = mean_only(metric, values)

        replicates = {run.started.replicates for run in self.runs}
        if (dependent and not metric.n_groups) or self.runs[1].started.time_ordered:
            return unsupported(metric, Reason.unsupported_dependence_structure)
        if (info.type in ("quantile", "ranking") and replicates != {1}) or (
            info.type == "every_replicate" and len(replicates) > 1
        ):
            return unsupported(metric, Reason.unsupported_method)
        return metric

    def _rate(self, methods: Methods) -> tuple[Method, Estimate]:
        joint = self.joint
        half_seen = joint.eligible & (self.candidate.observed != self.baseline.observed)
        exact = methods.for_paired_rate is Method.paired_exact and not methods.named
        if exact and half_seen.any() and joint.observed.any():
            (method, worst), (other, best) = (
                paired_rate(methods, *_changes(end[joint.eligible]), 0)
                for end in self._brackets(0, 1)
            )
            if method is other is Method.paired_exact:
                estimate = Estimate(float(joint.seen.mean()), worst.lower, best.upper)
                return Method.paired_exact_known_side, estimate
        return paired_rate(methods, *_changes(joint.seen), joint.missing)

    def _ranking(self, metric: Metric, joint: Observations, methods: Methods) -> Metric:
        if self.info.statistic == "average_precision":
            return unsupported(metric, Reason.unsupported_method)
        ours, theirs = self.candidate.values[joint.observed], self.baseline.values[joint.observed]
        positive, found = joint.positive[joint.observed], Estimate(None, None, None)
        method, statistic = Method.paired_auc, roc_auc_difference
        if methods.efficient and suits_classes(
            int(positive.sum()), int((~positive).sum()), paired=True
        ):
            method, statistic = Method.paired_ordered_auc, ordered_auc_difference
        # Tallies do not pair cases, so a run whose scores are withheld gives no difference.
        if not (np.isnan(ours).any() or np.isnan(theirs).any()):
            found = statistic(ours, theirs, positive, confidence=methods.one_look_confidence)
        return structs.replace(estimated(metric, method, found), drops_missing=True)
