"""`evaluators list`, `validate`, `calibrate` and `retire`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oloproof.cli.labelling.options import By, deciding_policy
from oloproof.cli.shell import AsJson, Config, PolicyFile, group, out, store_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError
from oloproof_events.trust import TrustStatus

if TYPE_CHECKING:
    from oloproof.store.project import ProjectStore
    from oloproof_projections.journal.evaluator_versions import Version
    from oloproof_projections.journal.executions import Executions

EvaluatorName = Annotated[
    str, typer.Argument(metavar="ID", help="A criterion, or the start of a version.")
]
AsUsedBy = Annotated[
    str | None, typer.Option("--run", metavar="RUN", help="The version that this run used.")
]
Why = Annotated[str | None, typer.Option("--reason", help="Why, for the record.")]


def _version(store: "ProjectStore", name: str, run: str | None) -> "Version":
    from oloproof_projections.journal.evaluator_versions import find_version

    return find_version(store.journal, name, store.journal.resolve(run) if run else None)


def _described(answers: "Executions", version: "Version") -> dict[str, Any]:
    from oloproof_projections.judges.later_labels import with_later_labels
    from oloproof_projections.judges.trust import covering, trust_in

    info = version.info
    trust = trust_in(answers.journal, *info.versions)
    status: str = trust.status
    if trust.validation:
        state = answers.state(version.runs[0])
        trust = with_later_labels(answers.journal, state, info, trust)
        served = state.verdicts[state.definitions.index[info.criterion]].served_models
        status = status if covering(trust, served) else "RECALIBRATION_REQUIRED"
    elif not info.judge and trust.status is not TrustStatus.RETIRED:
        status = "exempt"
    return {
        "criterion": info.criterion,
        "version": info.version,
        "type": info.type,
        "status": status,
        "latest_run": version.runs[0],
        "validation": trust.validation,
    }


def list_(
    criterion: Annotated[str | None, typer.Argument(help="Only this one's versions.")] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show each evaluator version that a run used, and whether it may decide."""
    from oloproof_projections.display import percent
    from oloproof_projections.journal.evaluator_versions import SHOWN_DIGITS, stored_versions
    from oloproof_projections.journal.executions import Executions

    with store_of(config) as store:
        versions = [
            v for v in stored_versions(store.journal) if criterion in (None, v.info.criterion)
        ]
        if criterion and not versions:
            versions = [_version(store, criterion, None)]
        answers = Executions(store.journal)
        found = [_described(answers, version) for version in versions]
    if as_json:
        return out().json(found)
    rows = [
        [
            *(entry["criterion"], entry["version"][:SHOWN_DIGITS], entry["type"], entry["status"]),
            f"{percent(v.agreement.estimate)} of {v.cases}" if (v := entry["validation"]) else "",
        ]
        for entry in found
    ]
    return out().table(["Criterion", "Version", "Type", "Status", "Agreement"], rows)


def validate(
    name: EvaluatorName,
    by: By,
    reason: Why = None,
    run: AsUsedBy = None,
    file: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="Also write it to a file to commit, for CI."),
    ] = None,
    config: Config = None,
    policy: PolicyFile = None,
    as_json: AsJson = False,
) -> None:
    """Hold a judge to people's blind labels. If it clears the bars, it may decide; else exit 2."""
    from oloproof.cli.labelling import advice
    from oloproof.cli.supervisor import ensure_supervised
    from oloproof.labels import needs
    from oloproof.labels.lifecycle import Trial
    from oloproof_projections.journal.executions import Executions

    if file:  # writing it imports the project's evaluators
        ensure_supervised()
    with store_of(config) as store:
        version = _version(store, name, run)
        trial = Trial(Executions(store.journal), version, deciding_policy(policy, config).value)
        if file and trial.labelled.state.started.system.kind == "imported":
            raise ConfigError("A file names a judge by its settings, which imported scores lack.")
        if as_json:
            need = needs.need_of(trial)
            out().json(
                {
                    "criterion": version.info.criterion,
                    "version": version.info.version,
                    "cleared": trial.cleared,
                    "validation": trial.validation,
                    "labels_needed": need.labels,
                    "failed_labels_needed": need.failed,
                }
            )
        else:
            advice.show_trial(out(), trial)
            if not (trial.cleared or trial.in_doubt):
                out().prose(advice.STILL_VALIDATED)
        trial.validate(by, reason)
        notes = [f"Validated {version.name}."]
        if trial.in_doubt:
            notes.append("Another served model also judged this run. Validate again to measure it.")
        if file:
            notes.append(_written(store, version, file, config))
    for note in () if as_json else notes:
        out().prose(note)


def _written(store: "ProjectStore", version: "Version", file: Path, config: Path | None) -> str:
    from oloproof.config.plan import Plan
    from oloproof.config.project import read_project
    from oloproof.store.validations import write_validation

    project = read_project(project_file(config))
    root, path = project.path.parent, file.resolve()
    with project.locating():
        plan = Plan(project.value, root)
    write_validation(file, store, plan, version.info.version)
    if any((root / name).resolve() == path for name in project.value.validations):
        return f"Wrote {file}. Commit it."
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path
    return f"Wrote {file}. Commit it, and name it in {project.path.name}: `validations: [{name}]`"


def calibrate(name: EvaluatorName, run: AsUsedBy = None, config: Config = None) -> None:
    """Fit a probability judge's shares to people's labels, and print the block for its settings."""
    from oloproof.labels import calibration
    from oloproof_projections.journal.executions import Executions

    with store_of(config) as store:
        calibrated = calibration.calibrate(Executions(store.journal), _version(store, name, run))
    fit = calibrated.fit
    out().prose(
        f"Fitted on {len(fit.fitted_on)} cases. On the other {calibrated.checked}, the mean "
        f"squared error goes from {calibrated.before:.4f} to {calibrated.after:.4f}."
    )
    if calibrated.after >= calibrated.before:
        out().prose("That is no better, so the judge is best left as it is. The block would be:")
    else:
        out().prose("Add this to the judge, run, and validate it on the cases not fitted on:")
    out().line("calibration:")
    out().line(f"  slope: {fit.slope:.4f}")
    out().line(f"  intercept: {fit.intercept:.4f}")
    out().line(f'  from_version: "{fit.version}"')


def retire(
    name: EvaluatorName, by: By, reason: Why = None, run: AsUsedBy = None, config: Config = None
) -> None:
    """Stop an evaluator version from deciding in this store, old runs included. It is final."""
    from oloproof.labels import lifecycle
    from oloproof_projections.judges.trust import trust_in

    with store_of(config) as store:
        version = _version(store, name, run)
        was_validated = trust_in(store.journal, *version.info.versions).validation
        lifecycle.retire(store.journal, version, by, reason)
    out().prose(f"Retired {version.name}. Rules that read it now need a person's review.")
    if was_validated:
        out().prose(
            "If a validation file for it is committed, remove that too: CI has its own store."
        )


command = group(
    "List, validate, calibrate and retire evaluators.", list_, validate, calibrate, retire
)
