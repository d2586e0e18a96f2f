"""Ranking metrics read tallies of scores, which outlive the scores' redaction or erasure."""

import numpy as np

from oloproof_events.run import MetricInfo, ScoresTallied
from oloproof_events.vocabulary import ValueKind
from oloproof_projections.metrics.observations import Observations, observe
from oloproof_projections.run.state import RunState


def tally(state: RunState, evaluator: int, part: int | None, seen: Observations) -> ScoresTallied:
    """The tally of `seen`, the cases of slice `part`; or the recorded one, if scores are away."""
    if state.verdicts[evaluator].scores_withheld:
        none = ScoresTallied(evaluator=evaluator, slice=part, positives=(), negatives=())
        recorded = state.tallies.get((evaluator, part), none)
        fits = len(recorded.positives) == len(recorded.negatives)
        total = sum(recorded.positives) + sum(recorded.negatives)
        return recorded if fits and total == np.count_nonzero(seen.observed) else none
    scores, ranks = np.unique(seen.seen, return_inverse=True)
    positive = seen.positive[seen.observed]
    return ScoresTallied(
        evaluator=evaluator,
        slice=part,
        positives=tuple(np.bincount(ranks[positive], minlength=len(scores)).tolist()),
        negatives=tuple(np.bincount(ranks[~positive], minlength=len(scores)).tolist()),
    )


def all_tallies(state: RunState) -> list[ScoresTallied]:
    found = []
    for at, evaluator in enumerate(state.started.evaluators):
        if evaluator.kind is ValueKind.ranking:
            seen = observe(
                state, MetricInfo(id="", type="ranking", criteria=(evaluator.criterion,))
            )
            found.append(tally(state, at, None, seen))
            for part in state.slices.occupied():
                found.append(tally(state, at, part.number, seen.take(np.asarray(part.cases))))
    return found
