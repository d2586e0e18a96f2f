"""`concurrency: auto`. tools/benchmark/systems.py measures it on the real clock."""

import heapq
import random
import runpy
import threading
import time
from types import SimpleNamespace

import pytest

import oloproof
from harness import ROOT, loopback
from oloproof.calls.steps import Call
from oloproof.network import ramp, throttle
from oloproof.network.http import Reply

EXACT = [{"type": "exact_match", "criterion": "ok"}]
ROWS = [{"id": str(n), "input": n, "expected": n} for n in range(32)]


class Gauge:
    """The first calls are the slowest, so that on a busy machine the later ones still keep up."""

    def __init__(self):
        self.lock, self.now, self.peak = threading.Lock(), 0, 0

    def answer(self, n):
        with self.lock:
            self.now += 1
            self.peak = max(self.peak, self.now)
        time.sleep(0.5 if n < 8 else 0.45)
        with self.lock:
            self.now -= 1
        return n


@pytest.mark.parametrize("timed", [False, True])
def test_an_endpoint_gets_more_requests_unless_it_is_being_timed(project, timed):
    gauge = Gauge()
    metrics = [{"id": "t", "type": "quantile", "source": "latency_ms", "quantile": 0.5}] * timed
    with loopback(lambda request: request.reply(gauge.answer(request.json))) as server:
        system = {"http": {"url": server.url}}
        project.set_up(rows=ROWS, system=system, concurrency="auto", metrics=metrics).call("run")
    assert (gauge.peak > 8) is not timed
    assert (project.metric()["estimate"], project.metric()["n_missing"]) == (1, 0)


def test_a_python_function_gets_no_more_calls_than_usual(project, monkeypatch):
    monkeypatch.chdir(project.path)
    gauge = Gauge()
    oloproof.evaluate(
        system=lambda n: gauge.answer(n), dataset=ROWS, evaluators=EXACT, concurrency="auto"
    )
    assert gauge.peak <= 8


def mean_in_flight(monkeypatch, slots, seconds, seed, timeout_s=60):
    """Of 3,000 requests on a simulated clock, to a server that queues what it cannot take."""
    draws, now = random.Random(seed), 0.0
    monkeypatch.setattr(ramp, "monotonic", lambda: now)
    control, free, flying, counts = ramp.Ramp(8), [0.0] * slots, [], []
    while len(counts) < 3000:
        while len(flying) < control.allowed:
            end = max(heapq.heappop(free), now) + seconds * draws.lognormvariate(0, 0.4)
            heapq.heappush(free, end)
            heapq.heappush(flying, (end, now, control.started(len(flying) + 1)))
        counts.append(len(flying))
        now, start, trial = heapq.heappop(flying)
        control.answered(trial, now - start, timeout_s)
    return sum(counts) / len(counts)


@pytest.mark.parametrize("seed", range(5))
def test_it_settles_near_what_a_server_can_work_on(monkeypatch, seed):
    assert mean_in_flight(monkeypatch, 1, 1, seed) < 12
    assert 24 < mean_in_flight(monkeypatch, 32, 1, seed) < 72
    assert mean_in_flight(monkeypatch, 1000, 1, seed) > 150
    assert mean_in_flight(monkeypatch, 1000, 30, seed) == 8, "near the time-out"


@pytest.mark.parametrize("number", range(5))
def test_it_reaches_most_of_a_rate_limit(monkeypatch, number):
    """On a simulated clock: each request takes a second, and 50 may start in one."""
    endpoint = runpy.run_path(str(ROOT / "tools/benchmark/limited_endpoint.py"))
    allows, advice = list(endpoint["LIMITERS"].values())[number]
    clock = SimpleNamespace(now=float(int(time.monotonic())) + 1.3, nap=0.0)
    start = clock.now

    class Turn(threading.Event):
        def wait(self, timeout):
            clock.nap = 0.01
            return self.is_set()

    for module in ramp, throttle:
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    monkeypatch.setattr(throttle, "sleep", lambda seconds: setattr(clock, "nap", seconds + 1e-6))
    monkeypatch.setattr(throttle, "threading", SimpleNamespace(Event=Turn, Lock=threading.Lock))
    limiter, cases = throttle.Throttle("the endpoint"), iter(range(2000))
    limiter.find_limit(ramp.Auto(8))

    def worker():
        for _ in cases:
            reply = yield from limiter.send(lambda: Call(print, (), 30), lambda _: None)
            assert reply.status == 200

    def engine():
        while due:
            clock.nap = 0.025
            yield

    due, workers = [(clock.now, 0, engine(), None)], 0
    while due:
        while workers < limiter.threads_wanted:
            workers += 1
            heapq.heappush(due, (clock.now, workers, worker(), None))
        clock.now, name, steps, reply = heapq.heappop(due)
        try:
            step = steps.send(reply)
        except StopIteration:
            continue
        wait, reply = clock.nap, None
        if isinstance(step, Call) and allows(clock.now):
            endpoint["admitted"].append(clock.now)
            wait, reply = 1.005, Reply(200, {}, b"", [])
        elif isinstance(step, Call):
            wait, reply = 0.002, Reply(429, {"retry-after": "1"} if advice else {}, b"", [])
        heapq.heappush(due, (clock.now + wait, name, steps, reply))
    assert 2000 / (clock.now - start) > 0.88 * 50
