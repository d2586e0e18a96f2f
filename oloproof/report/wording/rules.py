"""Sentences about a rule or a run: why it is as it is, with the numbers, and what to do next."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum, auto

from msgspec import Struct

from oloproof.report.rows import Explanation
from oloproof.report.wording import numbers
from oloproof_events.policy import Rule
from oloproof_events.results import Decision, Gate, Interval, Metric
from oloproof_events.trust import Trust
from oloproof_events.vocabulary import Action, Reason, State, StopCause
from oloproof_projections.display import percent
from oloproof_projections.gate.decisions import MAX_EXCLUDED
from oloproof_projections.gate.reasons import MEANINGS
from oloproof_projections.gate.rules import read_interval
from oloproof_projections.judges.bias import measured_bias
from oloproof_projections.run.state import ERRORED, FAILED, TIMED_OUT, UNREADABLE, RunState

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


_NEEDS_MORE_CASES = {
    Reason.interval_overlaps_threshold,
    Reason.interval_overlaps_zero,
    Reason.interval_overlaps_margin,
    Reason.interval_overlaps_margins,
    Reason.interval_unbounded,
}
_FOLLOWS_FROM_MISSING_CASES = _NEEDS_MORE_CASES | {
    Reason.no_observations,
    Reason.interval_unavailable,
    Reason.missingness_exceeds_policy,
    Reason.missingness_unbounded,
    Reason.missing_could_change_outcome,
}


class Obstacle(StrEnum):
    """What keeps a workspace from deciding a run."""

    no_policy = auto()
    changed_suite = auto()
    no_baseline = auto()
    unusable_baseline = auto()
    no_commit = auto()
    other_stopping_rule = auto()
    judged_again = auto()


_PAST_OBSTACLES = {
    Obstacle.no_policy: "Have an owner set the policy, with `oloproof policy set FILE`.",
    Obstacle.changed_suite: (
        "If the changes are meant, have an owner accept them with `oloproof policy accept {run}`. "
        "Otherwise undo them and run again."
    ),
    Obstacle.no_baseline: (
        "Push a run of the released system, and have an owner make it the baseline with "
        "`oloproof policy baseline latest`."
    ),
    Obstacle.unusable_baseline: (
        "Run the released system again as this run was made, push it, and have an owner make it "
        "the baseline with `oloproof policy baseline latest`."
    ),
    Obstacle.no_commit: "Run it in a checkout where `git rev-parse HEAD` works.",
    Obstacle.other_stopping_rule: "Run it again with the workspace's settings for early stopping.",
    Obstacle.judged_again: "Push a run that calls the system.",
}


class WorkspaceCircumstances(Struct, frozen=True):
    """What the advice on a workspace's gate depends on. Its runs may not be at hand."""

    run: str
    baseline: str | None
    obstacles: Sequence[Obstacle]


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
    workspace: WorkspaceCircumstances | None = None

    def of_rule(self, rule: Rule, decision: Decision, metric: Metric) -> Explanation:
        codes = decision.reasons
        reasons = [MEANINGS[code].sentence + self._figures(code, rule, metric) for code in codes]
        if Reason.no_observations in codes:
            codes = (Reason.no_observations,)  # the other reasons only follow from this one
        steps = [step for code in codes for step in self._rule_steps(code, rule, metric)]
        steps += self._diagnosing(rule, decision)
        return Explanation(
            rule_id=rule.id,
            reasons=reasons,
            caveats=self._caveats(rule, decision, metric),
            next_steps=list(dict.fromkeys(steps)),
        )

    def of_gate(self, gate: Gate | None) -> Explanation:
        """What blocks besides the rules. With no gate, that can only be an unfinished run."""
        codes = self.gate_reasons(gate)
        return Explanation(
            rule_id=None,
            reasons=[MEANINGS[code].sentence for code in codes],
            next_steps=[step for code in codes for step in self._steps(code)],
        )

    def gate_reasons(self, gate: Gate | None) -> tuple[Reason, ...]:
        if gate:
            return gate.reasons
        return (Reason.partial_run,) if any(run.partial for run in self.runs) else ()

    def _ids(self) -> tuple[str, str]:
        """The short ids of the candidate and the baseline, as far as they are known."""
        ids = [run.run for run in self.runs]
        if self.workspace:
            ids = [self.workspace.run, *filter(None, [self.workspace.baseline])]
        return ids[0][-8:] if ids else "latest", ids[1][-8:] if ids[1:] else "latest~1"

    def _steps(self, code: Reason, *, compares: bool = False) -> list[str]:
        """With their commands ready to paste."""
        run, baseline = self._ids()
        if code is Reason.partial_run and self.runs:
            return [
                _finishing(one) for one in (*self.runs, *self.preferences.values()) if one.partial
            ]
        if code is Reason.workspace_cannot_decide and self.workspace and self.workspace.obstacles:
            return [_PAST_OBSTACLES[one].format(run=run) for one in self.workspace.obstacles]
        if compares and not self.comparison_id and code in _NEEDS_MORE_CASES:
            return [f"Add cases; `oloproof compare {run} {baseline}` says about how many."]
        decided = self.comparison_id[7:19] if compares and self.comparison_id else run
        return [step] if (step := MEANINGS[code].next_step(run, decided, baseline)) else []

    def _rule_steps(self, code: Reason, rule: Rule, metric: Metric) -> list[str]:
        """More cases are advised only if neither missing ones nor the system are the cause."""
        if code is Reason.evaluator_not_validated and (steps := self._validating(rule)):
            return steps
        if code in _NEEDS_MORE_CASES and (step := self._falling_short(rule, metric)):
            return [*self._mending(rule, metric), step]
        if code in _FOLLOWS_FROM_MISSING_CASES and (steps := self._mending(rule, metric)):
            if code in _NEEDS_MORE_CASES and not self._settled_once_mended(rule, metric):
                [more] = self._steps(code, compares=rule.compares)
                steps.append(f"With none missing, the cases may still be too few. {more}")
            return steps
        return self._steps(code, compares=rule.compares)

    def _falling_short(self, rule: Rule, metric: Metric) -> str | None:
        """For an undecided rule whose figures point at the system, and not at the suite's size."""
        if metric.estimate is None or metric.interval is None:
            return None
        if any(run.partial for run in self.runs) or rule.metric in self.preferences:
            return None
        if rule.compares and _is_shown_worse(rule, metric.interval):
            finding, failing = "It is worse than the baseline.", Reason.upper_bound_below_margin
        elif (reading := read_interval(rule, metric.estimate, metric.estimate))[0] is State.FAIL:
            finding, failing = "More cases like these would not make it pass.", reading[1]
        else:
            return None
        return " ".join([finding, *self._steps(failing, compares=rule.compares)])

    def _diagnosing(self, rule: Rule, decision: Decision) -> list[str]:
        """For a rule that blocks a staged RAG run, some of whose answers failed it."""
        if decision.release_action is not Action.BLOCK or not self.runs or self.workspace:
            return []
        run, definitions = self.runs[0], self.runs[0].definitions
        if not run.started.system.is_staged or rule.metric not in definitions.metrics:
            return []
        from oloproof.evaluators.retrieval import RETRIEVAL_TYPES  # which loads every evaluator

        if not any(
            info.type not in RETRIEVAL_TYPES
            and FAILED in run.verdicts[definitions.index[info.criterion]].codes
            for info in definitions.behind(definitions.metrics[rule.metric])
        ):
            return []
        return [
            f"`oloproof diagnose {short_id(run)}` splits the failures between retrieval and "
            "generation."
        ]

    def _validating(self, rule: Rule) -> list[str]:
        run = self._ids()[0]
        if self.workspace:
            return [
                f"Have an owner draw a blind sample with `oloproof labels request {run}`, and "
                "validate the judge on its page once the sample is labelled."
            ]
        if judged := self.preferences.get(rule.metric):
            run = short_id(judged)
        if (
            not self.runs
            or rule.metric not in (definitions := (judged or self.runs[0]).definitions).metrics
        ):
            return []
        return [
            f"Label a blind sample with `oloproof review {run} --criterion {judge.criterion} --by "
            "NAME`, which validates the judge if it agrees with you. Then decide the run again."
            for judge in definitions.behind(definitions.metrics[rule.metric])
            if judge.judge and not self.trust.get(judge.criterion, Trust()).validation
        ]

    def _mending(self, rule: Rule, metric: Metric) -> list[str]:
        """A step for each cause of the metric's missing cases."""
        if not (metric.n_missing or metric.possible_failures):
            return []
        if not self.runs:
            return [
                "Some cases have no result, because calls failed or a run did not finish. "
                f"`oloproof inspect {self._ids()[0]} --failures` shows why."
            ]
        runs = zip(self.runs if rule.compares else self.runs[:1], (False, True), strict=False)
        steps = [step for run, is_baseline in runs for step in _gaps(run, rule.metric, is_baseline)]
        judged = self.preferences.get(rule.metric)
        return steps or list(_gaps(judged, rule.metric, False) if judged else ())

    def _settled_once_mended(self, rule: Rule, metric: Metric) -> bool:
        """Roughly, whether the rule would be decided if the missing cases were like the rest."""
        if metric.interval is None or metric.estimate is None or not self.runs:
            return True  # nothing says that the cases are too few
        definitions, estimate = self.runs[0].definitions, metric.estimate
        info = definitions.metrics[rule.metric]
        # A preference is from -1 to 1, as the difference of two rates is.
        bounds = (0.0, 1.0) if rule.metric in self.preferences else definitions.range(info)
        lower, upper = metric.interval.lower, metric.interval.upper
        if bounds is None or lower is None or upper is None:
            return True
        least, most = (bounds[0] - bounds[1], bounds[1] - bounds[0]) if rule.compares else bounds
        share = metric.n_missing / metric.n_eligible
        lower, upper = lower + share * (estimate - least), upper - share * (most - estimate)
        return read_interval(rule, lower, upper)[0] is not State.INSUFFICIENT_EVIDENCE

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
            case _ if code in _NEEDS_MORE_CASES and metric.n_missing:
                return (
                    f" {metric.n_missing:,} of the {metric.n_eligible:,} cases have no result, and "
                    "the interval allows for any outcome of those."
                )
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


