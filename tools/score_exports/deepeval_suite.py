"""Tests for `deepeval test run`. They run in the environment that holds DeepEval."""

import json
import os
from collections import Counter

import pytest
from deepeval import assert_test
from deepeval.metrics import ExactMatchMetric, GEval
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase, SingleTurnParams

calls = Counter()


def check(n, answer, name=None):
    case = LLMTestCase(
        input=f"Question {n}?", actual_output=answer, expected_output="yes", name=name
    )
    assert_test(case, [ExactMatchMetric()], run_async=False)


@pytest.mark.parametrize("n", range(5))
def test_flaky(n):
    calls[n] += 1
    check(n, "yes" if calls[n] > n else "no")


@pytest.mark.parametrize("n", range(5))
def test_named(n):
    check(n, "yes" if n else "no", name=f"question-{n}")


@pytest.mark.parametrize("n", range(20))
def test_crashing(n):
    if n % 2:
        raise RuntimeError("the app crashed")
    check(n, "yes")


class StandIn(DeepEvalBaseLLM):
    """Writes other evaluation steps in each process, as a model would."""

    def load_model(self):
        return self

    def get_model_name(self):
        return "stand-in"

    def generate(self, prompt, schema=None):
        return json.dumps({"steps": [f"Step {os.getpid()}"], "score": 8, "reason": "Fine."})

    async def a_generate(self, prompt, schema=None):
        return self.generate(prompt)


@pytest.mark.parametrize("n", range(5))
def test_judged(n):
    case = LLMTestCase(input=f"Question {n}?", actual_output="yes")
    reads = [SingleTurnParams.ACTUAL_OUTPUT]
    metric = GEval("Tone", reads, criteria=os.environ["CRITERIA"], model=StandIn())
    assert_test(case, [metric], run_async=False)
