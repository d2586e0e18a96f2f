import json
import subprocess

import pytest

from harness import loopback
from workspace_harness import Served, Team


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served") / "data") as server:
        yield server


@pytest.fixture
def team(served):
    return Team(served)


class Bot:
    """A project whose system is a loopback server, so that it can run in this process. Case `cN`
    has input N and expects N; the system gets those in `wrong` wrong, and crashes on `broken`."""

    def __init__(self, project, team, url):
        self.project, self.team, self.url = project, team, url
        self.wrong, self.broken = set(), set()
        self.call = project.call
        project.env = team.env()

    def set_up(self, rows=40, version=None, **config):
        system = {"http": {"url": self.url}, **({"version": version} if version else {})}
        self.project.set_up(rows=rows, system=system, **config)
        return self

    def answer(self, request):
        n = request.json["input"] if isinstance(request.json, dict) else request.json
        request.reply(-1 if n in self.wrong else n, 400 if n in self.broken else 200)

    def run(self, *more):
        done = self.call("run", *more)
        assert done.code != 2, done
        return self.project.inspect()["run_id"]

    def pin(self, *more, file="release.yaml"):
        run = self.run()
        self.call("policy", "set", file, *more, expect=0)
        return run

    def pushed(self, expect):
        """Runs and pushes, and gives the last line of JSON."""
        return json.loads(self.call("run", "--push", "--json", expect=expect).out.splitlines()[-1])

    def remote(self, run, expect):
        return self.call("gate", run, "--remote", "--json", expect=expect).json

    def commit(self, branch="main"):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test"]
        for command in ("init -q", f"checkout -q -B {branch}", "commit -q --allow-empty -m next"):
            subprocess.run([*git, *command.split()], cwd=self.project.path, check=True)

    def bundle(self, *include):
        path = self.project.path / f"{self.run()}.ndjson"
        flags = [word for category in include for word in ("--include", category)]
        self.call("export", "--output", path, *flags, expect=0)
        return path


@pytest.fixture
def bot(project, team):
    with loopback(lambda request: made.answer(request)) as system:
        made = Bot(project, team, system.url)
        yield made.set_up()
