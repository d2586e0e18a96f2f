#!/usr/bin/env python
"""Plants faults in a staged RAG system, and counts how many failures `diagnose` puts right.

    diagnosis_audit.py [SEEDS]

A failure is put right only if both its stage and its cause are those that were planted. A case with
no planted fault that fails by chance must come out as unstable.
"""

import contextlib
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oloproof import Passage, Retrieval, diagnose, evaluate, rag_system
from provider_mocks import judge_server, rubric_judge

PLANTED = {
    "none": ("unstable", "passed_again"),
    "spare": ("unstable", "passed_without"),  # a passage that is not labelled has the answer too
    "missed": ("retrieval", "not_retrieved"),
    "outranked": ("retrieval", "top_k"),
    "too_long": ("retrieval", "token_budget"),
    "misread": ("generation", "wrong_answer"),
    "missed+misread": ("both", "not_retrieved"),
    "outranked+misread": ("both", "top_k"),
}
SHARES = (9, 1, 2, 2, 2, 2, 1, 1)
CHECK = {"type": "contains", "criterion": "ok", "expected_field": "answer"}


@rag_system(name="planted", depth=5, top_k=3, token_budget=40, index_version="1")
class Planted:
    """A right answer turns wrong at the rate `noise`, and a wrong one right at the rate `luck`."""

    def __init__(self, seed, cases, noise=0.0, luck=0.0):
        self.seed, self.noise, self.luck = seed, noise, luck
        self.faults = random.Random(seed).choices(list(PLANTED), SHARES, k=cases)
        self.calls = Counter()

    def rows(self):
        return [
            {"id": str(n), "input": n, "expected": {"answer": f"<{n}>", "relevant": [f"d{n}"]}}
            for n in range(len(self.faults))
        ]

    def passages_of(self, doc_id):
        n = int(doc_id[1:])
        return f"It is <{n}>." + " And so on." * 20 * (self.faults[n] == "too_long")

    def retrieve(self, n, depth):
        found = [Passage(doc_id=f"other{at}", text="Nothing to the point.") for at in range(4)]
        right, fault = Passage(doc_id=f"d{n}", text=self.passages_of(f"d{n}")), self.faults[n]
        if fault == "spare":
            found.insert(0, Passage(doc_id=f"copy{n}", text=right.text))
        elif "missed" not in fault:
            found.insert(3 if "outranked" in fault else n % 3, right)
        return Retrieval(depth=depth, candidates=found)

    def count_tokens(self, passage):
        return len(passage.text.split())

    def generate(self, n, context):
        self.calls[n] += 1
        chance = random.Random(f"{self.seed} {n} {self.calls[n]}").random()
        knows = any(f"<{n}>" in one.text for one in context) and "misread" not in self.faults[n]
        is_right = chance >= self.noise if knows else chance < self.luck
        return f"<{n}>" if is_right else "I do not know."


def model_judge():
    return judge_server(lambda asked: asked.data["expected"]["answer"] in asked.data["output"])


def trial(system, evaluator=CHECK, **options):
    """The diagnosis, and how many of its findings are as planted."""
    run = evaluate(system=system, dataset=system.rows(), evaluators=[evaluator])
    diagnosis = diagnose(run, system=system, evaluators=[evaluator], **options)
    return diagnosis, sum(
        (one.stage, one.cause) == PLANTED[system.faults[int(one.case_id)]]
        for one in diagnosis.findings
    )


def main(seeds=10):
    print("evaluator  noise  luck  tries  failures  right  worst seed  answers a failure")
    settings = [(noise, 0, 3) for noise in (0, 0.1, 0.2, 0.3, 0.4, 0.5)]
    settings += [(0.2, 0, 1), (0.5, 0, 5), (0.1, 0.02, 3), (0.1, 0.1, 3)]
    with model_judge() as server:
        plans = [("contains", CHECK, *one) for one in settings]
        plans += [("judge", rubric_judge(server), noise, 0, 3) for noise in (0, 0.1, 0.3)]
        for name, evaluator, noise, luck, tries in plans:
            shares, right, failures, answers = [], 0, 0, 0
            for seed in range(seeds):
                with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                    system = Planted(seed, 200, noise, luck)
                    diagnosis, good = trial(system, evaluator, tries=tries)
                shares.append(good / len(diagnosis.findings))
                right, failures = right + good, failures + len(diagnosis.findings)
                answers += diagnosis.calls.control + diagnosis.calls.gold
            print(
                f"{name:9}  {noise:5.0%}  {luck:4.0%}  {tries:5}  {failures:8}  "
                f"{right / failures:6.1%}  {min(shares):9.1%}  {answers / failures:17.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
