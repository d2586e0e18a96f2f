"""Checks that a real model's long rationales are shown whole, in Chromium, wherever a case is.

    python tools/llama_server.py FOLDER &
    .venv/bin/python tools/long_rationales.py http://127.0.0.1:8080/v1 [--model smollm2]

It records what the model's server replies, and looks for each rationale in the offline report, the
viewer and a workspace. It needs the packages that the tests need.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browser import chromium
from harness import Project, loopback
from oloproof.evaluators.judges.prompts import PASS_FAIL
from viewer_harness import viewing
from workspace_harness import Served, Team

QUESTIONS = {"sky": "Why is the sky blue?", "tides": "What causes the tides?"}
RUBRIC = "Pass if the answer is right. First explain the physics at length, step by step."
SHORTEST = 500
"""Characters. The model is held to a rationale this long, since a small one is terse."""


def recorder(url, rationales):
    def forward(request):
        schema = PASS_FAIL.schema
        schema["properties"]["rationale"] |= {"minLength": SHORTEST, "maxLength": 2 * SHORTEST}
        form = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema}}
        body = request.json | {"response_format": form}
        reply = httpx.post(f"{url}/chat/completions", json=body, timeout=900, trust_env=False)
        said = reply.raise_for_status().json()["choices"][0]["message"]["content"]
        [case] = [name for name, question in QUESTIONS.items() if question in str(body)]
        rationales[case] = json.loads(said, strict=False)["rationale"]
        request.reply(reply.json())

    return loopback(forward)


def judged(project, url, model):
    """Runs the suite, and gives each case's rationale as the server sent it."""
    rationales = {}
    with recorder(url, rationales) as server:
        judge = {"type": "rubric_judge", "criterion": "ok", "rubric_text": RUBRIC, "model": model}
        judge |= {"provider": "openai_compatible", "base_url": server.url}
        judge |= {"max_tokens": 700, "timeout_s": 900}
        rows = [{"id": name, "input": question} for name, question in QUESTIONS.items()]
        project.write("app.py", "def answer(question):\n    return 'It is because of the moon.'\n")
        project.set_up(
            rows=rows,
            system={"callable": "app:answer"},
            evaluators=[judge],
            egress=["raw_inputs", "raw_outputs", "judge_rationales"],
        )
        done = project.call("run")
    if rationales.keys() != QUESTIONS.keys():
        raise SystemExit(f"The model did not judge every case.\n{done.text}")
    return rationales


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url", help="the model server's base_url")
    parser.add_argument("--model", default="smollm2")
    options, cut = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "data")) as served:
        project, team = Project(Path(folder, "project")), Team(served)
        project.env = team.env()
        rationales = judged(project, options.url, options.model)
        pushed, report = project.call("push", "--json", expect=0).json, Path(folder, "report.html")
        project.call("report", "--html", report, "--include-content", expect=0)
        with viewing(project) as viewer, chromium() as browser:
            context = browser.new_context()
            cookie = team.cookie("reader", "member")
            context.add_cookies([{"name": "oloproof", "value": cookie, "url": served.url}])
            places = {
                "report": f"{report.as_uri()}#",
                "viewer": f"{viewer.url.rstrip('/')}/runs/{project.inspect()['run_id']}/cases?",
                "workspace": f"{pushed['url']}/cases?",
            }
            for case, rationale in rationales.items():
                for place, address in places.items():
                    page = context.new_page()
                    page.goto(f"{address}case={case}")
                    page.wait_for_selector(f"h3:text('{case}')")
                    is_whole = "".join(rationale.split()) in "".join(
                        page.inner_text("main").split()
                    )
                    cut += not is_whole
                    print(
                        f"{case}, {len(rationale)} characters, {place}:",
                        "whole" if is_whole else "CUT",
                    )
    return int(cut > 0)


if __name__ == "__main__":
    sys.exit(main())
