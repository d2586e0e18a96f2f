"""Runs a small agent on each real framework against a loopback stand-in, and checks the record.

    pip install . google-genai aiohttp litellm langgraph langchain-openai openai-agents \\
        "pydantic-ai-slim[openai]" anthropic ollama boto3 requests opentelemetry-sdk
    python tools/frameworks.py [NAME ...] [--server URL]

Install them in an environment of their own.

The apps are in `framework_apps/`, and none has a line of Oloproof in it. For each, the tokens must
equal the server's count, the tool call must be judged, and after a comment is added the rerun must
make only the check of the served model. Refused and cut replies must then be replayed as the same
errors. `--server` names a llama-server on this computer
(`tools/llama_server.py`), against which the app `llama_server` runs instead.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from model_stand_in import Answer, ModelStandIn, usual_answer

APPS = Path(__file__).with_name("framework_apps")
CASES = 4
NO_UPLOADS = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "NO_PROXY": "127.0.0.1",
}


class Trial:
    def __init__(self, folder, app, function, url, evaluators):
        self.folder, self.app = Path(folder), app
        self.env = os.environ | NO_UPLOADS | {"MODEL_URL": url, "MODEL_KEY": "stand-in-key-0123"}
        expected = {"tools": ["lookup"], "arguments": {"lookup": {"order": 7}}}
        rows = [{"input": f"Where is order {n}?", "expected": expected} for n in range(CASES)]
        system = {"name": app.stem, "callable": f"app:{function}", "replay": "always"}
        settings = {"project": "frameworks", "dataset": "cases.jsonl", "system": system}
        self._write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        self._write("oloproof.yaml", json.dumps(settings | {"evaluators": evaluators}))

    def _write(self, name, text):
        (self.folder / name).write_text(text, "utf-8")

    def _command(self, *args):
        command = [str(Path(sys.executable).with_name("oloproof")), *args]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def run(self, comment=""):
        self._write("app.py", self.app.read_text("utf-8") + comment)
        done = self._command("run", "--json")
        assert done.returncode == 0, done.stderr[-2000:]
        document = json.loads(done.stdout.splitlines()[-1])
        passed = all(m["estimate"] == 1 and m["n_observed"] == CASES for m in document["metrics"])
        assert passed, self._command("inspect", "--failures", "--limit", "1").stdout
        assert not document["model_calls"]["outside_cases"], document["model_calls"]
        return document

    def errors(self, *options):
        """The type of each failing case's error, in a run that is expected to have some."""
        self._command("run", *options)
        failures = json.loads(self._command("inspect", "--failures", "--json").stdout)["failures"]
        return [(failure["execution"]["error"] or {}).get("type") for failure in failures]


def faulty_answer(prompted):
    if "order 0" in prompted.text:
        return Answer(status=400)
    is_cut = ("order 1" if prompted.awaits_tool else "order 2") in prompted.text
    return replace(usual_answer(prompted), cut=is_cut)


def spent(document):
    lines = document["cost"]["lines"]
    return tuple(
        sum(line[name] or 0 for line in lines) for name in ("input_tokens", "output_tokens")
    )


def against_stand_in(app, function):
    checks = [{"type": "agent_tool_sequence"}, {"type": "agent_tool_arguments"}]
    with ModelStandIn() as server, tempfile.TemporaryDirectory() as folder:
        server.compresses = True
        trial = Trial(folder, app, function, server.url, checks)
        tokens = spent(trial.run())
        assert tokens == server.tokens, f"counted {tokens} tokens of {server.tokens}"
        server.reset()
        counts = trial.run("# A comment.\n")["model_calls"]
        assert len(server.requests) == 1, f"the rerun made {len(server.requests)} calls: {counts}"
        server.answer = faulty_answer
        errors = trial.errors("--no-cache")
        server.answer = usual_answer
        assert len(errors) == 3, f"a refusal and two cut replies gave {errors}"
        assert (again := trial.errors()) == errors, f"{errors} were replayed as {again}"
    return f"{sum(tokens)} tokens; the rerun replayed {counts['replayed']} calls and made 1"


def against_llama_server(app, function, url):
    def predicted():
        metrics = build_opener(ProxyHandler({})).open(f"{url}/metrics").read().decode()
        return int(float(re.search(r"^llamacpp:tokens_predicted_total (\S+)", metrics, re.M)[1]))

    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(
            folder, app, function, url, [{"type": "regex", "criterion": "says", "pattern": r"\w"}]
        )
        before = predicted()
        tokens = spent(trial.run())
        assert tokens[1] == predicted() - before, f"counted {tokens}, not {predicted() - before}"
        counts = trial.run("# A comment.\n")["model_calls"]
        assert (counts["live"], counts["discarded"]) == (0, 1), counts
    return f"{sum(tokens)} tokens; the rerun replayed {counts['replayed']} calls and made 1"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="an app, or APP:FUNCTION")
    parser.add_argument("--server")
    options, failures = parser.parse_args(), 0
    for app in sorted(APPS.glob("*.py")):
        if (app.stem == "llama_server") != bool(options.server):
            continue
        for function in re.findall(r"^(?:async )?def (answer\w*)", app.read_text("utf-8"), re.M):
            name = f"{app.stem}:{function}"
            if options.names and not {app.stem, name} & set(options.names):
                continue
            try:
                if options.server:
                    said = against_llama_server(app, function, options.server)
                else:
                    said = against_stand_in(app, function)
            except AssertionError as error:
                failures, said = failures + 1, f"FAILED: {error}"
            print(f"{name:42}{said}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
