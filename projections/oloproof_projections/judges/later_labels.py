"""Bringing a validation up to date with the blind labels that were given after it."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from msgspec import structs

from oloproof_events.journal import (
    EvaluatorValidated,
    JournalEvent,
    LabelRecorded,
    LabelWithdrawn,
    ReviewClosed,
    ReviewOpened,
    SampleDrawn,
)
from oloproof_events.run import EvaluatorInfo
from oloproof_events.trust import Trust, Validation
from oloproof_events.workspace import CaseSkipped
from oloproof_projections.journal.evaluator_versions import Version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import Labels
from oloproof_projections.run.state import RunState

_Answer = LabelRecorded | LabelWithdrawn | CaseSkipped


def _labelling(journal: Journal, criterion: str) -> Mapping[int, SampleDrawn | _Answer]:
    """By place in the journal. A workspace records a sample only when its review closes, so the
    answers of a review that is still open are left out."""
    events = {
        place: event
        for place, event in enumerate(journal.events)
        if isinstance(event, SampleDrawn | _Answer) and event.criterion == criterion
    }
    sampled = {event.run for event in events.values() if isinstance(event, SampleDrawn)}
    open_since: dict[str, int] = {}
    for place, event in enumerate(journal.events):
        if isinstance(event, ReviewOpened) and event.sample.criterion == criterion:
            open_since[event.sample.run] = place
        elif isinstance(event, ReviewClosed) and event.criterion == criterion:
            open_since.pop(event.run, None)
    return {
        place: event
        for place, event in events.items()
        if event.run in sampled and place <= open_since.get(event.run, place)
    }


def _seen_by(
    validation: Validation,
    journal: Journal,
    labelling: Mapping[int, SampleDrawn | _Answer],
    vouched_at: datetime | None,
) -> list[JournalEvent]:
    """The events that a validation has counted. One from elsewhere goes by its time."""
    made, made_at = len(journal.events), vouched_at
    for place, event in enumerate(journal.events):
        if isinstance(event, EvaluatorValidated) and event.validation is validation:
            made, made_at = place, event.at if event.adopted else None
    return [
        event
        for place, event in labelling.items()
        if (event.at <= made_at if made_at else place < made)
    ]


def with_later_labels(
    journal: Journal,
    state: RunState,
    info: EvaluatorInfo,
    trust: Trust,
    vouched_at: datetime | None = None,
) -> Trust:
    """`trust` in a judge of this run, with what has been labelled since it was validated.

    The later labels are added to the validation's own counts, since the labels behind those may
    be in another store. `vouched_at` dates a validation that is not in the journal.
    """
    labelling = _labelling(journal, info.criterion) if trust.validation else {}
    if not (trust.validation and labelling) or (info.is_pairwise and not state.started.against):
        return trust
    answers = Executions(journal, state)

    def updated(validation: Validation) -> Validation:
        seen = _seen_by(validation, journal, labelling, vouched_at)
        if len(seen) == len(labelling):
            return validation
        from oloproof_projections.judges.agreement import JudgeAgreement
        from oloproof_projections.judges.validation import observations, validation_of

        labelled = dict.fromkeys(event.run for event in reversed(list(labelling.values())))
        runs = [
            run
            for run in labelled
            if any(map(info.is_same_as, answers.state(run).started.evaluators))
        ]
        cases = observations(validation)
        # The judge is measured as it is served in the first run, which must be as it was validated.
        for first in (state, *map(answers.state, runs)):
            column = first.definitions.index[info.criterion]
            if first.verdicts[column].served_models == set(validation.served_models):
                break
        else:
            first = state
        version = Version(info, list(dict.fromkeys([first.run, state.run, *runs])))
        before, now = (
            JudgeAgreement(answers, version, Labels(journal, info.criterion, events))
            for events in (seen, labelling.values())
        )
        if not set(now.models.values()) <= set(validation.served_models):
            return validation
        old, new = (Counter(c.observation for c in (*m.cases, *m.skipped)) for m in (before, now))
        cases = cases - (old - new) + (new - old)
        return validation_of(cases, validation.scale, validation.served_models) or validation

    return structs.replace(
        trust, validation=updated(trust.validation), earlier=tuple(map(updated, trust.earlier))
    )
