"""Label sheets: a table, or JSON lines, that goes out blank and comes back with verdicts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import json

from oloproof.datasets.cells import parse_number
from oloproof.datasets.json_rows import read_json_rows
from oloproof.datasets.tables import read_table, write_table
from oloproof.errors import ConfigError
from oloproof.labels.choices import ANSWER_COLUMNS, Choices
from oloproof.labels.labelling import Label, checked_name
from oloproof.labels.material import materials, saved_files
from oloproof.values.json import shown
from oloproof_events.journal import SampleDrawn
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import ExecutionKey, Labels, person, place_of
from oloproof_projections.journal.samples import labelled_evaluator
from oloproof_projections.run.cases import Cases
from oloproof_projections.run.state import RunState

COLUMNS = (
    *("scenario_id", "input", "expected", "output", "passed", "labelled_by", "note", "run_id"),
    *("criterion", "purpose", "sample_seed", "sample_requested_size", "sample_index"),
    *("execution_id", "judge_passed"),
)
_READ = (*COLUMNS, "rating", "better")
_REQUIRED = ("scenario_id", "run_id", "criterion", "purpose")
_JSON_SUFFIXES = (".jsonl", ".ndjson")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_CELL = 32_000
"""Excel spills a cell of more than 32,767 characters into the rows below."""
_FAULTS_SHOWN = 10
_RESPELLED = re.compile(r"[-+\d\s.,/:%eE]+|true|false|[a-z]{3,9}[- ]?\d+|\d+[- ][a-z]{3,9}", re.I)
"""Ids that a spreadsheet reads as a number, a date or a truth value, and saves its own way."""


def _cell(value: Any) -> str:
    text = json.format(json.encode(value), indent=0).decode()
    return text if len(text) <= _CELL else f"{text[:_CELL]}… (cut: `oloproof inspect` shows all)"


def _stored(answers: Executions, known: Labels, label: Label) -> list[tuple[int | None, str]]:
    """Each verdict and note that the store has for the label's case."""
    text = answers.journal.content.value
    return [
        *((old.value, text(old.note, "")) for old in known.given.get(label.place, ())),
        *((None, text(old.note, "")) for old in known.skips.get(label.place, ())),
    ]


