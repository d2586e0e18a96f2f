import json

from harness import posix_only
from oloproof import evaluate
from oloproof.evaluators import ExactMatch, Regex

WILD = """
    import dataclasses, os, subprocess, sys, time
    from concurrent.futures import ThreadPoolExecutor
    import numpy

    POOL = ThreadPoolExecutor()

    @dataclasses.dataclass
    class Point:
        x: object

    def throw(error):
        raise error

    def nested(depth):
        return [nested(depth - 1)] if depth else 0

    def cycle():
        loop = []
        loop.append(loop)
        return loop

    WAYS = {
        "exit0": lambda: sys.exit(0),
        "exit1": lambda: sys.exit(1),
        "hard_exit": lambda: os._exit(0),
        "base": lambda: throw(BaseException("odd")),
        "interrupt": lambda: throw(KeyboardInterrupt()),
        "stop": lambda: next(iter(())),
        "generator": lambda: throw(GeneratorExit()),
        "surrogate_error": lambda: throw(ValueError("half \\udc00 \\x1b[31m [/x]")),
        "secret": lambda: throw(ValueError("bad key " + os.environ["BOT_API_KEY"])),
        "surrogate": lambda: "\\udc00",
        "nan": lambda: {"x": float("nan")},
        "bytes": lambda: b"x",
        "set": lambda: {"tags": {1}},
        "cycle": cycle,
        "deep": lambda: nested(300),
        "keys": lambda: {1: 0, "1": 0},
        "hang": lambda: POOL.submit(time.sleep, 600).result(),
        "numpy": lambda: Point(numpy.arange(2)),
        "prints": lambda: print("noise") or subprocess.call("echo more noise", shell=True),
        "huge": lambda: "x" * 20_000_000,
    }

    def answer(way):
        return WAYS[way]()
"""
ERRORS = {
    "exit0": "SystemExit",
    "exit1": "SystemExit",
    "hard_exit": "SystemExit",
    "base": "BaseException",
    "interrupt": "KeyboardInterrupt",
    "stop": "StopIteration",
    "generator": "RuntimeError",
    "surrogate_error": "ValueError",
    "secret": "ValueError",
    "hang": "CallTimeout",
    **dict.fromkeys(["surrogate", "nan", "bytes", "set", "cycle", "deep", "keys"], "NotJson"),
}


def rows(inputs):
    return [{"id": str(at), "input": value, "expected": value} for at, value in enumerate(inputs)]


def test_each_misbehaviour_costs_its_own_case_alone(project):
    expected = {"numpy": {"x": [0, 1]}, "prints": 0, "huge": "short"}
    cases = [{"id": w, "input": w, "expected": expected.get(w, 0)} for w in [*ERRORS, *expected]]
    project.set_up(WILD, cases, system={"timeout_s": 3})
    project.env["BOT_API_KEY"] = "CANARY123456"
    done = project.cli("run", "--json", expect=3)
    assert all("type" in json.loads(line) for line in done.out.splitlines())
    assert "noise" in done.err
    assert "more noise" in done.err

    failures = project.inspect("latest", "--failures")["failures"]
    errors = {f["scenario"]["id"]: f["execution"]["error"] for f in failures}
    assert {name: error["type"] for name, error in errors.items() if error} == ERRORS
    assert "output.tags" in errors["set"]["message"]
    metric = project.metric()
    assert (metric["n_observed"], metric["observed_failures"]) == (3, 1)
    assert b"CANARY123456" not in project.store_bytes()

    for arguments in (["--failures"], ["--case", "huge"], ["--case", "surrogate_error"]):
        shown = project.call("inspect", *arguments, expect=0).out
        assert len(shown) < 10_000
        assert "\x1b" not in shown
    project.call("verify", expect=0)


@posix_only
def test_native_code_that_ends_the_process_never_exits_as_a_pass(project):
    project.set_up("import ctypes\ndef answer(n): ctypes.CDLL(None).exit(0)")
    assert "The process crashed" in project.cli("run", expect=5).err
    assert project.inspect()["status"] == "CANCELLED"


