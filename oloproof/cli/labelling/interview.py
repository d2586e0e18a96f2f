"""Asking a person about one case after another."""

import sys
from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import json

from oloproof.api import deciding
from oloproof.cli.comparing import Against
from oloproof.cli.labelling import advice
from oloproof.cli.labelling.selection import LabelTarget
from oloproof.cli.shell import out
from oloproof.labels import needs
from oloproof.labels.labelling import Label, record_labels, withdraw_label
from oloproof.labels.material import Material, materials, question, require_outputs, saved_files
from oloproof.report.cases.view import JudgmentRow
from oloproof.report.terminal.run import show_run
from oloproof.report.views import RunView
from oloproof.report.wording.text import printable, shortened
from oloproof.store.project import ProjectStore
from oloproof_projections.audit import check_conclusions
from oloproof_projections.journal.labels import case_notes, place_of
from oloproof_projections.journal.samples import frame

_LONGEST = 20_000
_COMMANDS = {key: word for word in ("skip", "undo", "quit") for key in (word, word[0])}


def _show(name: str, value: Any, indent: int = 0) -> None:
    """Text as it was written, and an object field by field, since that is how people read."""
    out().line(f"{' ' * indent}{name}:")
    if isinstance(value, dict) and value and not indent:
        for key, part in value.items():
            _show(key, part, 2)
        return
    text = value if isinstance(value, str) and value else json.format(json.encode(value)).decode()
    for line in shortened(text, _LONGEST).split("\n"):
        words = line.lstrip(" ")
        if words:
            out().prose(words, indent + 2 + min(len(line) - len(words), 20))
        else:
            out().line()


def _lowered(title: str) -> str:
    return title.lower() if title.isalpha() else title


class Interview:
    """Each answer is stored at once, so stopping at any point loses nothing."""

    def __init__(self, subject: LabelTarget, by: str, *, blind: bool) -> None:
        self._subject, self._by, self._blind = subject, by, blind

    def ask(self, units: Sequence[int]) -> None:
        subject, criterion = self._subject, self._subject.info.criterion
        if not units:
            out().prose("No drawn case is left to label.")
            return
        if asked := question(subject.state, subject.evaluator):
            _show("The judge was asked", asked)
        readable = {
            material.unit for material in materials(subject.cases, subject.evaluator, sorted(units))
        }
        queue = [unit for unit in units if unit in readable]
        answered: list[bool] = []
        while len(answered) < len(queue):
            [material] = materials(subject.cases, subject.evaluator, [queue[len(answered)]])
            self._present(material, f"{len(answered) + 1} of {len(queue)}")
            with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                for name, copy in saved_files(subject.cases, material.unit, Path(folder)).items():
                    out().line(f"To see {printable(name)}, open {copy}")
                answer, note = self._answer(can_undo=bool(answered))
            if answer == "quit":
                break
            if answer == "undo":
                if answered.pop():
                    place = place_of(subject.state, queue[len(answered)])
                    withdraw_label(subject.journal, criterion, place, self._by)
                continue
            place = place_of(subject.state, material.unit)
            value = None if answer == "skip" else subject.choices.value(answer, material.unit)
            label = Label(criterion, place, self._by, value, self._blind, note)
            record_labels(subject.journal, [label])
            answered.append(answer != "skip")
        out().line()
        out().prose(f"Stored {sum(answered)} label(s); {len(queue) - sum(answered)} left to label.")

    def _present(self, material: Material, position: str) -> None:
        subject = self._subject
        out().line()
        out().line(f"── {position} · {place_of(subject.state, material.unit)[1]} ──")
        _show("input", material.input)
        if material.expected is not None:
            _show("expected", material.expected)
        for kind, payloads in material.sources.items():
            _show(kind, payloads)
        for name, output in material.outputs.items():
            _show(name, output)
        if not self._blind:
            judgment = subject.cases.unit(material.unit).judgments.get(subject.info.criterion)
            out().prose(JudgmentRow("verdict", judgment).words if judgment else "verdict: none")
            if subject.choices.is_pair:
                out().prose(f"The candidate is {subject.choices.word(1, material.unit)}.")
            _, case_id, replicate = place_of(subject.state, material.unit)
            for note in case_notes(subject.journal, subject.state.run):
                if note[:3] == (case_id, replicate, subject.info.criterion):
                    out().prose(f"note by {note.by} ({note.answer}): {note.text}")

    def _answer(self, *, can_undo: bool) -> tuple[str, str]:
        """The end of the input is a quit."""
        choices = self._subject.choices.listed
        answers = _COMMANDS | {key: c.word for c in choices for key in (c.word, c.key) if key}
        named = [c.word if c.word == c.title else f"{c.key} {_lowered(c.title)}" for c in choices]
        keys = ", ".join([*named, "s skip (a note may follow)", *["u undo"] * can_undo, "q quit"])
        while True:
            out().prose(f"{self._subject.info.criterion}? {keys}")
            typed = sys.stdin.readline() or "quit"
            word, _, note = typed.encode(errors="replace").decode().strip().partition(" ")
            answer = answers.get(word.lower())
            if answer and (can_undo or answer != "undo"):
                return answer, note.strip()


def guide(store: ProjectStore, subject: LabelTarget, by: str) -> None:
    """From an unvalidated judge to a decided gate."""
    state, trial = subject.state, subject.trial()
    check_conclusions(state)
    if not state.started.against:
        subject.policy.check_rules(state.definitions.check_rule, compares=False)
    if not (trial.cleared and trial.in_doubt):
        if units := frame(subject.answers, state, subject.evaluator):
            require_outputs(subject.cases, subject.evaluator, units)
        if words := needs.validation_advice(trial):
            out().prose(words)
        Interview(subject, by, blind=True).ask(subject.plan.draw_for_validation(trial))
        trial = subject.trial()
    advice.show_trial(out(), trial)
    if trial.cleared:
        trial.validate(by)
        out().prose(f"Validated {trial.version.name}. To take the validation to CI:")
        out().line(
            f"  oloproof evaluators validate {trial.version.info.version[:12]} --by {quote(by)} "
            "--out validation.json"
        )
    elif trial.in_doubt:
        out().prose("The judge is not validated. `oloproof review` again goes on from here.")
    else:
        out().prose(advice.STILL_VALIDATED)
    against = Against.of(store, state.started.project, subject.policy, shared_cases=False)
    if state.started.against and state.started.rejudges:
        out().line("To decide the comparison:")
        out().line(f"  oloproof compare {state.started.rejudges.run} {state.started.against.run}")
    elif against and against.baseline != state.run:  # the run rules alone are not its gate
        out().line("To decide it against the baseline:")
        out().line(f"  oloproof gate {state.run[-8:]}")
    elif subject.policy.value.run_rules:
        out().line()
        release = deciding.gate(store, state, subject.policy)
        show_run(out(), RunView(state, release))
