"""The working folder's function and its three checks, in pydantic-evals, which stores nothing."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from jsonschema_rs import validator_for
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

_, SHAPE, CLEAN = json.loads(Path("oloproof.yaml").read_text())["evaluators"]
VALIDATOR, PATTERN = validator_for(SHAPE["schema"]), re.compile(CLEAN["pattern"])


@dataclass
class Label(Evaluator):
    def evaluate(self, ctx):
        return ctx.output["label"] == ctx.expected_output["label"]


@dataclass
class Shape(Evaluator):
    def evaluate(self, ctx):
        return VALIDATOR.is_valid(ctx.output)


@dataclass
class Clean(Evaluator):
    def evaluate(self, ctx):
        return not PATTERN.search(ctx.output["answer"])


def reply(case):
    n = len(case["text"])
    return {"answer": "About: " + case["text"], "label": str(n % 7), "score": n % 97 / 97}


if __name__ == "__main__":
    rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
    cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows]
    dataset = Dataset(name="bench", cases=cases, evaluators=[Label(), Shape(), Clean()])
    print(dataset.evaluate_sync(reply, max_concurrency=8, progress=False).averages().assertions)