def test_calls_queued_behind_hung_ones_still_get_their_own_time(project):
    app = "import time\ndef answer(n):\n    time.sleep(600 if n < 8 else 0)\n    return n"
    done = project.set_up(app, system={"timeout_s": 0.5}).cli("run", expect=3)
    assert "22 / 22 observed · 8 missing" in done.out
    assert "Error: CallTimeout: no answer within 0.5 s" in done.out


def test_async_calls_time_out_alone_even_when_one_blocks_the_loop(project):
    app = """
        import asyncio, sys, time
        LIMIT = asyncio.Semaphore(2)
        async def answer(n):
            if n == 3:
                time.sleep(1.5)
            if n == 4:
                await asyncio.sleep(600)
            if n == 5:
                sys.exit(0)
            async with LIMIT:
                await asyncio.sleep(0.01)
            return n
    """
    project.set_up(app, system={"timeout_s": 0.7}).cli("run")
    failures = project.inspect("latest", "--failures")["failures"]
    found = {f["scenario"]["id"]: f["execution"]["status"] for f in failures}
    assert found == {"c3": "TIMEOUT", "c4": "TIMEOUT", "c5": "ERROR"}


def test_a_sync_function_may_run_its_own_loop(project):
    import asyncio

    result = evaluate(
        system=lambda n: asyncio.run(asyncio.sleep(0, n)),
        dataset=rows(range(9)),
        evaluators=[ExactMatch(criterion="ok")],
    )
    assert result.metrics[0].estimate == 1


def test_each_call_gets_its_own_copy_of_the_input(project):
    result = evaluate(
        system=lambda items: [items.pop()],
        dataset=rows([[1], [2]]),
        evaluators=[ExactMatch(criterion="ok")],
        replicates=2,
    )
    assert (result.metrics[0].estimate, result.metrics[0].n_flaky) == (1, 0)


def test_only_a_retryable_error_is_tried_again_and_four_times_at_most(project):
    from collections import Counter

    from oloproof import TransientError

    calls = Counter()

    def flaky(way):
        calls[way] += 1
        if way == "once" and calls[way] > 1:
            return way
        wait = 86_400 if way == "tomorrow" else None
        raise TransientError("busy", retryable=way != "never", retry_after=wait)

    ways = ["once", "always", "never", "tomorrow"]
    result = evaluate(system=flaky, dataset=rows(ways), evaluators=[ExactMatch(criterion="ok")])
    assert calls == {"once": 2, "always": 4, "never": 1, "tomorrow": 1}
    assert "past the limit of 120 s" in result.cases()[3].execution.error.message


def test_an_output_without_the_field_is_missing_and_says_what_it_was(project):
    result = evaluate(
        system=lambda n: [None, "text"][n],
        dataset=rows(range(2)),
        evaluators=[ExactMatch(criterion="ok", field="label", on_execution_error="fail")],
    )
    assert result.metrics[0].n_missing == 2
    messages = [case.judgments["ok"].error.message for case in result.cases()]
    assert messages == [f"the output has no field label; it is {it}" for it in ("null", "text")]


def test_a_catastrophic_pattern_leaves_its_case_missing(project):
    result = evaluate(
        system=lambda text: text,
        dataset=rows(["a" * 60 + "!", "aa"]),
        evaluators=[Regex(criterion="ok", pattern="^(a|aa)+$")],
    )
    assert (result.metrics[0].n_observed, result.metrics[0].n_missing) == (1, 1)


def test_a_passing_run_exits_0_on_an_ascii_stream_or_a_closed_pipe(project):
    project.set_up(rules=[{"id": "règle", "metric": "ok", "min": 0.7}])
    project.env["PYTHONIOENCODING"] = "ascii"
    assert project.cli("run", expect=0).out.isascii()
    with project.start("run") as process:
        process.stdout.close()
        assert process.wait() == 0
