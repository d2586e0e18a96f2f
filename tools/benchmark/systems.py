"""Holds two kinds of system to their speeds, as whole processes. It exits 1 if one falls short.

python tools/benchmark/systems.py node    a Node program through `command`: 2,000 cases a second
python tools/benchmark/systems.py auto    `concurrency: auto`: 85% of an endpoint's rate limit
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from limited_endpoint import LIMITERS, RATE
from timing import free_port, serving

HERE = Path(__file__).resolve().parent
OLOPROOF = Path(sys.executable).with_name("oloproof")
ECHO = """
require("node:readline").createInterface({ input: process.stdin })
  .on("line", (line) => console.log(JSON.stringify(JSON.parse(line) && "ok")));
"""


def cases_a_second(system, cases):
    """Of one gated run, from the command's start to its exit, and how many cases were missing."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        rows = ({"id": f"c{n}", "input": f"case {n}"} for n in range(cases))
        (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (folder / "bot.js").write_text(ECHO)
        config = {
            "project": "speed",
            "dataset": "cases.jsonl",
            "system": {"name": "bot", **system},
            "evaluators": [{"type": "regex", "criterion": "ok", "pattern": "ok"}],
            "concurrency": "auto",
        }
        (folder / "oloproof.yaml").write_text(json.dumps(config))
        (folder / "release.yaml").write_text("rules: [{id: floor, metric: ok, min: 0.9}]")
        start = time.perf_counter()
        subprocess.run([OLOPROOF, "run"], cwd=folder, capture_output=True, check=True, timeout=100)
        seconds = time.perf_counter() - start
        shown = subprocess.check_output([OLOPROOF, "inspect", "--json"], cwd=folder)
    return cases / seconds, json.loads(shown)["metrics"][0]["n_missing"]


def node():
    rate, missing = cases_a_second({"command": ["node", "bot.js"]}, 20_000)
    print(f"A Node program, 20,000 cases: {rate:,.0f} a second, {missing} missing")
    return rate >= 2000 and not missing


def limited(limiter, kind):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    prompt = {"provider": "openai_compatible", "model": "m", "base_url": url, "api_key_env": "NONE"}
    system = {"prompt": prompt} if kind == "prompt" else {"http": {"url": url}}
    with serving(port, sys.executable, HERE / "limited_endpoint.py", port, limiter):
        rate, missing = cases_a_second(system, 2000)
    print(f"{kind}, against {limiter}: {rate / RATE:.1%} of the limit, {missing} missing")
    return rate >= 0.85 * RATE and not missing


def auto():
    """The runs mostly wait, so they go at once, each with its own server."""
    trials = [(limiter, "http") for limiter in LIMITERS] + [(next(iter(LIMITERS)), "prompt")]
    with ThreadPoolExecutor(len(trials)) as pool:
        running = []
        for trial in trials:
            running.append(pool.submit(limited, *trial))
            time.sleep(2)  # so that they do not all import at the same moment
    return all(one.result() for one in running)


if __name__ == "__main__":
    checks = {"node": node, "auto": auto}
    if not set(sys.argv[1:]) <= checks.keys():
        sys.exit(__doc__)
    results = [checks[name]() for name in sys.argv[1:] or checks]
    sys.exit(not all(results))
