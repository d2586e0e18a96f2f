"""Evaluators that users write as Python functions."""

from oloproof.evaluators.custom.case_view import EvaluatedCase
from oloproof.evaluators.custom.function import Abstain, CustomEvaluator, Explained, evaluator

__all__ = ["Abstain", "CustomEvaluator", "EvaluatedCase", "Explained", "evaluator"]
