"""Validations that a project commits, for a store that starts empty.

The file names its judge by the plain digest, so it holds under any project key. It has counts and
the figures that follow from them, and nothing of any case.
"""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, json, to_builtins

from oloproof.config.plan import (
    Plan,
    earlier_versions,
    keyed_version,
    plain_earlier_versions,
    plain_version,
)
from oloproof.errors import ConfigError
from oloproof.evaluators import CustomEvaluator, Evaluator
from oloproof.files.text import read_text
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof.values.json import shown
from oloproof_events.journal import EvaluatorValidated, VersionCarriedOver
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
    from oloproof_projections.judges.validation import observations, validation_of

    sizes = [(c.people_passed + c.people_failed, c.cases) for c in validation.counts]
    sizes += [(len(c.people), c.cases) for c in validation.grades]
    if sum(max(labels, 1) * cases for labels, cases in sizes) > MAX_LABELS:
        return False
    scale = validation.scale
    levels = range(scale.low, scale.high + 1) if scale and scale.width > 0 else ()
    if not {grade for c in validation.grades for grade in (c.judge, *c.people)} <= {None, *levels}:
        return False
    if scale and (validation.counts or not levels):
        return False
    again = validation_of(observations(validation), scale, validation.served_models)
    return agree(to_builtins(again), to_builtins(validation))


def read_validation(path: Path) -> ValidationFile:
    """A file whose every figure follows from its counts. It is not held to any judge yet."""
    again = "Restore it, or write it again with `oloproof evaluators validate --out`."
    try:
        file = json.decode(read_text(path, 1), type=ValidationFile)
    except (DecodeError, RecursionError) as error:
        raise BadValidationFile(f"{path.name} is no validation file ({error}). {again}") from None
    if not all(follows_from_counts(entry.validation) for entry in file.validations):
        raise BadValidationFile(f"{path.name}: its figures do not follow from its counts. {again}")
    return file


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
    judges = {
        name: judge
        for judge in plan.evaluators
        for name in (
            keyed_version(plain_version(judge), store.key),
            *earlier_versions(judge, store.key, store.journal),
        )
    }
    if version not in judges:
        raise ConfigError(
            "This version of the judge is not the one in the project file, so a file for it would "
            "be refused. Run the project as it is now, and validate that version."
        )
    judge = judges[version]
    if path.exists():
        _check_replaceable(path, judge.criterion)
    versions = [name for name, other in judges.items() if other is judge]
    document = ValidationFile(
        format="oloproof-validation",
        version=1,
        criterion=judge.criterion,
        judge=plain_version(judge),
        validations=tuple(
            ValidationEntry(at=event.at, by=event.by, validation=event.validation)
            for event in standing_validations(store.journal, *versions)
        ),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.format(json.encode(document)) + b"\n")


def _names(file: ValidationFile, judge: Evaluator, store: ProjectStore | None) -> bool:
    """Whether the file is of this judge, under its present digest or one of an earlier release."""
    if file.judge == plain_version(judge):
        return True
    if store is None:
        return file.judge in plain_earlier_versions(judge)
    return keyed_version(file.judge, store.key) in earlier_versions(judge, store.key, store.journal)


def project_validations(
    plan: Plan, root: Path, store: ProjectStore | None = None, *, partial: bool = False
) -> dict[str, ValidationFile]:
    """The files that the settings name, each checked and held to the judge as it now is.

    A `partial` plan lacks some of the project's evaluators, so a file may name one outside it.
    """
    judges = {evaluator.criterion: evaluator for evaluator in plan.evaluators}
    files = {}
    for index, name in enumerate(plan.settings.validations):
        if not (root / name).is_file():
            raise BadValidationFile(
                f"there is no file {name}. Commit it; or take it off `validations` until "
                "`oloproof evaluators validate --out` has written it.",
                "validations",
                index,
            )
        files[name] = file = read_validation(root / name)
        if file.criterion not in judges:
            if partial:
                continue
            problem = "which no evaluator has as its criterion. Take it off `validations`."
        elif not _names(file, judges[file.criterion], store):
            problem = (
                "but that judge has changed since: its rubric, model, address, threshold or code. "
                "Undo the change; or take the file off `validations`, run, and validate the new "
                "judge with --out. Labels already given count for it."
            )
        else:
            continue
        raise BadValidationFile(
            f"{name} validates '{file.criterion}', {problem}", "validations", index
        )
    return files


def adopt(journal: Journal, events: list[EvaluatorValidated]) -> None:
    """Record those that the journal lacks. One that it has since superseded stays superseded."""
    with journal.store.transaction():
        known = {(event.version, event.at) for event in journal.of_type(EvaluatorValidated)}
        if new := [event for event in events if (event.version, event.at) not in known]:
            journal.store.record(*new)


def _carry_over(store: ProjectStore, plan: Plan) -> None:
    """Tie the format-1 version of each custom evaluator to the code that it has now, so that a
    validation made under format 1 does not outlive a later edit of a helper."""
    successors = {
        keyed_version(earlier, store.key): keyed_version(plain_version(evaluator), store.key)
        for evaluator in plan.evaluators
        if isinstance(evaluator, CustomEvaluator)
        for earlier in plain_earlier_versions(evaluator)
    }
    if not successors:
        return
    with store.transaction():
        known = {event.earlier for event in store.journal.of_type(VersionCarriedOver)}
        for earlier in sorted(successors.keys() - known):
            store.record(VersionCarriedOver(at=now(), earlier=earlier, version=successors[earlier]))


def adopt_validations(store: ProjectStore, plan: Plan, root: Path) -> None:
    """Called before a run starts."""
    files = project_validations(plan, root, store)
    _carry_over(store, plan)
    for file in files.values():
        adopt(store.journal, file.events(store.key))
