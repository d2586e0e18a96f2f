"""Evaluators that ask a model."""

from oloproof.evaluators.base import CallingEvaluator


class RubricJudge(CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="rubric_judge"):
    pass


class GroundednessJudge(
    CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="groundedness_judge"
):
    pass


class CitationSupportJudge(
    CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="citation_support_judge"
):
    pass


class ProbabilityJudge(
    CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="probability_judge"
):
    pass


class Cascade(CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="cascade"):
    pass


class ModelClassifier(
    CallingEvaluator, frozen=True, kw_only=True, dict=True, tag="model_classifier"
):
    pass


AnyJudge = (
    RubricJudge
    | GroundednessJudge
    | CitationSupportJudge
    | ProbabilityJudge
    | Cascade
    | ModelClassifier
)
