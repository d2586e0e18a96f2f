"""A judge's standing, and the labels that it still needs, in words."""

from oloproof.judging.lifecycle import Trial
from oloproof.report.terminal import Terminal
from oloproof_events.trust import Measured, Validation
from oloproof_projections.display import percent, points
from oloproof_projections.label_needs import (
    MOST_LABELS,
    CorrectionNeed,
    ValidationNeed,
    validation_need,
)
from oloproof_projections.trust import Bars
from oloproof_projections.validation import CONFIDENCE, on_failed

STILL_VALIDATED = (
    "These labels do not clear the bars, but the earlier validation stands. If they show that the "
    "judge is poor, `oloproof evaluators retire` stops it from deciding."
)


def need_of(trial: Trial) -> ValidationNeed:
    labelled = trial.labelled
    return validation_need(trial.validation, trial.policy, labelled.state, labelled.evaluator)


def figure(found: Measured | None, *, difference: bool = False) -> list[str]:
    if found is None:
        return ["no estimate", "no interval"]
    show = points if difference else percent
    return [
        show(found.estimate) + " points" * difference,
        f"[{show(found.lower, 'lower')}, {show(found.upper, 'upper')}]",
    ]


def show_trial(out: Terminal, trial: Trial) -> None:
    """The figures, and whatever stands between them and a validation."""
    found, labelled = trial.validation, trial.labelled
    served = f", served by {' and '.join(labelled.models.values())}" if labelled.models else ""
    out.prose(f"Judge {trial.version.name}{served}: {_counts(found)}")
    if labelled.left_out:
        out.prose(
            f"{labelled.left_out} more labelled case(s) do not count: this judge, as now served, "
            "has not judged the answer that was labelled."
        )
    if found:
        _show_figures(out, found, Bars.of(trial.policy))
        for model in labelled.unmeasured(found):
            out.prose(f"No labelled case was judged by {model}. Label a larger sample.")
    if not trial.cleared and (words := validation_advice(trial)):
        out.prose(words)


def _counts(found: Validation | None) -> str:
    if found is None:
        return "no blind label is on a case that it judged."
    missing = sum(count.cases for count in found.counts if count.judge_passed is None)
    kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
    unjudged = f", {missing} of them with no verdict" if missing else ""
    return f"{found.cases} labelled case(s){unjudged}; kappa {kappa}."


def _show_figures(out: Terminal, found: Validation, bars: Bars) -> None:
    failed = on_failed(found.counts)
    rows = [
        ["Agreement", *figure(found.agreement)],
        ["Bias (+ is lenient)", *figure(found.bias, difference=True)],
        [f"On failed ({failed[0]}/{sum(failed)})", *figure(found.agreement_on_failed)],
    ]
    for row, words, bar, met in zip(
        rows, (">= {:g}%", "within {:g}", "> {:g}%"), bars, bars.met(found), strict=True
    ):
        row.append(f"{words.format(bar * 100)}: {'met' if met else 'NOT met'}" if bar else "none")
    out.table(["Against people", "Estimate", f"{CONFIDENCE:.0%} interval", "Bar"], rows)


def is_hopeless(trial: Trial) -> bool:
    """Whether an estimate itself misses its bar, so that narrowing its interval will not do."""
    found, bars = trial.validation, Bars.of(trial.policy)
    if found is None:
        return False
    failed = found.agreement_on_failed
    return bool(
        (bars.agreement and found.agreement.estimate < bars.agreement)
        or (bars.bias and abs(found.bias.estimate) >= bars.bias)
        or (bars.on_failed and failed and failed.estimate <= bars.on_failed)
    )


def validation_advice(trial: Trial) -> str:
    need, more = need_of(trial), " more" if trial.validation else ""
    if need.labels is None or need.failed is None:
        return f"Even {MOST_LABELS:,}{more} agreeing labels would not clear the bars."
    failed = "on cases that people fail"
    if need.labels > need.failed:
        among = f", {need.failed} of them {failed}" if need.failed else ""
        wanted = f"{need.labels}{more} label(s){among}"
    elif need.failed:
        wanted = f"{need.failed}{more} label(s) {failed}"
    else:
        return ""
    words = f"Validation needs at least {wanted}, if the judge agrees with each."
    if is_hopeless(trial):
        return (
            f"{words} So far it agrees too seldom for that to be likely: read its mistakes and "
            "improve it. A new version reuses these labels."
        )
    if not need.failed:
        return words
    cases = len(trial.labelled.state.ids)
    if need.sample is None or need.sample > cases - len(trial.labelled.cases):
        return (
            f"{words} The judge fails too few cases of this run to expect that many: also label a "
            "run that fails more, such as an earlier or weaker version of the system."
        )
    return (
        f"{words} It fails {percent(need.failing_share)} of this run, so expect to label about "
        f"{need.sample}{more}."
    )


def correction_advice(needs: list[CorrectionNeed]) -> list[str]:
    lines = []
    for rule, agreeing, usual in needs:
        if agreeing is None:
            words = "would stay undecided even if every case were labelled and agreed"
        else:
            otherwise = f"about {usual}" if usual else "more than the run has"
            words = (
                f"needs {agreeing} labels if people agree with every verdict, and {otherwise} if "
                "they differ on 1 in 10"
            )
        lines.append(f"With --correct, rule '{rule.id}' {words}.")
    return lines or ["No `min` or `max` rule reads this criterion, so --correct decides nothing."]
