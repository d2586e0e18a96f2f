"""One sweep, of three prompts on two models, written for Oloproof and for promptfoo."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from timing import COMMAND

PROMPTS = ["Say ok: {{ input }}", "Answer briefly: {{ input }}", "In one word: {{ input }}"]
MODELS = ["small", "large"]
IN_FLIGHT = 8
QUIET = dict.fromkeys(
    (
        f"PROMPTFOO_DISABLE_{name}"
        for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    ),
    "1",
)
# promptfoo reports to its makers that telemetry is off, so it may reach only the stand-in.
ONLY_THE_STAND_IN = """
const plain = globalThis.fetch;
globalThis.fetch = (url, options) => String(url.url ?? url).startsWith('URL/')
  ? plain(url, options) : Promise.reject(new Error('offline'));
require('dns').lookup = (name, ...rest) => process.nextTick(rest.at(-1), new Error('offline'));
"""


def _timed(folder, *command, **variables):
    """With no keys and no home of the user's. Returns the seconds, and what it printed."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(
            f"{command} exited {done.returncode}:\n{(done.stdout + done.stderr)[-2000:]}"
        )
    return seconds, done.stdout


def _write_cases(folder, cases):
    (folder / "cases.csv").write_text(
        "id,input\n" + "".join(f"c{n},question {n}\n" for n in range(cases))
    )


def with_oloproof(url, cases):
    prompt = {"provider": "openai_compatible", "base_url": f"{url}/v1"}
    prompt |= {"model": "{{ params.model }}", "template": "{{ params.prompt }}"}
    config = {
        "project": "bench",
        "dataset": "cases.csv",
        "system": {"name": "bench", "prompt": prompt},
        "variants": {"model": MODELS, "prompt": PROMPTS},
        "evaluators": [{"type": "contains", "criterion": "fine", "value": "fine"}],
        "concurrency": {"system": IN_FLIGHT},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_cases(folder, cases)
        (folder / "oloproof.yaml").write_text(json.dumps(config))
        seconds, _ = _timed(folder, COMMAND, "sweep")
        board = json.loads(_timed(folder, COMMAND, "sweep", "--show", "latest", "--json")[1])
    passed = sum(m["estimate"] * m["n_observed"] for v in board["variants"] for m in v["metrics"])
    assert passed == cases * len(PROMPTS) * len(MODELS), board
    return seconds


def with_promptfoo(url, cases, program):
    """Its table of every case is not printed, and its cache of replies is off, to save it time."""
    settings = {"apiBaseUrl": f"{url}/v1", "apiKey": "none"}
    config = {
        "prompts": PROMPTS,
        "providers": [{"id": f"openai:chat:{model}", "config": settings} for model in MODELS],
        "defaultTest": {"assert": [{"type": "contains", "value": "fine"}]},
        "tests": "file://cases.csv",
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_cases(folder, cases)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "offline.cjs").write_text(ONLY_THE_STAND_IN.replace("URL", url))
        command = (
            "node",
            "-r",
            "./offline.cjs",
            Path(program).resolve(),
            "eval",
            "-c",
            "config.json",
        )
        flags = "--no-cache", "--no-share", "--no-table", "--no-progress-bar", "-j", str(IN_FLIGHT)
        seconds, said = _timed(folder, *command, *flags, **QUIET)
    assert f"{cases * len(PROMPTS) * len(MODELS)} passed" in said.replace(",", ""), said[-2000:]
    return seconds
