"""A gate allows for the other chances that a system has had to pass."""

from oloproof import evaluate
from oloproof.engine import session
from oloproof.evaluators import ExactMatch
from oloproof_events.history import History
from oloproof_projections.stats.rates import pass_rate

FLOOR = {"id": "floor", "metric": "ok", "min": 0.8}


def nine_in_ten(n):
    return n + (n % 10 == 0)


def run(cases, rules=(FLOOR,), system=nine_in_ten, first=0, **options):
    dataset = [{"id": f"c{n}", "input": n, "expected": n} for n in range(first, first + cases)]
    evaluators = [ExactMatch(criterion="ok")]
    policy = {"rules": list(rules)}
    return evaluate(system=system, dataset=dataset, evaluators=evaluators, policy=policy, **options)


def test_one_of_six_variants_is_gated_at_a_sixth_of_the_error(project, monkeypatch):
    assert run(100).decisions[0].state == "PASS"
    monkeypatch.setattr(session, "current_history", lambda *_: History(variants=6))
    chosen = run(100)
    assert chosen.decisions[0].state == "INSUFFICIENT_EVIDENCE"
    assert chosen.metrics[0].interval.lower == pass_rate(90, 10, 0, confidence=1 - 0.05 / 6).lower
    project.call("verify", expect=0)
    project.call("gate", "--policy", project.policy(FLOOR), expect=3)
