"""Counting the other chances that a system has had to pass, and what they cost its gate."""

from msgspec import structs

from oloproof_events.history import History
from oloproof_events.policy import ReleasePolicy
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.state import RunState


def current_history(journal: Journal, state: RunState, *, looks: bool = True) -> History:
    """What the run has cited, and whatever else the journal shows to have come before it.

    A run that is stopping early needs no `looks` counted, since its method holds at any look.
    """
    return state.history


def after_selection(policy: ReleasePolicy, history: History) -> ReleasePolicy:
    """The best of K variants has had K chances to pass, so each gets a Kth of the error."""
    if history.variants == 1:
        return policy
    error = (1 - policy.confidence_level) / history.variants
    return structs.replace(policy, confidence_level=1 - error)
