"""Evaluators that ask a model."""

from oloproof.evaluators.judges.cascade import Cascade
from oloproof.evaluators.judges.classifier import ModelClassifier
from oloproof.evaluators.judges.pairwise import PairwiseJudge
from oloproof.evaluators.judges.probability import Calibration, ProbabilityJudge
from oloproof.evaluators.judges.rating import RatingJudge
from oloproof.evaluators.judges.text import CitationSupportJudge, GroundednessJudge, RubricJudge

__all__ = [
    "Calibration",
    "Cascade",
    "CitationSupportJudge",
    "GroundednessJudge",
    "ModelClassifier",
    "PairwiseJudge",
    "ProbabilityJudge",
    "RatingJudge",
    "RubricJudge",
]
