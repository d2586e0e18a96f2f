"""Counting the other chances that a system has had to pass, and what they cost its gate."""

from msgspec import structs

from oloproof_events.history import History
from oloproof_events.policy import ReleasePolicy
from oloproof_projections.gate.looks import earlier_looks
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.sweeps import variants_tried
from oloproof_projections.run.state import RunState


def current_history(journal: Journal, state: RunState, *, looks: bool = True) -> History:
    """What the run has cited, and whatever else the journal shows to have come before it.

    A run that is stopping early needs no `looks` counted, since its method holds at any look.
    """
    with journal.store.snapshot():  # or a run that is being pruned might be missed
        variants = max(state.history.variants, variants_tried(journal, state))
        history = structs.replace(state.history, variants=variants)
        return structs.replace(history, looks=earlier_looks(journal, state)) if looks else history


def after_selection(policy: ReleasePolicy, history: History) -> ReleasePolicy:
    """The best of K variants has had K chances to pass, so each gets a Kth of the error."""
    if history.variants == 1:
        return policy
    error = (1 - policy.confidence_level) / history.variants
    return structs.replace(policy, confidence_level=1 - error)


def history_notes(history: History, policy: ReleasePolicy) -> list[str]:
    """Why intervals are wider than a first look's. `policy` has the confidence that was applied."""
    notes = []
    if history.variants > 1:
        notes.append(
            f"This system is one of {history.variants} variants tried on these cases, so its "
            f"intervals are at {policy.confidence_level * 100:.5g}% confidence."
        )
    sizes: dict[str, list[int]] = {}
    for look in history.looks:
        for name in (*look.metrics, *(f"the difference in {name}" for name in look.differences)):
            sizes.setdefault(name, []).append(look.cases)
    for name, cases in sizes.items():
        notes.append(
            f"A rule on {name} was undecided for this system at "
            f"{', '.join(map(str, cases))} cases, so its interval is wider, to allow for that."
        )
    return notes
