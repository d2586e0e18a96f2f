import json
import shutil
import subprocess

import pytest

from oloproof.engine.setup.provenance import git_position

BUILT, HEAD = "a" * 40, "b" * 40
SERVICES = {
    "GitHub": (f"GITHUB_SHA={BUILT} GITHUB_HEAD_REF= GITHUB_REF_NAME=fix/it", BUILT),
    "GitLab": (f"CI_COMMIT_SHA={BUILT} CI_COMMIT_REF_NAME=fix/it", BUILT),
    "GitLab merged results": (
        f"CI_COMMIT_SHA={BUILT} CI_MERGE_REQUEST_SOURCE_BRANCH_SHA={HEAD} "
        "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix/it",
        HEAD,
    ),
    "Azure": (f"BUILD_SOURCEVERSION={BUILT} BUILD_SOURCEBRANCH=refs/heads/fix/it", BUILT),
    "Azure pull request": (
        f"BUILD_SOURCEVERSION={BUILT} BUILD_SOURCEBRANCH=refs/pull/1/merge "
        f"SYSTEM_PULLREQUEST_SOURCECOMMITID={HEAD} SYSTEM_PULLREQUEST_SOURCEBRANCH=fix/it",
        HEAD,
    ),
    "CircleCI": (f"CIRCLE_SHA1={BUILT} CIRCLE_BRANCH=fix/it", BUILT),
    "Buildkite": ("BUILDKITE_COMMIT=HEAD BUILDKITE_BRANCH=fix/it", None),
    "Bitbucket": (f"BITBUCKET_COMMIT={BUILT} BITBUCKET_BRANCH=fix/it", BUILT),
    "Jenkins": (f"GIT_COMMIT={BUILT} GIT_BRANCH=origin/fix/it", BUILT),
    "Jenkins pull request": (f"GIT_COMMIT={BUILT} BRANCH_NAME=PR-1 CHANGE_BRANCH=fix/it", BUILT),
}


@pytest.mark.parametrize("service", SERVICES)
def test_ci_names_the_commit_and_branch_where_there_is_no_repository(project, monkeypatch, service):
    variables, commit = SERVICES[service]
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert git_position(project.path) == (commit, "fix/it")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_pull_request_is_recorded_as_its_head_only_while_its_merge_is_checked_out(
    project, monkeypatch
):
    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
        return subprocess.check_output(command, cwd=project.path, text=True).strip()

    git("init", "-q", "-b", "main")
    git("commit", "-q", "--allow-empty", "-m", "base")
    base = git("rev-parse", "HEAD")
    assert git_position(project.path) == (base, "main")
    head = git("commit-tree", "-p", base, "-m", "head", "HEAD^{tree}")
    merge = git("commit-tree", "-p", head, "-p", base, "-m", "merge", "HEAD^{tree}")
    git("checkout", "-q", merge)
    monkeypatch.setenv("BITBUCKET_COMMIT", head[:12])
    assert git_position(project.path)[0] == head

    event = project.write("event.json", json.dumps({"pull_request": {"head": {"sha": head}}}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    monkeypatch.setenv("GITHUB_SHA", merge)
    monkeypatch.setenv("GITHUB_HEAD_REF", "fix")
    project.set_up().cli("run", expect=0)
    started = json.loads(project.call("log", "--json").out.splitlines()[0])
    assert head in json.dumps(started) and merge not in json.dumps(started)
    git("checkout", "-q", base)
    assert git_position(project.path) == (base, None)
    monkeypatch.setenv("GITHUB_SHA", base)
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request_target")
    assert git_position(project.path)[0] == base
