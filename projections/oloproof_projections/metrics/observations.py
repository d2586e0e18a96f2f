"""Each case's value for a metric, as columns. This is where a case gets its place in the counts."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from oloproof_events.results import Excluded
from oloproof_events.run import MetricInfo, OnError
from oloproof_events.vocabulary import Exclusion
from oloproof_projections.run import state as codes
from oloproof_projections.run.state import EXCLUDED, EXCLUSION_CODES, RunState, Verdicts

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Indexes = NDArray[np.intp]

UNRUN_EXCLUSION = EXCLUSION_CODES[Exclusion.stopped_early]
NOT_PREDICTED = EXCLUSION_CODES[Exclusion.not_predicted_positive]
_REASONS = {code: reason for reason, code in EXCLUSION_CODES.items()}


@dataclass(frozen=True)
class Observations:
    """One entry a case. A case is excluded, or else observed, or else missing."""

    excluded: Codes
    """The reason's code, or 0."""
    observed: Flags
    values: Floats
    failed: Flags
    """Some replicate failed, even if another one excluded the case."""
    unjudged: Flags
    """Some replicate has no verdict."""
    excluded_by_output: Flags
    """An output, and not the row, kept one of its criteria from giving a verdict."""
    positive: Flags
    groups: NDArray[np.int64]
    """-1 where the suite has no groups."""

    def take(self, cases: Indexes) -> "Observations":
        if len(cases) == len(self.excluded) and (np.diff(cases) == 1).all():
            return self
        return Observations(*(getattr(self, field.name)[cases] for field in fields(self)))

    @property
    def eligible(self) -> Flags:
        flags: Flags = self.excluded == 0
        return flags

    @property
    def seen(self) -> Floats:
        return self.values[self.observed]

    @property
    def missing(self) -> int:
        return int(np.count_nonzero(self.eligible & ~self.observed))

    @property
    def exclusions(self) -> tuple[Excluded, ...]:
        counts = np.bincount(self.excluded, minlength=1)
        found = sorted((_REASONS[int(c)], int(counts[c])) for c in np.flatnonzero(counts) if c)
        return tuple(Excluded(*pair) for pair in found)

    @property
    def output_exclusions(self) -> float:
        """The share of the otherwise eligible cases that outputs excluded."""
        count = np.count_nonzero(self.excluded_by_output)
        return float(count and count / np.count_nonzero(self.eligible | self.excluded_by_output))

    @property
    def dependent(self) -> bool:
        """Whether some group has two eligible cases. Groups of one are independent draws."""
        if not len(self.groups) or self.groups[0] < 0:
            return False
        groups = self.groups[self.eligible]
        return len(np.unique(groups)) < len(groups)


def observe(state: RunState, metric: MetricInfo, *, leave_unrun: bool = False) -> Observations:
    """With `leave_unrun`, as after an early stop, cases not run are excluded, not missing."""
    shape = (len(state.ids), state.started.replicates)
    calls = np.frombuffer(state.calls, np.uint8).reshape(shape)
    positive = np.zeros(shape[0], np.bool_)
    by_output = np.zeros(calls.size, np.bool_)
    if metric.source:
        values = np.asarray(state.measures.get(metric.source, np.full(shape, np.nan))).reshape(
            shape
        )
        verdicts = np.where(np.isnan(values), codes.UNJUDGED, codes.SCORED).astype(np.uint8)
    else:
        columns = [
            state.verdicts[state.definitions.index[name]] for name in sorted(metric.criteria)
        ]
        verdicts = _all_of([np.frombuffer(c.codes, np.uint8).reshape(shape) for c in columns])
        for column in columns:
            by_output |= _excluded_by_output(column)
        if _on_error(state, metric) == "fail":
            crashed = (calls > codes.ANSWERED) & (verdicts == codes.UNJUDGED)
            verdicts = np.where(crashed, np.uint8(codes.FAILED), verdicts)
        if columns[0].scores:
            values = np.asarray(columns[0].scores).reshape(shape)
        else:
            values = (verdicts == codes.PASSED).astype(np.float64)
        if columns[0].positive:
            positive = np.frombuffer(columns[0].positive, np.bool_).reshape(shape).max(1)
    first_excluded = verdicts[np.arange(shape[0]), (verdicts >= EXCLUDED).argmax(1)]
    excluded = np.where(first_excluded >= EXCLUDED, first_excluded, 0).astype(np.uint8)
    if leave_unrun:
        excluded[(excluded == 0) & (calls == codes.UNRUN).all(1)] = UNRUN_EXCLUSION
    return Observations(
        excluded=excluded,
        observed=((verdicts >= codes.PASSED) & (verdicts <= codes.SCORED)).min(1),
        values=values.min(1) if metric.type == "every_replicate" else _mean(values),
        failed=(verdicts == codes.FAILED).any(1),
        unjudged=((verdicts == codes.UNJUDGED) | (verdicts == codes.UNREADABLE)).any(1),
        excluded_by_output=by_output.reshape(shape).max(1),
        positive=positive,
        groups=np.asarray(state.groups) if state.groups else np.broadcast_to(-1, shape[0]),
    )


def _excluded_by_output(column: Verdicts) -> Flags:
    """Only these exclusions have an event of their own. Precision is defined by its own."""
    verdicts = np.frombuffer(column.codes, np.uint8)
    excluded = (verdicts >= EXCLUDED) & (verdicts != NOT_PREDICTED)
    flags: Flags = excluded & (np.asarray(column.seqs) > 0)
    return flags


def _mean(values: Floats) -> Floats:
    # Round-off may not carry a mean of scores outside their range.
    mean: Floats = np.clip((values / values.shape[1]).sum(1), values.min(1), values.max(1))
    return mean


def _on_error(state: RunState, metric: MetricInfo) -> OnError:
    if metric.type == "pass_rate":
        return state.definitions.behind(metric)[0].on_execution_error
    return metric.on_execution_error if metric.type == "every_criterion" else "missing"


def _all_of(criteria: list[Codes]) -> Codes:
    """Any failure fails; else any missing is missing; else a pass; else the first exclusion."""
    combined = criteria[0]
    if len(criteria) > 1:
        stack = np.stack(criteria)
        for code in (codes.PASSED, codes.UNREADABLE, codes.UNJUDGED, codes.FAILED):
            combined = np.where((stack == code).any(0), np.uint8(code), combined)
    return combined
