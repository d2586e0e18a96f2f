"""A judge's standing, and the labels that it still needs, in a terminal."""

from oloproof.labels.lifecycle import Trial
from oloproof.labels.needs import figure_rows, validation_advice
from oloproof.report.terminal import Terminal
from oloproof_events.trust import Validation
from oloproof_projections.judges.validation import CONFIDENCE

STILL_VALIDATED = (
    "These labels do not clear the bars, but the earlier validation stands. If they show that the "
    "judge is poor, `oloproof evaluators retire` stops it from deciding."
)


def show_trial(out: Terminal, trial: Trial) -> None:
    """The figures, and whatever stands between them and a validation."""
    validation, labelled = trial.validation, trial.labelled
    served = f", served by {' and '.join(labelled.models.values())}" if labelled.models else ""
    out.prose(f"Judge {trial.version.name}{served}: {_counts(validation)}")
    if labelled.left_out:
        out.prose(
            f"{labelled.left_out} more labelled case(s) do not count: this judge, as now served, "
            "has not judged the answer that was labelled."
        )
    if validation:
        header = ["Against people", "Estimate", f"{CONFIDENCE:.0%} interval", "Bar"]
        out.table(header, figure_rows(validation, trial.policy))
        for model in labelled.unmeasured(validation):
            out.prose(f"No labelled case was judged by {model}. Label a larger sample.")
    if not trial.cleared and (words := validation_advice(trial)):
        out.prose(words)


def _counts(validation: Validation | None) -> str:
    if validation is None:
        return "no blind label is on a case that it judged."
    missing = sum(count.cases for count in validation.counts if count.judge_passed is None)
    kappa = "undefined" if validation.kappa is None else f"{validation.kappa:.2f}"
    unjudged = f", {missing} of them with no verdict" if missing else ""
    return f"{validation.cases} labelled case(s){unjudged}; kappa {kappa}."