def check_destination(answers: Executions, path: Path) -> None:
    """Only a sheet whose labels and notes are all in the store may be replaced."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise ConfigError(
            f"{path}: workbooks are not written. Give --out a name that ends in .csv, which a "
            "spreadsheet opens."
        )
    if not path.parent.is_dir():
        raise ConfigError(f"There is no folder {path.parent}. Check --out.")
    if not path.exists():
        return
    try:
        rows = [row for _, row in _rows(path)]
    except ConfigError:
        rows = [{}]
    if not all(name in row for row in rows for name in _REQUIRED):
        raise ConfigError(
            f"{path} exists, and cannot be read as a label sheet. Name another file with --out."
        )
    try:
        labels = read_sheet(answers, path, by="anybody")
        known = {name: Labels(answers.journal, name) for name in {x.criterion for x in labels}}
        spare = all((x.value, x.note) in _stored(answers, known[x.criterion], x) for x in labels)
    except ConfigError:
        spare = False
    if not spare:
        raise ConfigError(
            f"{path} exists, and may hold labels or notes that were not imported. Move it, or "
            "name another file with --out."
        )


def write_sheet(
    answers: Executions,
    state: RunState,
    evaluator: int,
    units: Sequence[int],
    sample: SampleDrawn | None,
    path: Path,
) -> int:
    """Blind if it is of a `sample`. Returns the number of rows: a unit with no output has none."""
    as_json, by_unit = path.suffix.lower() in _JSON_SUFFIXES, {}
    choices = Choices(state, evaluator)
    renamed = {
        "output": ["output_A", "output_B"] if choices.is_pair else ["output"],
        "passed": [choices.column],
        "judge_passed": [f"judge_{choices.column}"],
    }
    columns = [name for column in COLUMNS for name in renamed.get(column, [column])]
    cases, folder = Cases(answers.journal.store, state), path.with_name(f"{path.stem}-files")
    # In the log's order, so that each of its blocks is read once.
    for material in materials(cases, evaluator, sorted(units)):
        _, case_id, replicate = place_of(state, material.unit)
        verdict = None if sample else choices.verdict(material.unit)
        row: dict[str, object] = dict.fromkeys(columns)
        row.update(
            scenario_id=case_id,
            run_id=state.run,
            criterion=state.started.evaluators[evaluator].criterion,
            purpose="measurement" if sample else "review",
            sample_seed=sample and sample.seed,
            sample_requested_size=sample and sample.size,
            sample_index=replicate,
            execution_id=answers.execution_id(state.run, material.unit),
        )
        if verdict is not None:
            said = choices.word(verdict, material.unit) if choices.is_pair else verdict
            row[f"judge_{choices.column}"] = said
        content = {"input": material.input, "expected": material.expected, **material.outputs}
        sources = dict(material.sources)
        if files := saved_files(cases, material.unit, folder):
            sources["files"] = [
                {name: f"{folder.name}/{copy.name}" for name, copy in files.items()}
            ]
        if sources:
            content["sources"] = sources
        row.update(content if as_json else {name: _cell(v) for name, v in content.items()})
        by_unit[material.unit] = row
    rows = [by_unit[unit] for unit in units if unit in by_unit]
    if as_json:
        path.write_bytes(json.Encoder().encode_lines(rows))
    else:
        write_table(path, [*columns, *["sources"] * any("sources" in row for row in rows)], rows)
    return len(rows)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if path.suffix.lower() not in _JSON_SUFFIXES:
        yield from read_table(path, _READ, _REQUIRED, unescape=True)
        return
    for line, row in read_json_rows(path):
        if not isinstance(row, dict):
            raise ConfigError(f"{path.name}:{line}: this is {shown(row)}. Write one object a line.")
        yield line, {c: "" if row[c] is None else str(row[c]) for c in _READ if c in row}


def read_sheet(answers: Executions, path: Path, by: str | None = None) -> list[Label]:
    """Every row that has a verdict or a note. If any is bad, the error lists the first few."""
    reading, labels, faults = _Reading(answers, by), [], dict[str, list[int]]()
    for line, row in _rows(path):
        try:
            if any(row.get(name, "").strip() for name in (*ANSWER_COLUMNS, "note")):
                labels.append(reading.label(line, row))
        except ValueError as error:
            faults.setdefault(str(error), []).append(line)
    if faults:
        counts = [len(lines) for lines in faults.values()]
        listed = "\n".join(
            f"{path.name}:{first}: {fault}" + f" So too on {len(rest)} later row(s)." * bool(rest)
            for fault, (first, *rest) in list(faults.items())[:_FAULTS_SHOWN]
        )
        more = f"\nAnd {sum(counts[_FAULTS_SHOWN:])} more." * (len(faults) > _FAULTS_SHOWN)
        raise ConfigError(f"Nothing was imported: {sum(counts)} row(s) are bad.\n{listed}{more}")
    return labels


def _needed(row: dict[str, str], name: str) -> str:
    if not (text := row.get(name, "").strip()):
        raise ValueError(f"{name} is empty. Keep it as `labels export` wrote it.")
    return text


def _whole(row: dict[str, str], name: str) -> int:
    text = _needed(row, name)
    try:
        number = parse_number(text)
    except ValueError:
        number = -1
    if number < 0 or number != int(number):
        raise ValueError(f"{name} is {shown(text)}. Keep the number that `labels export` wrote.")
    return int(number)


def _answer(row: dict[str, str], choices: Choices, unit: int) -> int | None:
    name, wanted = choices.column, choices.wanted
    if any(row.get(c, "").strip() for c in ANSWER_COLUMNS if c != name):
        raise ValueError(f"this criterion takes {wanted}, in a column named {name}.")
    try:
        return choices.value(row[name], unit) if row.get(name, "").strip() else None
    except ValueError:
        raise ValueError(
            f"{name} is {shown(row[name])}. Write {wanted}, or leave it empty."
        ) from None


class _Reading:
    """Holds rows to the runs and samples that they name."""

    def __init__(self, answers: Executions, by: str | None) -> None:
        self._answers, self._by = answers, by
        self._drawn = {
            (sample.run, sample.criterion, sample.seed, sample.size): set(sample.units)
            for sample in answers.journal.of_type(SampleDrawn)
        }
        self._executions: dict[str, dict[str | None, int]] = {}
        self._lines: dict[tuple[str, ExecutionKey, str], int] = {}

    def label(self, line: int, row: dict[str, str]) -> Label:
        run, criterion = _needed(row, "run_id"), _needed(row, "criterion")
        if run not in self._answers.journal.runs:
            raise ValueError(
                f"this store has no run {shown(run)}. Import the sheet where it was exported."
            )
        state = self._answers.state(run)
        choices = Choices(state, labelled_evaluator(state, criterion))
        unit, purpose = self._unit(state, row), _needed(row, "purpose").lower()
        if purpose not in ("measurement", "review"):
            raise ValueError(f"purpose is {shown(purpose)}, but must be measurement or review.")
        if not (by := row.get("labelled_by", "").strip() or self._by):
            raise ValueError("labelled_by is empty. Fill it in, or give --by NAME.")
        place, blind = place_of(state, unit), purpose == "measurement"
        if blind:
            draw = run, criterion, _whole(row, "sample_seed"), _whole(row, "sample_requested_size")
            if unit not in self._drawn.get(draw, ()):
                raise ValueError(
                    f"no sample with this sample_seed and sample_requested_size holds the case "
                    f"{shown(place[1])}. Keep the rows as `labels export --sample` wrote them."
                )
            if (first := self._lines.setdefault((criterion, place, person(by)), line)) != line:
                raise ValueError(f"line {first} has this person's label of the case. Keep one.")
        value = _answer(row, choices, unit)
        return Label(criterion, place, checked_name(by), value, blind, row.get("note", "").strip())

    def _unit(self, state: RunState, row: dict[str, str]) -> int:
        answers, run = self._answers, state.run
        case_id, execution = _needed(row, "scenario_id"), row.get("execution_id", "").strip()
        replicate = _whole(row, "sample_index") if row.get("sample_index", "").strip() else 0
        units = answers.units(run, row["scenario_id"]) or answers.units(run, case_id)
        stored = answers.execution_id(run, units[replicate]) if replicate < len(units) else None
        if stored and execution in ("", stored):
            return units[replicate]
        if execution and not units and (unit := self._respelled(state, execution)) is not None:
            return unit
        if not units:
            raise ValueError(f"{run} has no case {shown(case_id)}.")
        if not stored:
            raise ValueError(f"replicate {replicate} of {shown(case_id)} has no output to label.")
        raise ValueError(
            f"execution_id is not that of the case {shown(case_id)}. Was one column sorted or "
            "edited alone? Export the sheet again."
        )

    def _respelled(self, state: RunState, execution: str) -> int | None:
        """The unit of an execution whose case id a spreadsheet may have changed, as 007 to 7."""
        if state.run not in self._executions:
            self._executions[state.run] = {
                self._answers.execution_id(state.run, unit): unit
                for unit in range(len(state.calls))
                if _RESPELLED.fullmatch(place_of(state, unit)[1])
            }
        return self._executions[state.run].get(execution)
