"""The evaluators. Each class takes its YAML keys as keywords."""

from oloproof.evaluators.agents import (
    AgentConstraintsSatisfied,
    AgentForbiddenTools,
    AgentMaxHandoffs,
    AgentMaxSteps,
    AgentNoToolLoop,
    AgentNoUndeclaredTool,
    AgentRoute,
    AgentToolArguments,
    AgentToolCalled,
    AgentToolPermissions,
    AgentToolSequence,
    AnyAgent,
)
from oloproof.evaluators.base import Evaluator
from oloproof.evaluators.case_view import EvaluatedCase
from oloproof.evaluators.custom import Abstain, CustomEvaluator, Explained, evaluator
from oloproof.evaluators.judges import (
    AnyJudge,
    Cascade,
    CitationSupportJudge,
    GroundednessJudge,
    ModelClassifier,
    ProbabilityJudge,
    RubricJudge,
)
from oloproof.evaluators.predictive import (
    AbsoluteError,
    AnyPredictive,
    Brier,
    LogLoss,
    PredictiveCorrect,
    PredictivePrecision,
    PredictiveRanking,
    PredictiveRecall,
)
from oloproof.evaluators.retrieval import (
    MAP,
    MRR,
    NDCG,
    AnyRetrieval,
    CitationValidity,
    HitRate,
    Precision,
    Recall,
)
from oloproof.evaluators.text import Contains, ExactMatch, JsonSchema, NumericMatch, Regex

AnyEvaluator = (
    ExactMatch
    | Contains
    | NumericMatch
    | Regex
    | JsonSchema
    | AnyRetrieval
    | AnyAgent
    | AnyPredictive
    | CustomEvaluator
    | AnyJudge
)
"""What an entry of `evaluators:` may be."""

__all__ = [
    "MAP",
    "MRR",
    "NDCG",
    "AbsoluteError",
    "Abstain",
    "AgentConstraintsSatisfied",
    "AgentForbiddenTools",
    "AgentMaxHandoffs",
    "AgentMaxSteps",
    "AgentNoToolLoop",
    "AgentNoUndeclaredTool",
    "AgentRoute",
    "AgentToolArguments",
    "AgentToolCalled",
    "AgentToolPermissions",
    "AgentToolSequence",
    "AnyEvaluator",
    "Brier",
    "Cascade",
    "CitationSupportJudge",
    "CitationValidity",
    "Contains",
    "CustomEvaluator",
    "EvaluatedCase",
    "Evaluator",
    "ExactMatch",
    "Explained",
    "GroundednessJudge",
    "HitRate",
    "JsonSchema",
    "LogLoss",
    "ModelClassifier",
    "NumericMatch",
    "Precision",
    "PredictiveCorrect",
    "PredictivePrecision",
    "PredictiveRanking",
    "PredictiveRecall",
    "ProbabilityJudge",
    "Recall",
    "Regex",
    "RubricJudge",
    "evaluator",
]
