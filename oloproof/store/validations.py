"""Validations that a project commits, for a store that starts empty.

The file names its judge by the plain digest, so it holds under any project key. It has counts and
the figures that follow from them, and nothing of any case.
"""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, json, to_builtins

from oloproof.config.plan import Plan, keyed_version, plain_version
from oloproof.errors import ConfigError
from oloproof.files.text import read_text
from oloproof.store.project import ProjectStore
from oloproof.values.json import shown
from oloproof_events.journal import EvaluatorValidated
from oloproof_events.keys import ProjectKey
from oloproof_events.results import Result
from oloproof_events.trust import Validation
from oloproof_projections.journal.fold import Journal
from oloproof_projections.judges.trust import standing_validations

MAX_LABELS = 1_000_000


class BadValidationFile(ConfigError):
    """The file is there, but cannot be believed of this project's judge."""


class ValidationEntry(Result, frozen=True, kw_only=True):
    at: datetime
    by: str
    validation: Validation


class ValidationFile(Result, frozen=True, kw_only=True):
    format: Literal["oloproof-validation"]
    version: Literal[1]
    criterion: str
    judge: Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")]
    validations: Annotated[tuple[ValidationEntry, ...], Meta(min_length=1, max_length=100)]
    """One for each set of served models, oldest first."""

    def events(self, key: ProjectKey) -> list[EvaluatorValidated]:
        """As a journal holds them, for runs that were made with this key."""
        version = keyed_version(self.judge, key)
        return [
            EvaluatorValidated(
                at=entry.at, version=version, by=entry.by, validation=entry.validation, adopted=True
            )
            for entry in self.validations
        ]


def follows_from_counts(validation: Validation) -> bool:
    from oloproof_projections.audit import agree
    from oloproof_projections.judges.validation import measured

    labels = [count.people_passed + count.people_failed for count in validation.counts]
    total = sum(n * count.cases for n, count in zip(labels, validation.counts, strict=True))
    if not all(labels) or total > MAX_LABELS:
        return False
    again = measured(validation.counts, validation.served_models)
    return agree(to_builtins(again), to_builtins(validation))


def read_validation(path: Path) -> ValidationFile:
    """A file whose every figure follows from its counts. It is not held to any judge yet."""
    again = "Restore it, or write it again with `oloproof evaluators validate --out`."
    try:
        found = json.decode(read_text(path, 1), type=ValidationFile)
    except (DecodeError, RecursionError) as error:
        raise BadValidationFile(f"{path.name} is no validation file ({error}). {again}") from None
    if not all(follows_from_counts(entry.validation) for entry in found.validations):
        raise BadValidationFile(f"{path.name}: its figures do not follow from its counts. {again}")
    return found


def _check_replaceable(path: Path, criterion: str) -> None:
    """The text is searched, not decoded, so that a damaged file can be written again."""
    text = read_text(path, 1)
    if '"oloproof-validation"' not in text:
        raise ConfigError(f"{path} exists and is no validation file. Name another with --out.")
    for other in re.findall(r'"criterion"\s*:\s*"([^"]*)"', text):
        if other != criterion:
            raise ConfigError(
                f"{path} holds the validation of {shown(other)}. Each criterion needs a file of "
                f"its own: name another with --out, such as validation-{criterion}.json."
            )


def write_validation(path: Path, store: ProjectStore, plan: Plan, version: str) -> None:
    """Of the judge in `plan` that has this keyed version. It replaces only that criterion's."""
    plain = {keyed_version(plain_version(e), store.key): e for e in plan.evaluators}
    if version not in plain:
        raise ConfigError(
            "This version of the judge is not the one in the project file, so a file for it would "
            "be refused. Run the project as it is now, and validate that version."
        )
    if path.exists():
        _check_replaceable(path, plain[version].criterion)
    document = ValidationFile(
        format="oloproof-validation",
        version=1,
        criterion=plain[version].criterion,
        judge=plain_version(plain[version]),
        validations=tuple(
            ValidationEntry(at=event.at, by=event.by, validation=event.validation)
            for event in standing_validations(store.journal, version)
        ),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.format(json.encode(document)) + b"\n")


def project_validations(plan: Plan, root: Path) -> dict[str, ValidationFile]:
    """The files that the settings name, each checked and held to the judge as it now is."""
    judges = {evaluator.criterion: plain_version(evaluator) for evaluator in plan.evaluators}
    found = {}
    for at, name in enumerate(plan.settings.validations):
        if not (root / name).is_file():
            raise BadValidationFile(
                f"there is no file {name}. Commit it; or take it off `validations` until "
                "`oloproof evaluators validate --out` has written it.",
                "validations",
                at,
            )
        found[name] = file = read_validation(root / name)
        if file.criterion not in judges:
            problem = "which no evaluator has as its criterion. Take it off `validations`."
        elif file.judge != judges[file.criterion]:
            problem = (
                "but that judge has changed since: its rubric, model, address, threshold or code. "
                "Undo the change; or take the file off `validations`, run, and validate the new "
                "judge with --out. Labels already given count for it."
            )
        else:
            continue
        raise BadValidationFile(
            f"{name} validates '{file.criterion}', {problem}", "validations", at
        )
    return found


def adopt(journal: Journal, events: list[EvaluatorValidated]) -> None:
    """Record those that the journal lacks. One that it has since superseded stays superseded."""
    with journal.store.transaction():
        known = {(event.version, event.at) for event in journal.of_type(EvaluatorValidated)}
        if new := [event for event in events if (event.version, event.at) not in known]:
            journal.store.record(*new)


def adopt_validations(store: ProjectStore, plan: Plan, root: Path) -> None:
    """Called before a run starts."""
    for file in project_validations(plan, root).values() if plan.settings.validations else ():
        adopt(store.journal, file.events(store.key))
