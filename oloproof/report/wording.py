"""Sentences about a rule or a run: why it is as it is, with the numbers, and what to do next."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from oloproof.report import numbers
from oloproof.report.rows import Explanation
from oloproof_events.policy import Rule
from oloproof_events.results import Decision, Gate, Metric
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Action, Reason, State, StopCause
from oloproof_projections.display import percent
from oloproof_projections.gate.decisions import MAX_EXCLUDED
from oloproof_projections.gate.reasons import MEANINGS
from oloproof_projections.judges.bias import measured_bias
from oloproof_projections.run.state import ERRORED, TIMED_OUT, UNREADABLE, RunState

_STOP_CAUSES = {
    StopCause.interrupted: "It was interrupted",
    StopCause.budget: "It reached its budget",
    StopCause.killed: "Its process was killed",
    StopCause.misconfigured: "A mistake in its set-up stopped it",
    StopCause.fault: "An internal fault stopped it",
    StopCause.failing: "Its first calls all failed in the same way, so it stopped",
    StopCause.shared_loop: "The system shares an event loop between threads, so it stopped",
    StopCause.beaten: "Another variant was clearly better, so it was dropped from the race",
}


def short_id(run: RunState) -> str:
    return run.run[-8:]


class Explainer(Struct, frozen=True):
    """Explains a gate. Without the runs, its sentences lack their numbers and ids."""

    runs: Sequence[RunState]
    """The candidate first."""
    trust: Mapping[str, Trust]
    comparison_id: str | None = None
    preferences: Mapping[str, RunState] = {}
    """By criterion, the run that holds a pairwise judge's verdicts."""

    def of_rule(self, rule: Rule, decision: Decision, metric: Metric) -> Explanation:
        codes = decision.reasons
        reasons = [MEANINGS[code].sentence + self._figures(code, rule, metric) for code in codes]
        if Reason.no_observations in codes:
            codes = (Reason.no_observations,)  # the other reasons only follow from this one
        steps = [self.next_step(code, compares=rule.compares) for code in codes]
        return Explanation(
            rule_id=rule.id,
            reasons=reasons,
            caveats=self._caveats(rule, decision, metric),
            next_steps=list(dict.fromkeys(filter(None, steps))),
        )

    def of_gate(self, gate: Gate | None) -> Explanation:
        """What blocks besides the rules. With no gate, that can only be an unfinished run."""
        codes = self.gate_reasons(gate)
        return Explanation(
            rule_id=None,
            reasons=[MEANINGS[code].sentence for code in codes],
            next_steps=[step for code in codes if (step := self.next_step(code))],
        )

    def gate_reasons(self, gate: Gate | None) -> tuple[Reason, ...]:
        if gate:
            return gate.reasons
        return (Reason.partial_run,) if any(run.partial for run in self.runs) else ()

    def next_step(self, code: Reason, *, compares: bool = False) -> str | None:
        """With its commands ready to paste."""
        if not self.runs:
            return MEANINGS[code].next_step()
        run = self.runs[0]
        if code is Reason.partial_run:
            run = next((r for r in (*self.runs, *self.preferences.values()) if r.partial), run)
            if run.started.against:
                return "Judge the other pairs by comparing the two runs again."
            if not run.started.system.was_called:
                return "Finish it in its own tool, and import it again."
        decided = self.comparison_id[7:19] if compares and self.comparison_id else short_id(run)
        return MEANINGS[code].next_step(short_id(run), decided)

    def _figures(self, code: Reason, rule: Rule, metric: Metric) -> str:
        """A second sentence, with the numbers behind a reason."""
        match code:
            case Reason.exclusions_exceed_policy:
                limit = rule.max_excluded_fraction
                return (
                    f" Outputs excluded {percent(metric.output_exclusions)} of the cases, and the "
                    f"rule allows {(MAX_EXCLUDED if limit is None else limit) * 100:.10g}%."
                )
            case Reason.repeated_cases if self.runs:
                started = self.runs[0].started
                return f" {started.copies:,} of the {started.cases:,} cases are copies."
            case Reason.judge_bias_could_change_outcome if self.runs:
                return self._bias(rule)
        return ""

    def _bias(self, rule: Rule) -> str:
        run = self.preferences.get(rule.metric, self.runs[0])
        bias = measured_bias(run, rule.metric, self.trust)
        if bias.lean > 0:
            return (
                f" It leans {bias.lean * 100:.1f} points to the candidate, and "
                f"{percent(bias.sensitivity)} of people's preference shows in its verdicts."
            )
        if rule.compares:
            return f" Only {percent(bias.sensitivity)} of a true difference shows in its verdicts."
        size, way = (bias.lenient, "above") if rule.max is None else (bias.harsh, "below")
        if run.definitions.metrics[rule.metric].type == "mean":
            return f" The judge's mean rating is {size:.2f} {way} people's." if size else ""
        return f" The judge's pass rate is {size * 100:.1f} points {way} people's." if size else ""

    def _is_judged(self, name: str) -> bool:
        """An imported criterion may be a plain check, until someone validates it as a judge."""
        if not self.runs or name not in (definitions := self.runs[0].definitions).metrics:
            return False
        judges = [e.criterion for e in definitions.behind(definitions.metrics[name]) if e.judge]
        if not self.runs[0].started.system.was_called:
            return any(self.trust.get(judge, Trust()).validation for judge in judges)
        return bool(judges)

    def _caveats(self, rule: Rule, decision: Decision, metric: Metric) -> list[str]:
        caveats, counts = [], rule.max_failures is not None
        said = {Reason.no_observations, Reason.workspace_cannot_decide} & {*decision.reasons}
        if not metric.n_observed and not said:
            caveats.append(MEANINGS[Reason.no_observations].sentence)
        if metric.exclusions:
            left_out = metric.n_total - metric.n_eligible
            caveats.append(
                f"It leaves out {left_out} of {metric.n_total} cases: {numbers.exclusions(metric)}."
            )
        if metric.is_corrected and not counts:
            if decision.state not in (State.PASS, State.FAIL):
                caveats.append(
                    "Its interval is corrected by a sample of labels, and each drawn case without "
                    "one widens it."
                )
        elif metric.n_observed and self._is_judged(rule.metric):
            caveats.append(f"The {'count' if counts else 'interval'} is of the judge's verdicts.")
        if Reason.cost_ceiling_exceeded in decision.reasons and decision.state is State.PASS:
            caveats.append("The rule passed all the same.")
        if decision.state is not State.PASS and decision.release_action is not Action.BLOCK:
            caveats.append("The policy does not block on this.")
        return caveats


