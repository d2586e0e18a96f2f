"""Sentences about a run's judges."""

from oloproof_events.run import EvaluatorInfo
from oloproof_projections.run.state import RunState

_ANSWER = ("input", "expected", "output")
_SHOWN_BY_TYPE = {
    "rubric_judge": _ANSWER,
    "probability_judge": _ANSWER,
    "cascade": _ANSWER,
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
        if info.type in _SHOWN_BY_TYPE:
            alike.setdefault(_shown(info), []).append(info.criterion)
    return [
        f"The judge of {' and '.join(criteria)} is shown only: {shown}."
        for shown, criteria in alike.items()
    ]
