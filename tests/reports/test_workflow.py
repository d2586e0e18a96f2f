"""The workflow's own shell steps are played here, with a script in the place of `gh`."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from harness import COMMAND, Project
from oloproof.examples import workflow

needs_bash = pytest.mark.skipif(os.name != "posix", reason="the steps are for a Linux runner")
GH = """\
#!/bin/sh
if [ "$2" = list ]; then echo "$PASSED"; else cp "$KEPT"/* "$RUNNER_TEMP/baseline"; fi
"""


def job(path):
    return yaml.safe_load(path.read_text("utf-8"))["jobs"]["gate"]


class Runner:
    def __init__(self, project, temp, **env):
        project.call("init", "--ci", "github")
        self.steps = {
            step["name"]: step["run"]
            for step in job(project.path / ".github/workflows/oloproof.yml")["steps"]
            if "run" in step
        }
        self.project, self.temp = project, temp
        Project(temp).write("gh", GH).chmod(0o755)
        self.env = {
            **os.environ,
            "PATH": os.pathsep.join([str(temp), str(Path(COMMAND).parent), os.environ["PATH"]]),
            "OLOPROOF_PROJECT_KEY": "a key that the whole team shares",
            "OLOPROOF_HOME": str(temp / "store"),
            "RUNNER_TEMP": str(temp),
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
            "GITHUB_OUTPUT": str(temp / "output"),
            **env,
        }

    def play(self, name, **env):
        command = ["bash", "-eo", "pipefail", "-c", self.steps[name]]
        return subprocess.run(command, cwd=self.project.path, env=self.env | env).returncode


@needs_bash
def test_pull_request_is_gated_and_compared_with_the_run_kept_from_main(project, tmp_path):
    rules = [{"metric": "ok", "min": 0.2}, {"metric": "ok", "kind": "equivalence", "margin": 0.05}]
    main = Runner(project.set_up(rows=100, rules=rules), tmp_path / "main")
    for step in ("Check the secret", "Check the policy", "Run and gate", "Report and export"):
        assert main.play(step) == 0

    project.write("app.py", "def answer(n): return n * (n % 2)")
    pull = Runner(project, tmp_path / "pull", PASSED="7", KEPT=str(main.temp / "results"))
    for step in ("Check the secret", "Fetch the baseline", "Run and gate"):
        assert pull.play(step) == 0
    baseline = (pull.temp / "output").read_text().strip().removeprefix("run=")
    assert pull.play("Compare with the baseline", BASELINE=baseline) == 1
    summary = (pull.temp / "summary").read_text("utf-8")
    assert "The evidence supports release" in summary
    assert "Broken in `ok` (49)" in summary
    assert (pull.temp / "results/comparison.html").exists()


@needs_bash
def test_missing_key_source_or_baseline_is_never_passed_over_in_silence(project, tmp_path):
    runner = Runner(project, tmp_path / "runner", KEPT=str(tmp_path / "expired"))
    assert runner.play("Check the secret", OLOPROOF_PROJECT_KEY="") == 2
    assert runner.play("Install Oloproof", SOURCE="") == 2
    assert runner.play("Fetch the baseline", PASSED="7") == 2
    assert runner.play("Fetch the baseline", PASSED="7", COMPARISON="informs") == 0
    assert runner.play("Fetch the baseline", PASSED="") == 0
    assert "Nothing was compared" in (runner.temp / "summary").read_text()


@needs_bash
def test_policy_that_cannot_gate_a_run_fails_the_job(project, tmp_path):
    runner = Runner(project.set_up(rules=[]), tmp_path / "runner")
    assert runner.play("Check the policy") == 2
    project.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.05})
    assert runner.play("Check the policy") == 2


@needs_bash
def test_changed_evaluator_fails_the_job_only_under_a_comparison_rule(project, tmp_path):
    floor = {"metric": "ok", "min": 0.2}
    runner = Runner(project.set_up(), tmp_path / "runner")
    assert runner.play("Run and gate") == 0
    project.edit("oloproof.yaml", "type: exact_match", "type: regex\n  pattern: '.'")
    assert runner.play("Run and gate") == 0
    for more, code, words in (
        ([], 0, "this blocks nothing"),
        ([{"metric": "ok", "kind": "superiority"}], 2, "a pull request of its own"),
    ):
        project.policy(floor, *more)
        assert runner.play("Check the policy") == 0
        role = (runner.temp / "output").read_text().split("comparison=")[-1].strip()
        step = "Compare with the baseline"
        assert runner.play(step, BASELINE="latest~1", COMPARISON=role) == code
        assert words in (runner.temp / "summary").read_text("utf-8")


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
