"""Drawing samples and giving labels, in any store's journal."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from oloproof.errors import ConfigError
from oloproof.store.writer import now
from oloproof_events.content import Piece, keep_value
from oloproof_events.journal import LabelRecorded, LabelWithdrawn, SampleDrawn
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import CaseSkipped
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import ExecutionKey, Labels, person
from oloproof_projections.journal.samples import drawn, frame
from oloproof_projections.run.state import FAILED, UNREADABLE, RunState

MAX_NAME = 200


class Label(NamedTuple):
    criterion: str
    place: ExecutionKey
    by: str
    value: int | None
    """True, False or a grade. None is a skip, which is recorded only for the sake of its note."""
    blind: bool
    note: str = ""


def checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise ConfigError(f"Give the person's name, in 1 to {MAX_NAME} printable characters.")
    return name


def fresh_seed() -> int:
    return 10**8 + secrets.randbelow(9 * 10**8)


def draw_sample(
    answers: Executions,
    state: RunState,
    evaluator: int,
    size: int,
    *,
    seed: int | None = None,
    corrects: bool = False,
) -> SampleDrawn:
    """The same request gives the same sample. It is on record before any of its cases is shown."""
    if state.started.part:  # as of a diagnosis, or of `run --failed`
        raise ConfigError(
            f"{state.run} holds only chosen cases, so a sample of it would not show how good the "
            "judge is on the suite. Name a whole run."
        )
    journal = answers.journal
    with journal.store.transaction():
        sample = drawn(
            answers,
            state,
            evaluator,
            size,
            at=now(),
            fresh_seed=fresh_seed(),
            seed=seed,
            corrects=corrects,
        )
        if sample not in journal.of_type(SampleDrawn):
            journal.store.record(sample)
    return sample


def chosen_units(
    answers: Executions, state: RunState, evaluator: int, case_ids: Sequence[str], failures: bool
) -> list[int]:
    """The named cases and, with `failures`, those that the evaluator failed or could not judge.

    On a scale, a case in the lower half has failed.
    """
    labellable, codes = set(frame(answers, state, evaluator)), state.verdicts[evaluator].codes
    units: list[int] = []
    for case_id in case_ids:
        if not (replicates := answers.units(state.run, case_id)):
            raise ConfigError(f"{state.run} has no case '{case_id}'.")
        if labellable.isdisjoint(replicates):
            raise ConfigError(f"The case '{case_id}' has no output for this criterion to label.")
        units += (unit for unit in replicates if unit in labellable)
    if failures:
        scale, scores = state.started.evaluators[evaluator].scale, state.verdicts[evaluator].scores
        units += sorted(
            unit
            for unit in labellable
            if codes[unit] in (FAILED, UNREADABLE) or (scale and scores[unit] < scale.middle)
        )
    return list(dict.fromkeys(units))


def unrecorded(journal: Journal, labels: Sequence[Label]) -> list[Label]:
    """Those that say something else than the same person said last."""
    known = {name: Labels(journal, name) for name in {label.criterion for label in labels}}

    def is_new(label: Label) -> bool:
        if label.value is None:
            skips = known[label.criterion].skips.get(label.place, ())
            own = [skip for skip in skips if person(skip.by) == person(label.by)]
            return not own or journal.content.value(own[-1].note, label.note) != label.note
        old = known[label.criterion].latest(label.place, label.by, blind=label.blind)
        if old is None or old.value != label.value:
            return True
        # A note that was erased does not come back with the sheet that it came from.
        note: str = journal.content.value(old.note, label.note) if old.note else ""
        return note != label.note

    return list(filter(is_new, labels))


def record_labels(journal: Journal, labels: Iterable[Label]) -> None:
    """All or none. The caller has checked that each blind one is of a drawn unit."""
    pieces: list[Piece] = []
    events: list[LabelRecorded | CaseSkipped] = []
    for criterion, (run, case_id, replicate), by, value, blind, text in labels:
        note = keep_value(Category.label_notes, text, pieces) if text else None
        about: dict[str, Any] = {
            "at": now(),
            "run": run,
            "criterion": criterion,
            "case_id": case_id,
            "replicate": replicate,
            "by": checked_name(by),
        }
        if value is not None:
            about["passed" if isinstance(value, bool) else "grade"] = value
            events.append(LabelRecorded(**about, blind=blind, note=note))
        elif note:
            events.append(CaseSkipped(**about, note=note))
    if events:
        journal.store.record(*events, pieces=pieces)


def withdraw_label(journal: Journal, criterion: str, place: ExecutionKey, by: str) -> None:
    run, case_id, replicate = place
    journal.store.record(
        LabelWithdrawn(
            at=now(),
            run=run,
            criterion=criterion,
            case_id=case_id,
            replicate=replicate,
            by=checked_name(by),
        )
    )
