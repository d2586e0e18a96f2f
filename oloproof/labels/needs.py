"""A judge's figures, and the labels that it or a rule still needs, in words."""

from oloproof.labels.lifecycle import Trial
from oloproof_events.policy import ReleasePolicy
from oloproof_events.trust import Measured, Scale, Validation
from oloproof_projections.display import percent, points
from oloproof_projections.gate.label_needs import (
    MOST_LABELS,
    CorrectionNeed,
    ValidationNeed,
    validation_need,
)
from oloproof_projections.judges import grades
from oloproof_projections.judges.trust import Bars
from oloproof_projections.judges.validation import on_failed


def need_of(trial: Trial) -> ValidationNeed:
    labelled = trial.labelled
    return validation_need(trial.validation, trial.policy, labelled.state, labelled.evaluator)


def figure(measured: Measured | None, *, difference: bool = False) -> list[str]:
    if measured is None:
        return ["no estimate", "no interval"]
    show = points if difference else percent
    return [
        show(measured.estimate) + " points" * difference,
        f"[{show(measured.lower, 'lower')}, {show(measured.upper, 'upper')}]",
    ]


def _titles(scale: Scale) -> tuple[str, str]:
    """Of agreement and bias, on a scale."""
    if scale.kind == "preference":
        return "Agreement, where people chose", "Bias (+ is for the candidate)"
    levels = grades.tolerance(scale)
    return "Agreement" + f" within {levels}" * bool(levels), "Bias, of the scale (+ is lenient)"


def _harder_cases(scale: Scale | None, half: int) -> tuple[str, str, str]:
    """For the cases that validation still lacks: what people do to them, what the judge does to
    them, and which other run would have more."""
    is_lower = half == grades.LOWER
    if scale is None:
        other = "run that fails more, such as an earlier or weaker version of the system"
        return "cases that people fail", "fails", other
    if scale.kind == "preference":
        side, other = ("baseline", "worse") if is_lower else ("candidate", "better")
        more = f"preference run whose candidate is {other}, such as these two runs swapped"
        return f"pairs where people prefer the {side}", f"prefers the {side} on", more
    way = f"{'below' if is_lower else 'above'} {scale.middle:g}"
    other = f"run of a {'weaker' if is_lower else 'stronger'} version of the system"
    return f"cases that people rate {way}", f"gives a rating {way} to", other


def figure_rows(measured: Validation, policy: ReleasePolicy) -> list[list[str]]:
    """Each measure, with its estimate, its interval and its bar."""
    failed, bars = on_failed(measured.counts), Bars.of(policy)
    rows = [
        ["Agreement", *figure(measured.agreement)],
        ["Bias (+ is lenient)", *figure(measured.bias, difference=True)],
        [f"On failed ({failed[0]}/{sum(failed)})", *figure(measured.agreement_on_failed)],
    ]
    if scale := measured.scale:
        rows[0][0], rows[1][0] = _titles(scale)
        halves = [grades.on_half(measured.grades, scale, h) for h in (grades.LOWER, grades.UPPER)]
        low, high = (f"{counts[0]}/{sum(counts)}" for counts in halves)
        sides = ("baseline", "candidate") if scale.kind == "preference" else ("low", "high")
        rows[2][0] = f"Worse side ({sides[0]} {low}, {sides[1]} {high})"
    for row, words, bar, met in zip(
        rows, (">= {:g}%", "within {:g}", "> {:g}%"), bars, bars.met(measured), strict=True
    ):
        row.append(f"{words.format(bar * 100)}: {'met' if met else 'NOT met'}" if bar else "none")
    return rows


def is_hopeless(trial: Trial) -> bool:
    """Whether an estimate itself misses its bar, so that narrowing its interval will not do."""
    measured, bars = trial.validation, Bars.of(trial.policy)
    if measured is None:
        return False
    failed = measured.agreement_on_failed
    return bool(
        (bars.agreement and measured.agreement.estimate < bars.agreement)
        or (bars.bias and abs(measured.bias.estimate) >= bars.bias)
        or (bars.on_failed and failed and failed.estimate <= bars.on_failed)
    )


def validation_advice(trial: Trial) -> str:
    need, more = need_of(trial), " more" if trial.validation else ""
    if need.labels is None or need.failed is None:
        return f"Even {MOST_LABELS:,}{more} agreeing labels would not clear the bars."
    which, fails, other = _harder_cases(trial.version.info.scale, need.half)
    failed = f"on {which}"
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
            f"{words} The judge {fails} too few cases of this run to expect that many: also label "
            f"a {other}."
        )
    return (
        f"{words} It {fails} {percent(need.failing_share)} of this run, so expect to label about "
        f"{need.sample}{more}."
    )


def correction_words(need: CorrectionNeed) -> str:
    """What follows the rule's name in a sentence."""
    if need.agreeing is None:
        return "would stay undecided even if every case were labelled and agreed"
    otherwise = f"about {need.usual}" if need.usual else "more than the run has"
    return (
        f"needs {need.agreeing} labels if people agree with every verdict, and {otherwise} if "
        "they differ on 1 in 10"
    )
