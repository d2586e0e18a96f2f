"""Sentences about a run's judges."""

from oloproof_events.run import EvaluatorInfo
from oloproof_projections.display import percent
from oloproof_projections.journal.preferences import preference_counts
from oloproof_projections.run.state import RunState

_ANSWER = ("input", "expected", "output")
_SHOWN_BY_TYPE = {
    "rubric_judge": _ANSWER,
    "probability_judge": _ANSWER,
    "cascade": _ANSWER,
    "rating_judge": _ANSWER,
    "pairwise_judge": ("input", "expected", "both outputs"),
    "groundedness_judge": ("input", "passages", "output"),
    "citation_support_judge": ("input", "passages", "output", "citations"),
    "model_classifier": ("its `text` and `premise`",),
}


def _shown(info: EvaluatorInfo) -> str:
    return ", ".join(dict.fromkeys((*_SHOWN_BY_TYPE[info.type], *info.reads)))


def what_judges_see(state: RunState) -> list[str]:
    """One sentence for each set of judges that are shown the same parts of a case."""
    alike: dict[str, list[str]] = {}
    for info in state.started.evaluators:
        if info.type in _SHOWN_BY_TYPE and (state.started.against or not info.is_pairwise):
            alike.setdefault(_shown(info), []).append(info.criterion)
    return [
        f"The judge of {' and '.join(criteria)} is shown only: {shown}."
        for shown, criteria in alike.items()
    ]


def pair_notes(state: RunState, criterion: str) -> list[str]:
    """A pairwise judge's wins and losses in a preference run, and its position bias."""
    counts = preference_counts(state, state.definitions.index[criterion])
    ties = sum(counts) - counts.wins - counts.losses
    identical = f" ({counts.identical} with the same answer)" * bool(counts.identical)
    notes = [
        f"{criterion}: the candidate won {counts.wins} pair(s), lost {counts.losses} and tied "
        f"{ties}{identical}."
    ]
    if counts.asked:
        notes.append(
            f"Position bias of {criterion}: on {counts.first} of {counts.asked} pair(s) "
            f"({percent(counts.first / counts.asked)}) it chose whichever answer came first, and "
            f"on {counts.second} whichever came second. Those count as ties."
        )
    return notes


def judge_notes(state: RunState) -> list[str]:
    """What a run's judges were shown, and how its pairwise ones stand."""
    notes = what_judges_see(state)
    for info in (info for info in state.started.evaluators if info.is_pairwise):
        if state.started.against:
            notes += pair_notes(state, info.criterion)
        else:
            notes.append(f"{info.criterion} judges pairs: `oloproof prefer` runs it on two runs.")
    return notes


def preference_documents(state: RunState) -> dict[str, dict[str, int]]:
    """By criterion, the counts of a preference run."""
    return {
        criterion: preference_counts(state, evaluator)._asdict()
        for criterion, evaluator in state.definitions.index.items()
    }
