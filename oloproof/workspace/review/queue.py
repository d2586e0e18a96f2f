"""Handing out a sample's cases, each to one reviewer at a time, and taking their answers."""

import time

from oloproof.labels.labelling import Label, record_labels, withdraw_label
from oloproof.store.writer import now
from oloproof.workspace.gate import rulings
from oloproof.workspace.jobs import submissions as jobs
from oloproof.workspace.protocol import tickets
from oloproof.workspace.protocol.messages import Refusal
from oloproof.workspace.protocol.review import Assignment, LabelAnswer, Turn
from oloproof.workspace.review.exhibits import exhibit
from oloproof.workspace.review.samples import Review, Reviews, ticket_secret
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.journal import ReviewClosed
from oloproof_events.storage.store import Store
from oloproof_projections.journal.labels import place_of

HOLD_SECONDS = 600
"""After this, a case that has no answer may go to someone else."""


def _still_open(space: Workspace, sample: str) -> Review:
    review = Reviews(space).get(sample)
    if review.closed:
        raise Refusal(409, "The sample has closed, and its labels are final.", "closed")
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

    def _own(self, store: Store, position: int) -> str | None:
        """The choice that they have made on a case of theirs."""
        rows = store.query(
            "SELECT choice FROM review_cases WHERE sample = ? AND position = ? AND reviewer = ?",
            *(self._sample, position, self._reviewer),
        )
        if not rows:
            raise Refusal(409, "That case has gone to another reviewer.", "not_yours")
        return str(rows[0][0]) if rows[0][0] else None

    def _hold(self, store: Store) -> int | None:
        """The case that they have already, so that none can be passed over; or the next."""
        moment = time.time()
        rows = store.query(
            """UPDATE review_cases SET reviewer = ?2, held_until = ?4
            WHERE sample = ?1 AND position = (
                SELECT position FROM review_cases
                WHERE sample = ?1 AND choice IS NULL AND (reviewer = ?2 OR held_until < ?3)
                ORDER BY reviewer IS NOT ?2, held_until, position LIMIT 1
            ) RETURNING position""",
            *(self._sample, self._reviewer, moment, moment + HOLD_SECONDS),
        )
        return int(rows[0][0]) if rows else None

    def _assignment(self, reviews: Reviews, review: Review, position: int) -> Assignment:
        run, criterion = review.sample.run, review.sample.criterion
        unit = review.sample.units[position]
        collector = reviews.collectors.get(review.summary.project.name)
        if not collector or jobs.made(self._space.store, run):
            found = exhibit(self._space.store, self._state, criterion, unit)
            return Assignment(position=position, exhibit=found)
        expires = int(time.time()) + tickets.TICKET_SECONDS
        ticket = tickets.Ticket(run, review.head, criterion, unit, expires)
        return Assignment(
            position=position,
            url=collector + tickets.case_path(run, unit),
            ticket=tickets.signed(ticket, ticket_secret(self._space)),
        )

    def turn(self) -> Turn:
        with self._space.writing() as store:
            reviews = Reviews(self._space)
            review = reviews.get(self._sample)
            if not (review.closed or reviews.has_content(review.summary)):
                message = "The project has no collector to read its cases from. Ask an owner."
                raise Refusal(409, message, "no_collector")
            position = None if review.closed else self._hold(store)
            answers = store.query(
                "SELECT position, choice FROM review_cases "
                "WHERE sample = ? AND reviewer = ? AND choice IS NOT NULL ORDER BY turn",
                *(self._sample, self._reviewer),
            )
            waiting = store.query(
                "SELECT 1 FROM review_cases WHERE sample = ? AND reviewer IS NULL LIMIT 1",
                self._sample,
            )
        return Turn(
            progress=reviews.progress(review),
            case=None if position is None else self._assignment(reviews, review, position),
            yours=len(answers),
            last=LabelAnswer(*answers[-1]) if answers and not review.closed else None,
            is_ending=not waiting,
        )

    def answer(self, answer: LabelAnswer) -> None:
        """The last one closes the sample."""
        space, note = self._space, answer.note.strip()
        with space.writing() as store:
            earlier = self._own(store, answer.position)
            if earlier == answer.choice:
                return
            review = _still_open(space, self._sample)
            if earlier:
                raise Refusal(409, "You have answered that case already.", "not_yours")
            if note and not Reviews(space).takes_notes(review.summary):
                raise Refusal(403, "This run's `egress` does not let the workspace keep notes.")
            store.query(
                "UPDATE review_cases SET choice = ?3, turn = "
                "(SELECT coalesce(max(turn), 0) + 1 FROM review_cases WHERE sample = ?1) "
                "WHERE sample = ?1 AND position = ?2",
                *(self._sample, answer.position, answer.choice),
            )
            if answer.choice != "skip":
                place = place_of(self._state, review.sample.units[answer.position])
                passed, criterion = answer.choice == "pass", review.sample.criterion
                label = Label(criterion, place, self._reviewer, passed, blind=True, note=note)
                record_labels(space.writer.journal, [label])
            if store.query(
                "SELECT 1 FROM review_cases WHERE sample = ? AND choice IS NULL LIMIT 1",
                self._sample,
            ):
                return
            _record_closing(store, review, self._reviewer)
        rulings.decide(space, self._reviewer, review.sample.run)

    def undo(self, position: int) -> None:
        """They hold that case again, and the one that they held goes back to the queue."""
        with self._space.writing() as store:
            review, earlier = _still_open(self._space, self._sample), self._own(store, position)
            if earlier is None:
                return
            store.query(
                "UPDATE review_cases SET reviewer = NULL, held_until = 0 "
                "WHERE sample = ? AND reviewer = ? AND choice IS NULL",
                *(self._sample, self._reviewer),
            )
            store.query(
                "UPDATE review_cases SET choice = NULL, held_until = ? "
                "WHERE sample = ? AND position = ?",
                *(time.time() + HOLD_SECONDS, self._sample, position),
            )
            if earlier != "skip":
                place = place_of(self._state, review.sample.units[position])
                criterion = review.sample.criterion
                withdraw_label(self._space.writer.journal, criterion, place, self._reviewer)
