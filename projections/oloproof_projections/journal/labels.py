"""The fold of a journal's samples and labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import NamedTuple

from oloproof_events.journal import JournalEvent, LabelRecorded, LabelWithdrawn, SampleDrawn
from oloproof_events.workspace import CaseSkipped
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.state import RunState

ExecutionKey = tuple[str, str, int]
"""An execution: its run, case id and replicate."""


def person(name: str) -> str:
    """`Ana ` and `ana` are one labeller."""
    return " ".join(name.split()).casefold()


def place_of(state: RunState, unit: int) -> ExecutionKey:
    case, replicate = divmod(unit, state.started.replicates)
    return state.run, state.ids[case], replicate


class Labels:
    """All that people have said on one criterion, less what they withdrew. Oldest first."""

    def __init__(
        self, journal: Journal, criterion: str, events: Iterable[JournalEvent] | None = None
    ) -> None:
        """With `events`, only those of the journal."""
        self.samples: defaultdict[str, list[SampleDrawn]] = defaultdict(list)
        """By run."""
        self.given: dict[ExecutionKey, list[LabelRecorded]] = {}
        self.skips: dict[ExecutionKey, list[CaseSkipped]] = {}
        """Only those with a note."""
        for event in journal.events if events is None else events:
            match event:
                case CaseSkipped() if event.criterion == criterion:
                    place = event.run, event.case_id, event.replicate
                    self.skips.setdefault(place, []).append(event)
                case SampleDrawn() if event.criterion == criterion:
                    self.samples[event.run].append(event)
                case LabelRecorded() if event.criterion == criterion:
                    place = event.run, event.case_id, event.replicate
                    self.given.setdefault(place, []).append(event)
                case LabelWithdrawn() if event.criterion == criterion:
                    given = self.given.get((event.run, event.case_id, event.replicate), [])
                    own = [at for at, old in enumerate(given) if person(old.by) == person(event.by)]
                    if own:
                        del given[own[-1]]

    def blind(self, place: ExecutionKey) -> list[LabelRecorded]:
        return [label for label in self.given.get(place, ()) if label.blind]

    def latest(self, place: ExecutionKey, by: str, *, blind: bool) -> LabelRecorded | None:
        given = reversed(self.given.get(place, ()))
        return next((x for x in given if x.blind == blind and person(x.by) == person(by)), None)

    def unlabelled(self, state: RunState, sample: SampleDrawn, by: str | None = None) -> list[int]:
        """The drawn units that this person, or else anybody, has yet to label."""

        def done(place: ExecutionKey) -> object:
            return self.latest(place, by, blind=True) if by else self.blind(place)

        return [unit for unit in sample.units if not done(place_of(state, unit))]

    def skipped(self, state: RunState) -> Iterator[ExecutionKey]:
        """The drawn cases of a run that people passed over, and nobody has labelled.

        Those after a sample's last answer, in the order of the draw, have only not been reached.
        Samples may overlap, so an answer counts as progress in one of them alone: the one that has
        been worked through most nearly in order.
        """
        samples = [[place_of(state, u) for u in sample.units] for sample in self.samples[state.run]]
        answered = {p for places in samples for p in places if self.blind(p) or p in self.skips}

        def reached(places: list[ExecutionKey]) -> list[ExecutionKey]:
            return list(dropwhile(lambda place: place not in answered, reversed(places)))

        def share_answered(places: list[ExecutionKey]) -> float:
            return len(answered.intersection(places)) / max(len(reached(places)), 1)

        for places in sorted(samples, key=share_answered, reverse=True):
            yield from [place for place in reached(places) if not self.blind(place)]
            answered.difference_update(places)

    def unseeded(self, run: str) -> SampleDrawn | None:
        """The run's largest sample whose seed nobody chose. A further draw extends it."""
        found = [sample for sample in self.samples[run] if not sample.chosen_seed]
        return max(found, key=lambda sample: sample.size, default=None)

    def correcting(self, run: str) -> SampleDrawn | None:
        return next((sample for sample in self.samples[run] if sample.corrects), None)

    def correction(self, state: RunState) -> tuple[tuple[int, bool | None], ...]:
        """Each case of the run's correcting sample, with its first label.

        It holds from the draw on, and a later label changes nothing, so nobody can see the
        corrected interval and then keep back or amend the labels that spoil it.
        """
        sample = self.correcting(state.run)
        return tuple(
            (unit, next((label.passed for label in self.blind(place_of(state, unit))), None))
            for unit in (sample.units if sample else ())
        )


class CaseNote(NamedTuple):
    """What a person wrote beside a label or a skip."""

    case_id: str
    replicate: int
    criterion: str
    by: str
    answer: str
    """Such as pass, fail, skip, a rating or the side preferred."""
    text: str


PREFERRED = {1: "candidate", 0: "tie", -1: "baseline"}


def _answer(journal: Journal, label: LabelRecorded) -> str:
    if label.grade is None:
        return "pass" if label.passed else "fail"
    is_pair = journal.runs[label.run].opened.against
    return PREFERRED[label.grade] if is_pair else str(label.grade)


def case_notes(journal: Journal, run: str) -> list[CaseNote]:
    """The notes on a run's cases that have not been erased, oldest first.

    A note goes with its label when that is withdrawn or replaced. A note on a skip stays until the
    same person labels the case with a new note.
    """
    notes: dict[tuple[object, ...], CaseNote] = {}
    for event in journal.events:
        if not isinstance(event, LabelRecorded | LabelWithdrawn | CaseSkipped) or event.run != run:
            continue
        about = event.case_id, event.replicate, event.criterion
        label, skip = ((*about, person(event.by), skipped) for skipped in (False, True))
        if not isinstance(event, CaseSkipped):
            notes.pop(label, None)
        if isinstance(event, LabelWithdrawn) or not (text := journal.content.value(event.note)):
            continue
        notes.pop(skip, None)
        if isinstance(event, CaseSkipped):
            notes[skip] = CaseNote(*about, event.by, "skip", text)
        else:
            notes[label] = CaseNote(*about, event.by, _answer(journal, event), text)
    return list(notes.values())


def last_note(journal: Journal, criterion: str, place: ExecutionKey, by: str) -> str:
    """The note of this person's last answer, even if they have taken that answer back."""
    for event in reversed(journal.events):
        if isinstance(event, LabelRecorded | CaseSkipped):
            about = event.criterion, (event.run, event.case_id, event.replicate), person(event.by)
            if about == (criterion, place, person(by)):
                return str(journal.content.value(event.note, ""))
    return ""


def case_answers(journal: Journal, state: RunState) -> list[CaseNote]:
    """Each person's latest label of each of a run's cases, and every note."""
    answers: dict[tuple[str, int, str, str], CaseNote] = {}
    for criterion in state.definitions.index:
        for (run, case_id, replicate), labels in Labels(journal, criterion).given.items():
            for label in labels if run == state.run else ():
                about = case_id, replicate, criterion
                answer = _answer(journal, label)
                answers[*about, person(label.by)] = CaseNote(*about, label.by, answer, "")
    notes = case_notes(journal, state.run)
    for note in notes:
        if note.answer != "skip":
            answers.pop((*note[:3], person(note.by)), None)
    return [*answers.values(), *notes]
