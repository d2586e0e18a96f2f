"""Each reason code in plain words, with the next step."""

from typing import NamedTuple

from oloproof_events.vocabulary import Reason as R


class Meaning(NamedTuple):
    """`step` is None where there is nothing to do. It is a template: `{run}` is a run's id,
    `{baseline}` its baseline's, and `{decided}` the id of the run or the comparison that the rule
    was decided on. Where the true cause is known to be another, a report gives that cause's step.
    """

    sentence: str
    step: str | None = None

    def next_step(
        self, run: str = "RUN", decided: str = "ID", baseline: str = "BASELINE"
    ) -> str | None:
        return self.step and self.step.format(run=run, decided=decided, baseline=baseline)


_MORE = "Add cases; `oloproof plan {decided}` says how many."
_READ = "Read the cases with `oloproof inspect {run} --failures`, mend the system and run again."
_BROKEN = (
    "Read the broken cases with `oloproof inspect {run} --against {baseline}`, and mend the "
    "candidate."
)
_ERRORS = (
    "Find the cause with `oloproof inspect {run} --failures`, mend it and run again. Until the "
    "system changes, a rerun retries only the calls that an outage failed."
)

MEANINGS: dict[R, Meaning] = {
    R.policy_requires_review: Meaning(
        "The policy asks for a person to decide this rule.", "Have its owner read the evidence."
    ),
    R.unsupported_method: Meaning(
        "No audited interval exists for this metric in this situation.",
        "Declare the score's range, drop the replicates or even out the groups, whichever applies.",
    ),
    R.unsupported_dependence_structure: Meaning(
        "The cases depend on each other, and no audited method handles that for this metric.",
        "For a rate or a mean over groups, set `interval_methods: efficient@1`. Otherwise keep one "
        "case for each group, or decide by hand.",
    ),
    R.approximate_method_not_permitted: Meaning(
        "Grouped cases have only an approximate interval, which the policy does not allow.",
        "Set `interval_methods: efficient@1`, which is exact, or `allow_approximate_methods`.",
    ),
    R.evaluator_retired: Meaning(
        "An evaluator behind this metric was retired.", "Replace it and run again."
    ),
    R.no_observations: Meaning(
        "NO CASE WAS OBSERVED for this metric, so the rule checked nothing.",
        "Check the evaluator's `field` and the rows' `expected`; `oloproof inspect {run} "
        "--failures` shows any errors.",
    ),
    R.missingness_exceeds_policy: Meaning("More cases are missing than the rule allows.", _ERRORS),
    R.missingness_unbounded: Meaning(
        "This method drops missing cases, and the rule does not say how many it may drop.",
        "Mend the missing cases, or give the rule a `max_missing_fraction`.",
    ),
    R.evaluator_not_validated: Meaning(
        "A judge behind this metric has not been checked against people.",
        "Label some of its cases with `oloproof review` (for a workspace, `oloproof labels "
        "request`), then validate it.",
    ),
    R.evaluator_below_policy_bar: Meaning(
        "The judge was validated, but over all its labels so far it misses this policy's bars.",
        "Label more cases or improve the judge, then validate it again.",
    ),
    R.evaluator_recalibration_required: Meaning(
        "The judge was validated on another served model than the one that gave these verdicts.",
        "Label a sample of this run, then validate the judge again.",
    ),
    R.interval_unavailable: Meaning(
        "The metric has no interval: there are too few cases, or too few of one class.",
        "Add cases.",
    ),
    R.insufficient_clusters: Meaning(
        "There are fewer groups than the policy's `min_clusters`.", "Add cases from new groups."
    ),
    R.interval_monte_carlo_uncertain: Meaning(
        "The threshold is so near a simulated bound that chance could put it on either side.",
        "Add cases from new groups.",
    ),
    R.interval_overlaps_threshold: Meaning(
        "The interval holds the threshold, so the true value could be on either side.", _MORE
    ),
    R.interval_unbounded: Meaning(
        "There are too few observed cases to bound this metric on one side.", _MORE
    ),
    R.missing_could_change_outcome: Meaning(
        "The cases with no verdict could take the failures past the limit.", _ERRORS
    ),
    R.interval_overlaps_zero: Meaning("The difference could be zero or worse.", _MORE),
    R.interval_overlaps_margin: Meaning(
        "The candidate could be worse by more than the margin.", _MORE
    ),
    R.interval_overlaps_margins: Meaning("The difference could lie outside the margins.", _MORE),
    R.insufficient_support: Meaning(
        "The slice has fewer cases than the rule's `min_support`.", "Add cases to that slice."
    ),
    R.family_correction_withheld: Meaning(
        "Alone this rule fails, but not once its family's many chances to fail are allowed for.",
        "Read the broken cases, or add cases.",
    ),
    R.suite_shrank: Meaning(
        "The candidate has far fewer cases than the baseline, and those that it lacks could be the "
        "ones that it breaks.",
        "Run both on the same cases. If the others were removed on purpose, give the rule a "
        "`max_excluded_fraction`.",
    ),
    R.exclusions_exceed_policy: Meaning(
        "The system's own outputs took too many cases out of this metric, and those could be the "
        "ones that it gets wrong.",
        "Have the evaluator fail such outputs. If they are truly out of scope, give the rule a "
        "`max_excluded_fraction`.",
    ),
    R.repeated_cases: Meaning(
        "Over half of the cases repeat another case's input, so the interval is too narrow.",
        "Remove the copies, or use `replicates`. If the suite is a random sample of real traffic, "
        "write `repeats: sampled` in the `dataset` block, or import with `--repeats sampled`.",
    ),
    R.case_count_unknown: Meaning(
        "The imported file cannot show that it holds every case, and those that it lacks could be "
        "the ones that crashed.",
        "Import it with `--cases N`, where N is the number of cases in the suite, or with "
        "`--dataset FILE`, or together with its baseline's file.",
    ),
    R.judge_bias_could_change_outcome: Meaning(
        "The rule passes on the judge's verdicts, but would not with the judge's measured bias "
        "taken off.",
        "Improve the judge where it differs from people, or correct the interval with "
        "`oloproof labels export --correct` on a new run.",
    ),
    R.lower_bound_meets_minimum: Meaning("The whole interval is at or above the minimum."),
    R.upper_bound_meets_maximum: Meaning("The whole interval is at or below the maximum."),
    R.upper_bound_below_minimum: Meaning("The whole interval is below the minimum.", _READ),
    R.lower_bound_above_maximum: Meaning("The whole interval is above the maximum.", _READ),
    R.observed_failures_within_limit: Meaning(
        "The failures on these cases are within the limit, even if every missing case failed."
    ),
    R.observed_failures_exceed_limit: Meaning("More cases failed than the rule allows.", _READ),
    R.difference_above_zero: Meaning("The candidate is better than the baseline."),
    R.lower_bound_above_margin: Meaning("The candidate is not worse by more than the margin."),
    R.interval_within_margins: Meaning("The two differ by less than the margin."),
    R.difference_below_zero: Meaning("The candidate is no better than the baseline.", _BROKEN),
    R.upper_bound_below_margin: Meaning("The candidate is worse by more than the margin.", _BROKEN),
    R.interval_outside_margins: Meaning("The two differ by the margin or more.", _BROKEN),
    R.cost_ceiling_exceeded: Meaning(
        "A call cost more than the metric's declared ceiling.",
        "Find what made it costly, or raise `cost_ceiling_usd`.",
    ),
    R.partial_run: Meaning("A run did not finish.", "Finish it with `oloproof resume {run}`."),
    R.stale_run: Meaning(
        "The system, the suite or the evaluators have changed since this run.",
        "Decide the project as it is now with `oloproof run`. To gate the old run, name it by id.",
    ),
    R.another_attempt_failed: Meaning(
        "Another run of the same commit and system version failed this rule, and that FAIL stands.",
        "Mend the system in a new commit, or have an owner supersede that run.",
    ),
    R.ppi_not_verified: Meaning(
        "The decision rests on a sample of labels that the workspace did not draw.",
        "Label a sample in the workspace's review queue.",
    ),
    R.execution_not_verified: Meaning(
        "The run is not signed by a registered runner.", "Run it on a registered runner."
    ),
    R.workspace_cannot_decide: Meaning(
        "The workspace cannot decide this run as it stands.",
        "Mend what the notes name, and push a new run.",
    ),
}
