"""A whole workspace to try, on loopback, in a scratch folder that is removed afterwards.

    .venv/bin/python tools/workspace_demo.py [--check]

It starts a server, a worker that signs, a collector, the `http` example's system and a stand-in for
a model judge. It pushes a run, has the worker do a job, and opens a review of the job's run. With
--check it stops as soon as all that has worked. It needs the packages that the tests need.
"""

import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import Project
from provider_mocks import judge_server, rubric_judge
from workspace_harness import Served, Team

PROJECT = "http-example"


def last_word(stack, process, start):
    """Of the first line that starts so. The process is stopped with the demo."""
    stack.enter_context(process)
    stack.callback(process.terminate)
    for line in process.stdout:
        if line.startswith(start):
            threading.Thread(target=process.stdout.read, daemon=True).start()
            return line.split()[-1]
    raise SystemExit(f"{shlex.join(map(str, process.args))} ended early.")


def example(stack, folder):
    """The project, and the addresses of its system and its judge."""
    Project(folder).cli("init", "--example", "http", "converter", expect=0)
    project = Project(folder / "converter")
    command = [sys.executable, project.path / "server.py", "0"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")
    system = last_word(stack, server, "Listening")
    judge = stack.enter_context(judge_server(lambda asked: bool(asked.data["output"]["unit"])))
    config = yaml.safe_load((project.path / "oloproof.yaml").read_text("utf-8"))
    config["system"]["http"]["url"] = f"{system}/convert"
    rubric = "Pass if the reply converts the quantity to a metric unit."
    config["evaluators"].append(
        rubric_judge(judge, criterion="converts", rubric_text=rubric, api_key_env="DEMO_JUDGE_KEY")
    )
    config["egress"] = ["raw_inputs", "raw_outputs", "system_config"]  # which a job needs
    project.write("oloproof.yaml", config)
    project.policy(
        {"id": "value-floor", "metric": "right_value", "min": 0.8},
        {"id": "converts-floor", "metric": "converts", "min": 0.5},
    )
    return project, system, judge.url


def start(stack, folder):
    team = Team(stack.enter_context(Served(folder / "data")), "demo")
    project, system, judge = example(stack, folder)
    project.env = team.env()

    def step(*arguments, expect=0, **options):
        print("$ oloproof", *arguments, flush=True)
        return project.cli(*arguments, expect=expect, **options)

    step("run", expect=3)
    step("policy", "set", "release.yaml", "--require-runner")
    key = step("runner", "keygen", "--output", folder / "runner.pem").out.strip()
    step("runner", "register", key, "--name", "demo-worker")
    step("credentials", "set", "DEMO_JUDGE_KEY", "--host", judge, input="not a real key")

    machine = Project(folder / "worker")
    machine.env = team.env(team.token("worker")) | {
        "OLOPROOF_PROJECT_KEY": project.cli("key", expect=0).out.strip(),
        "OLOPROOF_RUNNER_KEY": str(folder / "runner.pem"),
    }
    allowed = "--allow-host", system, "--allow-host", judge
    last_word(stack, machine.start("worker", *allowed, stderr=None), "Waiting")
    job = step("run", "--cloud", "--json").json["job_id"]
    run = step("job", job, "--follow", "--json", expect=3).json["run_id"]

    collecting = project.start("collect", "--port", 0, stderr=None)
    address = {"address": last_word(stack, collecting, "Collecting")}
    with team.http(team.owner) as http:
        http.put(f"{team.api}/collector?project={PROJECT}", json=address).raise_for_status()
    step("labels", "request", run, "--sample", 20, "--force")
    return team, project


def main(*options):
    if options not in ((), ("--check",)):
        return __doc__
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oloproof-demo-")))
        team, project = start(stack, folder)
        print("\nChoose a password at each link, the second in a private window:")
        for role in ("owner", "reviewer"):
            print(f"  {role}: {team.invitation(role, role)}")
        print("\nIn another terminal:")
        print(f"  cd {shlex.quote(str(project.path))}")
        print(f"  export {' '.join(f'{name}={value}' for name, value in project.env.items())}")
        print("  oloproof run --cloud\n\nCtrl-C stops it all.", flush=True)
        if not options:
            threading.Event().wait()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
