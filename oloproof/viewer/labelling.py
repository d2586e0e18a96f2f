"""Blind labelling in the viewer: the samples of `oloproof review`, on the queue's page."""

from threading import Lock
from typing import Annotated, Any

from msgspec import Meta, Struct

from oloproof.config.policy import Policy
from oloproof.errors import ConfigError
from oloproof.labels.choices import Choices
from oloproof.labels.labelling import Label, checked_name, record_labels, withdraw_label
from oloproof.labels.lifecycle import Trial
from oloproof.labels.material import require_outputs
from oloproof.labels.plan import LabelPlan
from oloproof.report.cases.exhibits import exhibit
from oloproof.viewer.local_runs import LocalRuns
from oloproof_projections.journal.evaluator_versions import find_version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import place_of
from oloproof_projections.journal.samples import frame, labelled_evaluator, labelled_run
from oloproof_projections.run.cases import Cases

_LONGEST_NOTE = 2000


class GivenAnswer(Struct):
    """What queue.js sends. To take an answer back, it sends only the position."""

    position: int
    choice: str = ""
    note: Annotated[str, Meta(max_length=_LONGEST_NOTE)] = ""


class LocalJudge:
    """One judge of one run, as something to check against labels."""

    def __init__(self, store: LocalRuns, run: str, criterion: str) -> None:
        self.store, self.criterion = store, criterion
        self.state = store.fold(labelled_run(store.journal, store.fold(run), criterion))
        self.evaluator = labelled_evaluator(self.state, criterion)
        self.choices = Choices(self.state, self.evaluator)
        self.policy = Policy.chosen(None, store.file.parent, compares=False).value
        self._answers = Executions(store.journal, self.state)

    def trial(self) -> Trial:
        version = find_version(self.store.journal, self.criterion, self.state.run)
        return Trial(self._answers, version, self.policy)

    def sitting(self, by: str) -> "Sitting":
        return Sitting(self, by)

    def draw(self) -> list[int]:
        units = frame(self._answers, self.state, self.evaluator)
        require_outputs(Cases(self.store, self.state), self.evaluator, units)
        plan = LabelPlan(self._answers, self.state, self.evaluator, self.policy)
        return plan.draw_for_validation(self.trial())


class Sitting:
    """One person's pass through drawn cases. Each answer is stored at once."""

    longest_note = _LONGEST_NOTE

    def __init__(self, judge: LocalJudge, by: str) -> None:
        self.judge, self.by = judge, checked_name(by)
        self._units = judge.draw()
        self._given: list[GivenAnswer] = []
        self._undone_notes: dict[int, str] = {}
        self._lock = Lock()

    def turn(self) -> dict[str, Any]:
        """In the form of a workspace's `Turn`. It holds nothing that the judge said."""
        judge, given = self.judge, list(self._given)
        position, case = len(given), None
        if position < len(self._units):
            case = {
                "position": position,
                "note": self._undone_notes.get(position, ""),
                "exhibit": exhibit(
                    judge.store, judge.state, judge.criterion, self._units[position]
                ),
            }
        skipped = sum(answer.choice == "skip" for answer in given)
        progress = {
            "size": len(self._units),
            "labelled": position - skipped,
            "skipped": skipped,
            "closed": case is None,
        }
        last = given[-1] if given else None
        return {"progress": progress, "case": case, "yours": position, "last": last}

    def answer(self, answer: GivenAnswer) -> None:
        judge = self.judge
        if answer.choice not in ("skip", *(choice.word for choice in judge.choices.listed)):
            raise ConfigError(f"The answer must be {judge.choices.wanted}, or skip.")
        with self._lock:
            if not answer.position == len(self._given) < len(self._units):
                raise ConfigError("That case has already been answered, perhaps in another tab.")
            unit = self._units[answer.position]
            value = None if answer.choice == "skip" else judge.choices.value(answer.choice, unit)
            place = place_of(judge.state, unit)
            label = Label(judge.criterion, place, self.by, value, True, answer.note.strip())
            record_labels(judge.store.journal, [label])
            self._given.append(answer)

    def undo(self, position: int) -> None:
        judge = self.judge
        with self._lock:
            if not self._given or position != self._given[-1].position:
                raise ConfigError("Only the last answer can be taken back.")
            if self._given[-1].choice != "skip":
                place = place_of(judge.state, self._units[position])
                withdraw_label(judge.store.journal, judge.criterion, place, self.by)
            self._undone_notes[position] = self._given.pop().note
