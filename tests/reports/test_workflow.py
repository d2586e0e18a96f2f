"""The workflow is played here step by step, with stand-ins for `gh`, the cache and artifacts."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from harness import COMMAND, Project, quick_command
from oloproof.examples import workflow

needs_bash = pytest.mark.skipif(os.name != "posix", reason="the steps are for a Linux runner")
RELEASED = Path(__file__).with_name("released") / "oloproof.yml"
GH = """\
#!/bin/sh
case "$*" in
  "run list"*"--status $LISTED "*) echo 7 ;;
  "run list"*) ;;
  *) cp "$KEPT"/* "$RUNNER_TEMP/baseline" ;;
esac
"""
FLOOR = {"metric": "ok", "min": 0.2}
NO_WORSE = {"metric": "ok", "kind": "non_inferiority", "margin": 0.1}
COUNTED = """
    def answer(n):
        with open("../calls", "a") as file:
            file.write(".")
        return n
"""


def job(path):
    return yaml.safe_load(path.read_text("utf-8"))["jobs"]["gate"]


class Repository:
    """What GitHub keeps from one job to the next."""

    def __init__(self, project, scratch, *, private=True, file=None):
        if not file:
            project.call("init", "--ci", "github", expect=0)
        self.job = job(file or project.path / ".github/workflows/oloproof.yml")
        self.project, self.scratch, self.private = project, scratch, private
        self.cache, self.baseline, self.listed = None, scratch / "no artifact", "nothing"
        Project(scratch / "bin").write("gh", GH).chmod(0o755)

    def play(self, event, key="a key that the whole team shares"):
        played = PlayedJob(self, event, key)
        for step in self.job["steps"]:
            played.take(step)
        if played.artifact == "baseline":
            self.baseline = played.temp / "results"
            self.listed = "failure" if played.failures else "success"
        return played


class PlayedJob:
    """`failures` has the exit code of each step that failed, by its name."""

    def __init__(self, repository, event, key):
        self.repository, self.failures, self.artifact = repository, {}, None
        self.temp = repository.scratch / f"job-{len(list(repository.scratch.iterdir()))}"
        self.temp.mkdir()
        self.context = {
            "github.event_name": event,
            "github.ref": "refs/heads/main" if event == "push" else "refs/pull/1/merge",
            "github.event.repository.default_branch": "main",
            "github.event.repository.private": repository.private,
            "secrets.OLOPROOF_PROJECT_KEY": key,
        }
        folders = repository.scratch / "bin", Path(quick_command()).parent, Path(COMMAND).parent
        self.env = os.environ | {
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "CI": "true",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_ENV": str(self.temp / "env"),
            "KEPT": str(repository.baseline),
            "LISTED": repository.listed,
        }
        self.env |= self.variables(repository.job)

    @property
    def summary(self):
        return (self.temp / "summary").read_text("utf-8")

    def value(self, expression):
        """Enough of GitHub's expressions for these workflows."""
        python = expression.strip("${} ").replace("&&", "and").replace("||", "or")
        python = re.sub(r"\b(github|steps|env|secrets|vars)\.[\w.]+", r"get('\g<0>')", python)
        known = self.context | {f"env.{name}": value for name, value in self.env.items()}
        functions = {"contains": list.__contains__, "fromJSON": json.loads, "format": str.format}
        functions["get"] = lambda name: known.get(name, "")
        return eval(python.replace("!cancelled()", "True"), functions)

    def variables(self, holder):
        values = {n: self.value(v) if "${{" in v else v for n, v in holder.get("env", {}).items()}
        return {n: v if isinstance(v, str) else json.dumps(v) for n, v in values.items()}

    def written(self, name):
        """The `NAME=value` lines that the last step wrote to this file."""
        (path := self.temp / name).touch()
        lines = path.read_text().splitlines()
        path.unlink()
        return dict(line.split("=", 1) for line in lines)

    def take(self, step):
        condition, action = step.get("if", "True"), step.get("uses", "")
        if not self.value(condition) or (self.failures and "cancelled" not in condition):
            self.context[f"steps.{step.get('id')}.outcome"] = "skipped"
        elif "cache/restore" in action and self.repository.cache:
            shutil.copytree(self.repository.cache, self.temp / "store")
        elif "cache/save" in action:
            self.repository.cache = self.temp / "store"
        elif "upload-artifact" in action:
            self.artifact = self.value(step["with"]["name"])
        elif "run" in step and not step["name"].startswith("Install"):
            code = subprocess.call(
                ["bash", "-eo", "pipefail", "-c", step["run"]],
                cwd=self.repository.project.path,
                env={"OLOPROOF_HOME": str(self.temp / "own store")}
                | self.env
                | self.variables(step),
            )
            self.failures |= {step["name"]: code} if code else {}
            self.env |= self.written("env")
            results = {f"outputs.{name}": value for name, value in self.written("output").items()}
            results["outcome"] = "failure" if code else "success"
            self.context |= {f"steps.{step.get('id')}.{n}": v for n, v in results.items()}


@needs_bash
@pytest.mark.parametrize("file", [None, RELEASED], ids=["present", "released"])
def test_pull_request_is_gated_and_compared_with_the_run_kept_from_main(project, tmp_path, file):
    project.set_up(rows=100, rules=[FLOOR, NO_WORSE])
    repository = Repository(project, tmp_path / "github", private=False, file=file)
    assert repository.play("push").failures == {}
    assert repository.cache is None
    project.write("app.py", "def answer(n): return n * (n % 2)")
    pull = repository.play("pull_request")
    assert pull.failures == {"Compare with the baseline": 1}
    assert "Broken in `ok` (49)" in pull.summary
    assert (pull.temp / "results/comparison.html").exists()

    project.policy(NO_WORSE)  # with no run rule, `run` alone would decide nothing and exit 0
    assert list(repository.play("push").failures.values()) == [2]


@needs_bash
def test_private_store_spares_calls_and_judges_again_and_no_old_run_stands_in(project, tmp_path):
    project.set_up(COUNTED, rows=100, rules=[FLOOR, NO_WORSE], system={"version": "1"})
    repository = Repository(project, tmp_path / "github")
    assert repository.play("push").failures == {}
    saved = repository.cache
    project.edit("oloproof.yaml", "type: exact_match", "type: regex\n  pattern: '.'")
    pull = repository.play("merge_group")
    assert pull.failures == {}
    assert "judged again" in pull.summary
    assert (pull.temp / "results/comparison.html").exists()
    assert (tmp_path / "calls").read_text() == "." * 100
    assert (repository.cache, pull.artifact) == (saved, "results")

    project.write("app.py", "import absent")
    for event in "pull_request", "push":
        broken = repository.play(event)
        assert broken.failures == {"Run and gate": 2}
        assert not list((broken.temp / "results").iterdir())


@needs_bash
def test_what_cannot_be_compared_fails_only_under_a_comparison_rule(project, tmp_path):
    repository = Repository(project.set_up(), tmp_path / "github", private=False)
    assert repository.play("push", key="").failures == {"Prepare": 2}
    without_key = repository.play("pull_request", key="")
    assert without_key.failures == {}
    assert "Dependabot" in without_key.summary and "supports release" in without_key.summary
    project.policy(FLOOR, NO_WORSE)
    assert repository.play("pull_request").failures == {"Fetch the baseline": 2}

    assert repository.play("push").failures == {}
    repository.listed = "failure"  # where no run has passed, the last that failed is the baseline
    project.edit("oloproof.yaml", "type: exact_match", "type: regex\n  pattern: '.'")
    changed = repository.play("pull_request")
    assert changed.failures == {"Compare with the baseline": 2}
    assert "a pull request of its own" in changed.summary


@needs_bash
@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_only_the_change_that_adds_the_workflow_passes_without_a_baseline(project, tmp_path):
    def commit():
        git = "git -c user.name=test -c user.email=test@example.com"
        script = f"git init -q && git add . && {git} commit -q --allow-empty -m change"
        subprocess.run(script, shell=True, cwd=project.path, check=True)

    project.set_up(rules=[FLOOR, NO_WORSE])
    commit()
    repository = Repository(project, tmp_path / "github")
    for failures in {}, {"Fetch the baseline": 2}:
        commit()
        assert repository.play("pull_request").failures == failures


@needs_bash
def test_workflow_never_installs_by_name_and_imports_nothing_of_ours(project):
    project.call("init", "--ci", "github", expect=0)
    path = project.path / ".github/workflows/oloproof.yml"
    [install] = [
        step["run"] for step in job(path)["steps"] if step.get("name") == "Install Oloproof"
    ]
    assert subprocess.call(["bash", "-c", install], env=os.environ | {"SOURCE": "oloproof"}) == 2
    assert not re.search("(from|import) oloproof", path.read_text("utf-8"))


def test_project_below_the_root_gets_only_a_workflow_and_only_once(project):
    (project.path / ".git").mkdir()
    inner = Project(project.path / "evals" / "my bot: 1").set_up()
    before = sorted(inner.path.rglob("*"))
    assert "OLOPROOF_PROJECT_KEY" in inner.call("init", "--ci", "github", expect=0).out
    path = project.path / ".github/workflows/oloproof-evals-my-bot-1.yml"
    assert job(path)["defaults"]["run"]["working-directory"] == "evals/my bot: 1"
    assert sorted(inner.path.rglob("*")) == before
    assert "exists already" in inner.call("init", "--ci", "github", expect=2).err


def test_workflow_installs_the_same_commit_and_keeps_no_password(project, monkeypatch):
    origin = {
        "url": "https://me:hunter2@git.example/team/oloproof.git",
        "vcs_info": {"vcs": "git", "commit_id": "abc123"},
    }
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(workflow, "distribution", lambda _: installed)
    project.call("init", "new", "--ci", "github", expect=0)
    text = (project.path / "new/.github/workflows/oloproof.yml").read_text("utf-8")
    assert "'git+https://git.example/team/oloproof.git@abc123'" in text
    assert "hunter2" not in text


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_workflow_passes_actionlint(project):
    project.call("init", "--ci", "github", expect=0)
    assert subprocess.run(["actionlint", ".github/workflows/oloproof.yml"]).returncode == 0
