"""The evaluators. Each class takes its YAML keys as keywords."""

from oloproof.evaluators.base import Evaluator
from oloproof.evaluators.custom import Abstain, CustomEvaluator, EvaluatedCase, Explained, evaluator
from oloproof.evaluators.judges import (
    AnyJudge,
    Cascade,
    CitationSupportJudge,
    GroundednessJudge,
    ModelClassifier,
    ProbabilityJudge,
    RubricJudge,
)
from oloproof.evaluators.text import Contains, ExactMatch, JsonSchema, NumericMatch, Regex

AnyEvaluator = (
    ExactMatch | Contains | NumericMatch | Regex | JsonSchema | CustomEvaluator | AnyJudge
)
"""What an entry of `evaluators:` may be."""

__all__ = [
    "Abstain",
    "AnyEvaluator",
    "Cascade",
    "CitationSupportJudge",
    "Contains",
    "CustomEvaluator",
    "EvaluatedCase",
    "Evaluator",
    "ExactMatch",
    "Explained",
    "GroundednessJudge",
    "JsonSchema",
    "ModelClassifier",
    "NumericMatch",
    "ProbabilityJudge",
    "Regex",
    "RubricJudge",
    "evaluator",
]
