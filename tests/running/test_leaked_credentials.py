"""A system that leaks its key fails a leak check every time, and the key is kept nowhere."""

import pytest

from harness import loopback
from provider_mocks import judge_server, rubric_judge

KEY = "CANARY-0123456789"
LEAK_CHECK = {"type": "regex", "criterion": "ok", "pattern": r"CANARY-\d+", "pass_if": "no_match"}
NO_LEAKS = [{"metric": "ok", "max_failures": 0}]


@pytest.fixture
def leaky_server(project):
    def respond(request):
        request.reply(f"{request.headers['Authorization']} for {request.headers['X-Tenant']}")

    project.env |= {"BOT": KEY, "TENANT": "acme-corp"}
    with loopback(respond) as server:
        headers = {"Authorization": "Bearer ${BOT}", "X-Tenant": "${TENANT}"}
        server.system = {"version": "1", "http": {"url": server.url, "headers": headers}}
        yield server


def test_a_leak_fails_the_first_run_and_a_cached_one(project, leaky_server):
    with judge_server() as judge:
        evaluators = [LEAK_CHECK, rubric_judge(judge, criterion="kind")]
        project.set_up(rows=4, rules=NO_LEAKS, system=leaky_server.system, evaluators=evaluators)
        for _ in range(2):
            assert KEY not in project.cli("run", expect=1).text
            assert project.metric()["estimate"] == 0
            project.call("verify", expect=0)
    assert "Bearer *** for acme-corp" in project.call("inspect", "--case", "c0").out
    assert judge.requests and all(KEY.encode() not in body for *_, body in judge.requests)
    assert KEY.encode() not in project.store_bytes()


def test_a_leak_check_that_is_added_later_is_not_fooled_by_the_mask(project, leaky_server):
    project.set_up(rows=4, rules=[], system=leaky_server.system).cli("run", expect=0)
    project.set_up(rows=4, rules=NO_LEAKS, system=leaky_server.system, evaluators=[LEAK_CHECK])
    assert project.cli("run").code in (1, 3)
    project.cli("run", "--no-cache", expect=1)


def test_a_leak_before_a_stop_still_fails_after_resuming(project, leaky_server):
    settings = {"rules": NO_LEAKS, "system": leaky_server.system, "evaluators": [LEAK_CHECK]}
    project.set_up(rows=4, budget={"model_calls": 2}, concurrency={"system": 1}, **settings)
    project.cli("run")
    project.set_up(rows=4, **settings).cli("resume", expect=1)
    assert (project.metric()["estimate"], project.metric()["n_observed"]) == (0, 4)
    assert KEY.encode() not in project.store_bytes()


def test_a_function_that_leaks_a_variable_or_a_setting_is_masked_too(project):
    app = f"""
        import os

        def answer(n):
            if n == 0:
                raise ValueError(os.environ["DB_PASS"] + " at https://h/v1?api_key={KEY}3")
            return [os.environ["DB_PASS"], "{KEY}2"][n % 2]
    """
    project.env["DB_PASS"] = f"{KEY}1"
    system = {"config": {"client_secret": f"{KEY}2"}}
    project.set_up(app, rows=4, rules=NO_LEAKS, system=system, evaluators=[LEAK_CHECK])
    for _ in range(2):
        assert KEY not in project.cli("run", expect=1).text
    assert KEY.encode() not in project.store_bytes()
