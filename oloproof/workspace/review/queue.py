"""Handing out a sample's cases, each to one reviewer at a time, and taking their answers."""

import time

from oloproof.errors import ConfigError
from oloproof.labels.choices import Choices
from oloproof.labels.labelling import Label, record_labels, withdraw_label
from oloproof.report.cases.exhibits import exhibit
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    Conflict,
    Forbidden,
)
from oloproof.workspace.gate import rulings
from oloproof.workspace.protocol import tickets
from oloproof.workspace.protocol.review import Assignment, LabelAnswer, ReviewTurn
from oloproof.workspace.review.samples import Review, Reviews, ticket_secret
from oloproof.workspace.storage import jobs_table
from oloproof.workspace.storage.review_table import SampleCases
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.journal import ReviewClosed
from oloproof_events.storage.store import Store
from oloproof_projections.journal.labels import last_note, place_of

HOLD_SECONDS = 600
"""After this, a case that has no answer may go to someone else."""


def _still_open(space: Workspace, sample: str) -> Review:
    review = Reviews(space).get(sample)
    if review.closed:
        raise Conflict("The sample has closed, and its labels are final.", "closed")
    return review


def _record_closing(store: Store, review: Review, by: str) -> None:
    sample = review.sample
    store.record(sample, ReviewClosed(at=now(), by=by, run=sample.run, criterion=sample.criterion))


def close(space: Workspace, by: str, sample: str) -> None:
    """Before every case has an answer. The rest are missing, which can only widen the interval."""
    with space.writing() as store:
        review = _still_open(space, sample)
        _record_closing(store, review, by)
    rulings.decide(space, by, review.sample.run)


class Queue:
    """One sample, for one reviewer. A request that is sent twice has its effect once."""

    def __init__(self, space: Workspace, sample: str, reviewer: str) -> None:
        self._space, self._sample, self._reviewer = space, sample, reviewer
        self._state = space.fold(Reviews(space).get(sample).sample.run)

    def _own(self, cases: SampleCases, position: int) -> str | None:
        """The choice that they have made on a case of theirs."""
        reviewer, choice = cases.state_of(position)
        if reviewer != self._reviewer:
            raise Conflict("That case has gone to another reviewer.", "not_yours")
        return choice

    def _assignment(self, reviews: Reviews, review: Review, position: int) -> Assignment:
        run, criterion = review.sample.run, review.sample.criterion
        unit = review.sample.units[position]
        with self._space.reading() as ledger:
            place = place_of(self._state, unit)
            note = last_note(ledger.journal, criterion, place, self._reviewer)
        collector = reviews.collectors.get(review.summary.project.name)
        if not collector or jobs_table.made(self._space.store, run):
            shown = exhibit(self._space.store, self._state, criterion, unit)
            return Assignment(position=position, note=note, exhibit=shown)
        expires = int(time.time()) + tickets.TICKET_SECONDS
        ticket = tickets.Ticket(run, review.head, criterion, unit, expires)
        return Assignment(
            position=position,
            note=note,
            url=collector + tickets.case_path(run, unit),
            ticket=tickets.signed(ticket, ticket_secret(self._space)),
        )

    def turn(self) -> ReviewTurn:
        with self._space.writing() as store:
            reviews = Reviews(self._space)
            review = reviews.get(self._sample)
            if not (review.closed or reviews.has_content(review.summary)):
                message = "The project has no collector to read its cases from. Ask an owner."
                raise Conflict(message, "no_collector")
            cases = SampleCases(store, self._sample)
            position = None if review.closed else cases.hold(self._reviewer, HOLD_SECONDS)
            answers = cases.answers_of(self._reviewer)
        last = LabelAnswer(*answers[-1]) if answers and not review.closed else None
        return ReviewTurn(
            progress=reviews.progress(review),
            case=None if position is None else self._assignment(reviews, review, position),
            yours=len(answers),
            last=last if last and last.position >= review.settled else None,
        )

    def answer(self, answer: LabelAnswer) -> None:
        """The last one closes the sample."""
        space, note = self._space, answer.note.strip()
        with space.writing() as store:
            cases = SampleCases(store, self._sample)
            earlier = self._own(cases, answer.position)
            if earlier == answer.choice:
                return
            review = _still_open(space, self._sample)
            if earlier:
                raise Conflict("You have answered that case already.", "not_yours")
            if note and not Reviews(space).takes_notes(review.summary):
                raise Forbidden("This run's `egress` does not let the workspace keep notes.")
            unit, criterion = review.sample.units[answer.position], review.sample.criterion
            choices = Choices(self._state, self._state.definitions.index[criterion])
            if answer.choice not in ("skip", *(choice.word for choice in choices.listed)):
                raise ConfigError(f"'{criterion}' takes {choices.wanted.lower()}, or skip.")
            if not answer.may_close and cases.unanswered() == 1:
                raise Conflict("This answer would close the sample.", "would_close")
            cases.answer(answer.position, answer.choice)
            value = None if answer.choice == "skip" else choices.value(answer.choice, unit)
            label = Label(criterion, place_of(self._state, unit), self._reviewer, value, True, note)
            record_labels(space.writer.journal, [label])
            if cases.unanswered():
                return
            _record_closing(store, review, self._reviewer)
        rulings.decide(space, self._reviewer, review.sample.run)

    def undo(self, position: int) -> None:
        """They hold that case again, and the one that they held goes back to the queue."""
        with self._space.writing() as store:
            cases = SampleCases(store, self._sample)
            review, earlier = _still_open(self._space, self._sample), self._own(cases, position)
            if earlier is None:
                return
            if position < review.settled:
                raise Conflict("That answer became final when the sample first closed.", "closed")
            cases.reopen(position, self._reviewer, HOLD_SECONDS)
            if earlier != "skip":
                place = place_of(self._state, review.sample.units[position])
                criterion = review.sample.criterion
                withdraw_label(self._space.writer.journal, criterion, place, self._reviewer)
