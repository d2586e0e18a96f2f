"""A judge's pass rate as people would give it, from a sample of their labels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oloproof_events.run import MetricInfo
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Method
from oloproof_projections.metrics.observations import Observations
from oloproof_projections.run.state import ANSWERED, RunState
from oloproof_projections.stats.corrected import corrected_rate
from oloproof_projections.stats.estimate import Estimate
from oloproof_projections.stats.stratified import Stratum, stratified_rate


class Strata(NamedTuple):
    """A run's eligible cases by the judge's verdict. The `outside_` ones did not execute."""

    passed: Stratum
    failed: Stratum
    unjudged: Stratum
    outside_failed: int
    outside_missing: int

    @classmethod
    def of(cls, state: RunState, seen: Observations, labels: Mapping[int, bool | None]) -> "Strata":
        framed = seen.eligible & (np.frombuffer(state.calls, np.uint8) == ANSWERED)
        outside, judged = seen.eligible & ~framed, framed & seen.observed
        strata = []
        for members in judged & (seen.values == 1), judged & (seen.values == 0), framed & ~judged:
            said = [
                label
                for case, label in labels.items()
                if 0 <= case < len(members) and members[case]
            ]
            strata.append(Stratum(int(members.sum()), *map(said.count, (True, False, None))))
        passed, failed, unjudged = strata
        lost = int((outside & seen.observed).sum()), int((outside & ~seen.observed).sum())
        return cls(passed, failed, unjudged, *lost)

    def stratified(self, confidence: float) -> Estimate:
        return stratified_rate(
            self.passed,
            self.failed,
            self.unjudged,
            outside_failed=self.outside_failed,
            outside_missing=self.outside_missing,
            confidence=confidence,
        )

    def prediction_powered(self, drawn: int, confidence: float) -> Estimate:
        agreeing = self.passed.passed + self.failed.failed
        return corrected_rate(
            judge_passes=self.passed.cases,
            judge_fails=self.failed.cases,
            judge_missing=self.unjudged.cases,
            human_pass_judge_fail=self.failed.passed,
            human_fail_judge_pass=self.passed.failed,
            labels_agreeing=agreeing,
            drawn_missing=drawn - agreeing - self.failed.passed - self.passed.failed,
            outside_failed=self.outside_failed,
            outside_missing=self.outside_missing,
            confidence=confidence,
        )


def corrected_estimate(
    state: RunState,
    info: MetricInfo,
    seen: Observations,
    trust: Mapping[str, Trust],
    confidence: float,
) -> tuple[Method, Estimate] | None:
    """By the method that the sample was drawn for. None where no sample corrects the metric."""
    started = state.started
    known = trust.get(info.criteria[0]) if info.type == "pass_rate" else None
    if not known or not known.sample:
        return None
    if started.replicates > 1 or started.stopping or started.time_ordered or seen.dependent:
        return None
    strata = Strata.of(state, seen, dict(known.sample))
    if known.stratified:
        return Method.stratified, strata.stratified(confidence)
    return Method.corrected, strata.prediction_powered(len(known.sample), confidence)
