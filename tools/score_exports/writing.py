"""Has each tool write its files, with no network and no model."""

import json
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
OFFLINE = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
}
# promptfoo reports to its makers that telemetry is off, so it is given no way to fetch.
NO_FETCH = "globalThis.fetch = () => Promise.reject(new Error('offline'));"
SLOW_PROVIDER = """
module.exports = class {
  id() { return 'slow'; }
  async callApi(prompt) {
    await new Promise((resolve) => setTimeout(resolve, 400));
    return { output: prompt };
  }
};
"""
DYING_PROVIDER = """
module.exports = class {
  id() { return 'dying'; }
  async callApi(prompt, { vars }) {
    if (vars.n == 3) return { error: 'the app crashed' };
    if (vars.n == 25) await new Promise(() => setTimeout(() => process.exit(9), 500));
    return { output: prompt };
  }
};
"""


def run(folder, *command, **variables):
    """The tools get no keys and no home of the user's. Failing tests make them exit non-zero."""
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment = kept | OFFLINE | {"HOME": str(folder), "USERPROFILE": str(folder)} | variables
    with open(folder / "output.txt", "a") as log:
        subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=False)


def write_inspect(folder, python):
    run(folder, python, HERE / "inspect_tasks.py")


def write_deepeval(folder, python):
    shutil.copy(HERE / "deepeval_suite.py", folder / "test_suite.py")

    def write(name, test, *flags, **variables):
        command = python.with_name("deepeval"), "test", "run", f"test_suite.py::{test}"
        run(folder, *command, *flags, **variables)
        shutil.move(folder / ".deepeval" / ".latest_test_run.json", folder / f"{name}.json")

    write("flaky", "test_flaky", "-r", "10")
    write("named", "test_named", "-r", "3")
    write("crashing", "test_crashing")
    for name, criteria in (
        ("polite", "Is polite"),
        ("polite-again", "Is polite"),
        ("any", "Is text"),
    ):
        write(name, "test_judged", CRITERIA=criteria)


def write_promptfoo(folder, program):
    for name, code in ("offline", NO_FETCH), ("slow", SLOW_PROVIDER), ("dying", DYING_PROVIDER):
        (folder / f"{name}.cjs").write_text(code)

    def write(name, checks, *flags, provider="echo", options=None, more=None, **variables):
        config = {
            "prompts": ["{{answer}}"],
            "providers": [provider],
            "defaultTest": {"assert": checks, "options": options or {}},
            "tests": [
                {"vars": {"n": n, "answer": "yes" if n % 4 else "no", "topic": "ab"[n % 2]}}
                for n in range(40)
            ],
        } | (more or {})
        (folder / "config.json").write_text(json.dumps(config))
        outputs = "-o", f"{name}.json", f"{name}.jsonl"
        command = "node", "-r", "./offline.cjs", program, "eval", "-c", "config.json"
        run(folder, *command, "--no-cache", "--no-share", *flags, *outputs, **variables)

    right = {"type": "equals", "value": "yes", "metric": "Right"}
    returned = "({pass: true, score: 1, reason: '', namedScores: {brevity: 1 / output.length}})"
    named = [
        right | {"metric": "right_{{topic}}"},
        {"type": "javascript", "value": returned},
        {"type": "assert-set", "metric": "set_{{ topic | upper }}", "assert": [right]},
    ]
    write("plain", [right])
    write("transformed", [right], options={"transform": "'yes'"})
    write("repeated", [right], "--repeat", "3")
    write("named", named)
    (folder / "tests.csv").write_text("n,answer\n1,yes\n2,no\n3,yes\n")
    write("from-table", [right], more={"tests": "file://tests.csv"})
    write("expanded", [right], more={"tests": [{"vars": {"answer": ["yes", "no", "maybe"]}}]})
    write("filtered", [right], "--filter-first-n", "10")
    slow = {"provider": "file://slow.cjs", "PROMPTFOO_MAX_EVAL_TIME_MS": "2200"}
    write("timed-out", [right], **slow)
    write("timed-out-repeated", [right], "--repeat", "2", **slow)
    write("killed", [right], "-j", "1", provider="file://dying.cjs")