def staleness(changed: Sequence[str], *, with_content: bool) -> str:
    """What changed since the run. A file's name is content, so the names may become a count."""
    what = numbers.some(list(changed), 5) if with_content else f"{len(changed)} of its inputs"
    return f"STALE: {what} changed since this run, so these results are for the project as it was."


def _can_resume(state: RunState) -> bool:
    beaten = state.sealed and state.sealed.cause is StopCause.beaten
    return state.started.system.was_called and not (beaten or state.started.part)


def run_notes(state: RunState) -> list[str]:
    """What happened to the run, as opposed to what it found."""
    notes, short = [], short_id(state)
    if state.sealed and state.sealed.cause:
        owed = f", with {state.judgments_owed} judgment(s) owed" * (state.judgments_owed > 0)
        rest = f" `oloproof resume {short}` runs the rest." * _can_resume(state)
        rest = " `oloproof prefer` again judges the rest." if state.started.against else rest
        notes.append(
            f"{_STOP_CAUSES[state.sealed.cause]} after {state.executed} of {state.units} "
            f"calls{owed}.{rest}"
        )
    if state.stopped_early:
        notes.append(f"Every rule was settled after {state.executed} of {state.units} cases.")
    trouble = {
        "call(s) failed": state.calls.count(ERRORED),
        "call(s) timed out": state.calls.count(TIMED_OUT),
        "judgment(s) could not be made": sum(c.codes.count(UNREADABLE) for c in state.verdicts),
    }
    if any(trouble.values()):
        listed = ", ".join(f"{count} {what}" for what, count in trouble.items() if count)
        notes.append(f"{listed}; `oloproof inspect {short} --failures` shows each.")
    failed = ERRORED in state.calls or TIMED_OUT in state.calls
    reused = state.cache.execution_hits or state.model_calls.counts.replayed
    if failed and reused and not state.started.resumes:
        notes.append(
            "A failed call is reused like any other result, unless an outage caused it. "
            "`oloproof run --no-cache` draws every case afresh."
        )
    for evaluator, column in zip(state.started.evaluators, state.verdicts, strict=True):
        if column.capped:
            notes.append(
                f"{evaluator.criterion}: {column.capped} error(s) were capped at the width of "
                "target_range, so the true mean error is larger."
            )
    return notes
