"""A judge's standing, and the labels that it still needs, in a terminal."""

from oloproof.labels.lifecycle import Trial
from oloproof.labels.needs import figure_rows, validation_advice
from oloproof.report.terminal import Terminal
from oloproof_events.trust import Validation
from oloproof_projections.judges.validation import CONFIDENCE, observations

STILL_VALIDATED = (
    "These labels alone do not clear the bars. Together with those behind the judge's earlier "
    "validation they do, so it stays validated."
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
    if labelled.skipped:
        out.prose(
            f"{len(labelled.skipped)} drawn case(s) were skipped or left blank. They count against "
            "the judge until someone labels them."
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
    cases = [(verdict, n) for (verdict, said), n in observations(validation).items() if said]
    missing = sum(n for verdict, n in cases if verdict is None)
    kappa = "undefined" if validation.kappa is None else f"{validation.kappa:.2f}"
    return (
        f"{sum(n for _, n in cases)} labelled case(s)"
        + f", {missing} of them with no verdict" * bool(missing)
        + ("." if validation.scale else f"; kappa {kappa}.")
    )
