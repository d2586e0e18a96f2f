"""A server that limits its rate slows a run down, and costs it no case."""

import threading
import time

from harness import loopback, posix_only, wait_until
from oloproof import evaluate
from provider_mocks import Fault, judge_server, rubric_judge


class Allowance:
    """So many requests in each tenth of a second."""

    def __init__(self, count):
        self.count, self.lock, self.window, self.used = count, threading.Lock(), None, 0

    def take(self):
        with self.lock:
            window = int(time.monotonic() * 10)
            self.window, self.used = window, self.used + 1 if window == self.window else 1
            return self.used <= self.count


def test_a_system_far_over_its_limit_loses_no_case(project):
    allowance = Allowance(5)

    def respond(request):
        request.reply(request.json, 200 if allowance.take() else 429, Retry_After_Ms=100)

    with loopback(respond) as server:
        system = {"http": {"url": server.url}}
        project.set_up(rows=80, system=system, concurrency={"system": 64}).cli("run", expect=0)
    assert project.metric()["n_observed"] == 80
    assert len(server.requests) < 80 * 3


def test_a_judge_far_over_its_limit_loses_no_case(project):
    allowance, refusal = Allowance(5), Fault(429, headers={"Retry_After_Ms": 100})
    with judge_server(lambda asked: allowance.take() or refusal) as server:
        result = evaluate(
            system=lambda n: n,
            dataset=[{"id": n, "input": n} for n in range(60)],
            evaluators=[rubric_judge(server)],
            concurrency={"judge": 32},
        )
    assert result.metrics[0].n_observed == 60


def test_waiting_is_neither_latency_nor_a_time_out(project):
    def respond(request):
        request.reply(request.json, 429 if len(server.requests) == 1 else 200, Retry_After=2)

    with loopback(respond) as server:
        system = {"http": {"url": server.url, "timeout_s": 1.5}}
        project.set_up(rows=1, rules=[], system=system).cli("run", expect=0)
    execution = project.inspect("latest", "--case", "c0")["replicates"][0]["execution"]
    assert (execution["status"], execution["attempts"]) == ("OK", 2)
    assert execution["latency_ms"] < 1500


def test_a_request_that_is_always_refused_costs_only_its_own_case(project):
    def respond(request):
        request.reply(request.json, 429 if request.json == 1 else 200, Retry_After=0)

    with loopback(respond) as server:
        project.set_up(system={"http": {"url": server.url}}, concurrency={"system": 1})
        assert "keeps refusing" in project.cli("run", expect=0).err
    assert project.metric()["n_missing"] == 1


def test_a_server_that_refuses_everything_is_given_up(project):
    with loopback(lambda request: request.reply({}, 429, Retry_After=0)) as server:
        project.set_up(rows=16, system={"http": {"url": server.url}}).cli("run", expect=3)
    assert project.metric()["n_missing"] == 16
    assert len(server.requests) < 46


@posix_only
def test_a_run_that_is_waiting_its_turn_can_be_stopped(project):
    with loopback(lambda request: request.reply({}, 429, Retry_After=110)) as server:
        project.set_up(system={"http": {"url": server.url}})
        with project.start("run") as process:
            wait_until(lambda: "Waiting 110 s" in process.stderr.readline())
            process.terminate()
            process.communicate(timeout=60)
    assert len(server.requests) <= 8
