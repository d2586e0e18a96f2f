"""The release policy: what `release.yaml` says, and what a run records of it."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from oloproof_events.vocabulary import Record, State

Name = Annotated[str, Meta(min_length=1)]
Share = Annotated[float, Meta(gt=0, le=1)]
RuleKind = Literal[
    "interval_threshold", "observed_count", "superiority", "non_inferiority", "equivalence"
]
GLOBAL = "global"


class Rule(Record, frozen=True, kw_only=True):
    """A run rule has one of `min`, `max` and `max_failures`; a comparison rule names its `kind`."""

    id: Name
    metric: Name
    kind: RuleKind | None = None
    min: float | None = None
    max: float | None = None
    max_failures: Annotated[int, Meta(ge=0)] | None = None
    margin: Annotated[float, Meta(gt=0)] | None = None
    direction: Literal["min", "max"] | None = None
    """`max` means that lower is better. Left out, it is `min`."""
    scope: str = GLOBAL
    min_support: Annotated[int, Meta(ge=1)] | None = None
    max_missing_fraction: Annotated[float, Meta(ge=0, le=1)] | None = None
    max_excluded_fraction: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The share of cases that the system's own outputs may exclude. Left out, it is a tenth."""
    requires_manual_review: bool = False

    REFUSED: ClassVar[dict[str, str]] = {
        "judge_bias_bar": "`judge_bias_bar` is not supported. Remove it, and validate the judge."
    }

    @property
    def compares(self) -> bool:
        return self.kind in ("superiority", "non_inferiority", "equivalence")


class Family(Record, frozen=True, kw_only=True):
    """Comparison rules whose FAILs are corrected together."""

    id: Name
    rules: Annotated[tuple[str, ...], Meta(min_length=1)]
    correction: Literal["holm"] = "holm"


class ReleasePolicy(Record, frozen=True, kw_only=True):
    """Which rules decide, and which of their states block the release."""

    version: Literal[1] = 1
    rules: tuple[Rule, ...]
    confidence_level: Annotated[float, Meta(ge=0.5, lt=1)] = 0.95
    block_on: tuple[State, ...] = (State.FAIL, State.INSUFFICIENT_EVIDENCE, State.MANUAL_REVIEW)
    warn_on: tuple[State, ...] = ()
    block_on_partial_run: bool = True
    allow_approximate_methods: bool = False
    min_clusters: Annotated[int, Meta(ge=10)] = 20
    interval_methods: Literal["efficient@1"] | None = None
    """The tightest valid method for each metric, in place of the default ones."""
    difference_method: (
        Literal[
            "bounded_paired_difference@1",
            "conditional_exact_paired_difference@1",
            "exact_paired_score@1",
        ]
        | None
    ) = None
    """Left out, it follows `interval_methods`."""
    early_stopping: bool = False
    early_stopping_batch_size: Annotated[int, Meta(ge=1)] = 25
    early_stopping_seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    require_validated_evaluators: bool = True
    minimum_evaluator_agreement: Share | None = None
    maximum_evaluator_bias: Share | None = None
    judge_floor: Literal["judge_floor@1", "none"] = "judge_floor@1"
    families: tuple[Family, ...] = ()

    @property
    def run_rules(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in self.rules if not rule.compares)

    @property
    def comparison_rules(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in self.rules if rule.compares)


NO_POLICY = ReleasePolicy(rules=())
"""The default settings with no rule: metrics are measured and nothing is decided."""
