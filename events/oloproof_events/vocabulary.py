"""The closed sets of words that events use. None of them is ever user content."""

from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Anything that is stored in the log: immutable, and strict about what it reads."""


class Category(StrEnum):
    """The kinds of content, each of which leaves the machine only when named."""

    raw_inputs = auto()
    raw_outputs = auto()
    judge_rationales = auto()
    artifacts = auto()
    error_detail = auto()
    system_config = auto()
    label_notes = auto()
    span_names = auto()


class State(StrEnum):
    """What the evidence says about a rule."""

    PASS = "PASS"
    FAIL = "FAIL"
    INSUFFICIENT_EVIDENCE = "INSUFFICIENT_EVIDENCE"
    MANUAL_REVIEW = "MANUAL_REVIEW"


class Action(StrEnum):
    """What the policy does about a state."""

    ALLOW = "ALLOW"
    WARN = "WARN"
    BLOCK = "BLOCK"
    SIGNED_OFF = "SIGNED_OFF"
    """Only a workspace's gate: its rules block, and two members let the run ship all the same."""


LocalAction = Literal["ALLOW", "WARN", "BLOCK"]
"""Those that a gate can have outside a workspace."""


class RunStatus(StrEnum):
    RUNNING = "RUNNING"
    DECIDED = "DECIDED"
    DECIDED_EARLY = "DECIDED_EARLY"
    CANCELLED = "CANCELLED"
    RUN_ERROR = "RUN_ERROR"


class Completeness(StrEnum):
    COMPLETE = "COMPLETE"
    PARTIAL = "PARTIAL"


class StopCause(StrEnum):
    """Why a run ended before its work did."""

    interrupted = auto()
    budget = auto()
    killed = auto()
    misconfigured = auto()
    fault = auto()
    failing = auto()
    """Its first calls all failed in one way."""
    shared_loop = auto()
    """The system shares an event loop between threads."""
    beaten = auto()
    """It was dropped from a race."""


class CallStatus(StrEnum):
    OK = "OK"
    ERROR = "ERROR"
    TIMEOUT = "TIMEOUT"


class ValueKind(StrEnum):
    """What an evaluator says of a case: pass or fail, a score, or a score to be ranked."""

    binary = auto()
    score = auto()
    ranking = auto()


class Exclusion(StrEnum):
    """Why a case is outside a metric's denominator."""

    abstained = auto()
    missing_agent_constraints = auto()
    no_agent_constraints = auto()
    no_declared_route = auto()
    no_declared_tools = auto()
    no_expected = auto()
    no_relevance_labels = auto()
    not_a_positive_case = auto()
    not_predicted_positive = auto()
    stopped_early = auto()
    no_baseline = auto()
    not_in_question = auto()
    """A diagnosis asks only about the criteria that the case failed."""


class Method(StrEnum):
    """The ways of putting an interval on a metric."""

    pass_rate = "clopper_pearson_missing_bounded@1"
    bounded_mean = "bounded_mean_betting_mixture@1"
    quantile = "order_statistic_quantile@1"
    roc_auc = "auc_conditional_placement_bernstein@2"
    average_precision = "pr_auc_stepwise_band_envelope@2"
    clustered = "cluster_studentized_bootstrap@1"
    corrected = "ppi_judge_rate@1"
    paired = "bounded_paired_difference@1"
    paired_conditional = "conditional_exact_paired_difference@1"
    paired_exact = "exact_paired_score@1"
    paired_quantile = "order_statistic_paired_difference@1"
    paired_auc = "auc_paired_placement_bernstein@1"
    dirichlet = "dirichlet_bounded_mean@1"
    stratified = "stratified_judge_rate@1"
    paired_exact_known_side = "exact_paired_score@2"
    ordered_auc = "auc_binomial_order@1"
    paired_ordered_auc = "auc_paired_binomial_order@1"


class Reason(StrEnum):
    """Why a rule is in its state."""

    policy_requires_review = auto()
    unsupported_method = auto()
    unsupported_dependence_structure = auto()
    approximate_method_not_permitted = auto()
    evaluator_retired = auto()

    no_observations = auto()
    missingness_exceeds_policy = auto()
    missingness_unbounded = auto()
    evaluator_not_validated = auto()
    evaluator_below_policy_bar = auto()
    evaluator_recalibration_required = auto()
    interval_unavailable = auto()
    insufficient_clusters = auto()
    interval_monte_carlo_uncertain = auto()
    interval_overlaps_threshold = auto()
    interval_unbounded = auto()
    missing_could_change_outcome = auto()
    interval_overlaps_zero = auto()
    interval_overlaps_margin = auto()
    interval_overlaps_margins = auto()
    insufficient_support = auto()
    family_correction_withheld = auto()
    exclusions_exceed_policy = auto()
    repeated_cases = auto()
    case_count_unknown = auto()
    suite_shrank = auto()
    judge_bias_could_change_outcome = auto()

    lower_bound_meets_minimum = auto()
    upper_bound_meets_maximum = auto()
    upper_bound_below_minimum = auto()
    lower_bound_above_maximum = auto()
    observed_failures_within_limit = auto()
    observed_failures_exceed_limit = auto()
    difference_above_zero = auto()
    lower_bound_above_margin = auto()
    interval_within_margins = auto()
    difference_below_zero = auto()
    upper_bound_below_margin = auto()
    interval_outside_margins = auto()
    cost_ceiling_exceeded = auto()

    partial_run = auto()
    stale_run = auto()
    another_attempt_failed = auto()

    ppi_not_verified = auto()
    execution_not_verified = auto()
    workspace_cannot_decide = auto()
