import json

import numpy as np
import pytest

from harness import SHARED, needs_shared
from oloproof import ReleasePolicy, Rule
from oloproof_events.results import Interval, Metric
from oloproof_events.vocabulary import Method, Reason
from oloproof_projections.gate.decisions import Grounds, decide
from oloproof_projections.gate.families import correct
from oloproof_projections.gate.reasons import MEANINGS
from oloproof_projections.gate.rules import read_interval
from oloproof_projections.stats.means import bounded_mean


def golden(method):
    return json.loads((SHARED / "spec/golden.json").read_text())["methods"][method]["cases"]


@needs_shared
def test_intervals_read_as_the_golden_cases_say():
    for case in golden("threshold_rules") + golden("comparison_rules"):
        given = dict(case["input"])
        bounds = given.pop("lower"), given.pop("upper")
        if "rule" in given:
            given = {given["rule"]: given["threshold"]}
        found = read_interval(Rule(id="r", metric="m", **given), *bounds)
        assert found == (case["expected"]["state"], case["expected"]["reason"]), case


def holm(members, confidence=0.95):
    """Each member is a rule's fields with its counts of fixed, broken and unchanged pairs."""
    counts = {m["id"]: [m.pop(key) for key in ("fixed", "broken", "same")] for m in members}
    rules = [Rule(metric="m", **member) for member in members]
    policy = ReleasePolicy(rules=tuple(rules), confidence_level=confidence)

    def decide_at(rule, level):
        values = np.repeat([1.0, -1.0, 0.0], counts[rule.id])
        value, lower, upper = bounded_mean(values, 0, -1, 1, confidence=level)
        sizes = dict.fromkeys(("n_total", "n_eligible", "n_observed"), len(values))
        metric = Metric(
            metric="m",
            scope="global",
            type="pass_rate",
            estimate=value,
            interval=Interval(lower, upper),
            method=Method.paired,
            n_missing=0,
            **sizes,
        )
        return metric, decide(rule, metric, policy, Grounds())

    found = {rule.id: decide_at(rule, confidence)[1] for rule in rules} | correct(
        rules, policy, decide_at
    )
    return {id: {"state": d.state, "reason": d.reasons[0]} for id, d in found.items()}


@needs_shared
def test_families_are_corrected_as_the_golden_cases_say():
    for case in golden("holm_family"):
        if "note" not in case:  # the noted case is the next test's
            assert holm(case["input"]["rules"], case["input"]["confidence"]) == case["expected"]


def test_a_weak_fail_does_not_hold_back_a_strong_one():
    rule = {"kind": "non_inferiority", "margin": 0.02}
    found = holm(
        [
            {"id": "a", **rule, "fixed": 120, "broken": 190, "same": 90},
            {"id": "b", **rule, "fixed": 0, "broken": 20, "same": 380},
        ]
    )
    assert [decision["state"] for decision in found.values()] == ["FAIL", "FAIL"]


@pytest.mark.parametrize("reason", list(Reason))
def test_every_reason_has_a_sentence_and_a_next_step(reason):
    assert all(text.endswith(".") for text in MEANINGS[reason] if text)
