"""Preference runs: which of them speaks for two runs, and what its judge said."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from oloproof_events.trust import Trust
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.state import UNJUDGED, UNREADABLE, RunState


class PreferenceCounts(NamedTuple):
    """Of a judge's pairs. The last four are all ties."""

    wins: int
    losses: int
    ties: int
    """It said so in both orders, or in one of them."""
    first: int
    """It chose whichever answer came first."""
    second: int
    identical: int

    @property
    def asked(self) -> int:
        return sum(self) - self.identical


def preference_counts(state: RunState, evaluator: int) -> PreferenceCounts:
    orders = Counter(state.verdicts[evaluator].orders.values())
    ties = sum(count for both, count in orders.items() if both and 0 in both)
    return PreferenceCounts(
        orders[1, 1], orders[-1, -1], ties, orders[1, -1], orders[-1, 1], orders[None]
    )


def preference_runs(journal: Journal, candidate: str, baseline: str | None = None) -> list[str]:
    """Those that judged a run's outputs against this baseline's, or against any. Oldest first."""
    return [
        run
        for run, entry in journal.runs.items()
        if entry.closed
        and entry.opened.against
        and entry.opened.rejudges == candidate
        and baseline in (None, entry.opened.against)
    ]


def stored_preferences(
    runs: list[RunState], candidate: RunState, baseline: RunState
) -> dict[str, RunState]:
    """For each pairwise judge of the candidate, which of `runs` holds its verdicts on these two.

    It is the first of those with the fewest missing, so that asking again can fill in what an
    outage left out, but cannot draw a more favourable result.
    """
    pair = candidate.origin, baseline.origin
    fitting = [
        run
        for run in runs
        if (run.started.rejudges, run.started.against) == pair
        and (run.fingerprints, run.groups) == (candidate.fingerprints, candidate.groups)
        and run.started.replicates == candidate.started.replicates
    ]
    chosen = {}
    for info in candidate.started.evaluators:
        if info.is_pairwise and (own := [r for r in fitting if info in r.started.evaluators]):
            columns = [run.verdicts[run.definitions.index[info.criterion]] for run in own]
            missing = [
                (run.partial, column.codes.count(UNREADABLE) + column.codes.count(UNJUDGED))
                for run, column in zip(own, columns, strict=True)
            ]
            chosen[info.criterion] = own[missing.index(min(missing))]
    return chosen


def preference_trust(
    preferences: Mapping[str, RunState], trust_of: Callable[[RunState], Mapping[str, Trust]]
) -> dict[str, Trust]:
    """A pairwise judge is trusted as it was served in its preference run."""
    return {name: trust_of(run).get(name, Trust()) for name, run in preferences.items()}