def _is_shown_worse(rule: Rule, difference: Interval) -> bool:
    if rule.kind == "equivalence":
        return False
    if rule.direction == "max":
        return difference.lower is not None and difference.lower > 0
    return difference.upper is not None and difference.upper < 0


def _finishing(run: RunState) -> str:
    cause = run.sealed.cause if run.sealed else None
    if run.refused or cause in (StopCause.failing, StopCause.shared_loop):
        return "Mend the error that stopped it, and run again."
    if run.started.against:
        return "Judge the other pairs by comparing the two runs again."
    if not run.started.system.was_called:
        return "Finish it in its own tool, and import it again."
    return MEANINGS[Reason.partial_run].next_step(short_id(run)) or ""


def _gaps(run: RunState, metric: str, is_baseline: bool) -> Iterator[str]:
    """What left cases of this run without a result, each with the step that mends it."""
    whose, again = (" of the baseline", "run it again") if is_baseline else ("", "run again")
    look = f"`oloproof inspect {short_id(run)} --failures`"
    if run.partial:
        yield _finishing(run)
    if count := run.calls.count(TIMED_OUT):
        yield (
            f"{count:,} call(s){whose} timed out. Make the system faster or raise its "
            f"`timeout_s`, and {again}."
        )
    if count := run.calls.count(ERRORED):
        yield (
            f"{count:,} call(s){whose} failed. Find the cause with {look}, mend it and {again}. "
            "Until the system changes, a rerun retries only the calls that an outage failed."
        )
    info = run.definitions.metrics.get(metric)
    for criterion in info.criteria if info else ():
        if count := run.verdicts[run.definitions.index[criterion]].codes.count(UNREADABLE):
            yield (
                f"{criterion} gave no verdict on {count:,} answer(s){whose}. Find the cause with "
                f"{look}, mend it and {again}."
            )


def staleness(changed: Sequence[str], *, with_content: bool) -> str:
    """What changed since the run. A file's name is content, so the names may become a count."""
    what = numbers.some(list(changed), 5) if with_content else f"{len(changed)} of its inputs"
    return f"STALE: {what} changed since this run, so these results are for the project as it was."


def _can_resume(state: RunState) -> bool:
    beaten = state.sealed and state.sealed.cause is StopCause.beaten
    return state.started.system.was_called and not (beaten or state.started.part or state.refused)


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
