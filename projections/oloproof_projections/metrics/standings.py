"""How a sweep's variants stand against one another, on the cases that they have reached."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from oloproof_projections.metrics.observations import Flags, Floats, Indexes, observe
from oloproof_projections.run.definitions import Definitions
from oloproof_projections.run.state import EXCLUDED, UNRUN, RunState, stopping_order
from oloproof_projections.stats.race import beaten_by


def race_obstacle(definitions: Definitions, metric: str, *, time_ordered: bool) -> str | None:
    """Why a race by this metric would not be valid."""
    info = definitions.metrics[metric]
    if info.type == "ranking" or definitions.range(info) is None:
        return f"{metric} is neither a pass rate nor the mean of a score with a `range`"
    return "the cases have a `time_order`, so they are not independent" if time_ordered else None


class Standings:
    """The states may be those of live runs. A group of cases, or a case in none, is one draw."""

    def __init__(self, states: Sequence[RunState]) -> None:
        first = states[0]
        assert first.started.variant
        self._states, self._variant = states, first.started.variant
        self._info = first.definitions.metrics[self._variant.by]
        self._range = first.definitions.range(self._info) or (0.0, 1.0)

    @cached_property
    def _draws(self) -> tuple[list[int], list[int]]:
        """The cases in the sweep's order, and the place in that order where each draw starts."""
        state, seed = self._states[0], self._variant.seed
        if not state.groups:
            return stopping_order(state.ids, seed), list(range(len(state.ids)))
        members: dict[int, list[int]] = {}
        for case, group in enumerate(state.groups):
            members.setdefault(group, []).append(case)
        groups, order, starts = list(members.values()), list[int](), []
        for group in stopping_order([min(state.ids[c] for c in g) for g in groups], seed):
            starts.append(len(order))
            order += groups[group]
        return order, starts

    @property
    def order(self) -> list[int]:
        return self._draws[0]

    def scores(self, state: RunState) -> Floats:
        """One value for each draw that the run has finished: from 0 for the worst to 1 for the
        best, or NaN where it is unknown."""
        order: Indexes = np.asarray(self.order)
        starts = np.asarray(self._draws[1])
        seen = observe(state, self._info)
        low, high = self._range
        units = np.clip((seen.values - low) / (high - low), 0, 1)
        units = 1 - units if self._variant.lower_is_better else units
        # A case that its row excludes is excluded for every variant. One that the output
        # excluded is unknown, since another variant may have answered it.
        counts = ~_excluded_by_row(state, self._info.criteria)[order]
        values = np.where(seen.observed & seen.eligible, units, np.nan)[order]
        sums = np.add.reduceat(np.where(counts, values, 0), starts)
        sizes = np.add.reduceat(counts.astype(np.intp), starts)
        calls = np.frombuffer(state.calls, np.uint8).reshape(len(order), -1)
        unrun = np.add.reduceat((calls == UNRUN).any(1)[order].astype(np.intp), starts)
        reached = np.cumsum(unrun) == 0
        means: Floats = sums[reached & (sizes > 0)] / sizes[reached & (sizes > 0)]
        return means

    def beaten_by(self, confidence: float) -> list[int | None]:
        """For each variant, the one that has beaten it. Valid however often it is asked."""
        return beaten_by(list(map(self.scores, self._states)), confidence=confidence)


def _excluded_by_row(state: RunState, criteria: Sequence[str]) -> Flags:
    """Such an exclusion is listed with the case, and has no event of its own."""
    columns = [state.verdicts[state.definitions.index[name]] for name in criteria]
    each = [
        (np.frombuffer(c.codes, np.uint8) >= EXCLUDED) & (np.asarray(c.seqs) == 0) for c in columns
    ]
    flags: Flags = np.logical_and.reduce(each)[:: state.started.replicates]
    return flags
