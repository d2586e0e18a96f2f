"""Which commit and branch a run was made on."""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _CiVariables(NamedTuple):
    """What one CI service calls each fact. Of the `branches`, the first that is set counts."""

    commit: str
    branches: tuple[str, ...]
    pull_request_head: str = ""


_GITHUB = _CiVariables("GITHUB_SHA", ("GITHUB_HEAD_REF", "GITHUB_REF_NAME"))
_SERVICES = (
    _GITHUB,
    _CiVariables(  # GitLab
        "CI_COMMIT_SHA",
        ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_REF_NAME"),
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA",
    ),
    _CiVariables(  # Azure Pipelines
        "BUILD_SOURCEVERSION",
        ("SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"),
        "SYSTEM_PULLREQUEST_SOURCECOMMITID",
    ),
    _CiVariables("CIRCLE_SHA1", ("CIRCLE_BRANCH",)),
    _CiVariables("BUILDKITE_COMMIT", ("BUILDKITE_BRANCH",)),
    _CiVariables("BITBUCKET_COMMIT", ("BITBUCKET_BRANCH",)),
    _CiVariables(
        "TRAVIS_COMMIT", ("TRAVIS_PULL_REQUEST_BRANCH", "TRAVIS_BRANCH"), "TRAVIS_PULL_REQUEST_SHA"
    ),
    _CiVariables("DRONE_COMMIT_SHA", ("DRONE_SOURCE_BRANCH", "DRONE_BRANCH")),
    _CiVariables("CODEBUILD_RESOLVED_SOURCE_VERSION", ("CODEBUILD_WEBHOOK_HEAD_REF",)),
    _CiVariables(  # Jenkins, whose names are the likeliest to be used by others
        "GIT_COMMIT", ("CHANGE_BRANCH", "BRANCH_NAME", "GIT_LOCAL_BRANCH", "GIT_BRANCH")
    ),
)


class _Build(NamedTuple):
    """What CI says that it is building."""

    commit: str | None = None
    head: str | None = None
    """The pull request's own commit, if `commit` is a merge made only for this build."""
    branch: str | None = None


def _commit_id(text: object) -> str | None:
    """Buildkite, for one, may give `HEAD` instead."""
    return text if isinstance(text, str) and re.fullmatch("[0-9a-f]{7,64}", text) else None


def _github_head() -> str | None:
    """Under `pull_request_target`, and once merged, the head is not what is being built."""
    if os.environ.get("GITHUB_EVENT_NAME") != "pull_request_target":
        with suppress(OSError, ValueError, LookupError, TypeError):
            request = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
            head = _commit_id(request["head"]["sha"])
            return None if request.get("merged") else head
    return None


def _build() -> _Build:
    for service in _SERVICES:
        if commit := os.environ.get(service.commit):
            head = _commit_id(os.environ.get(service.pull_request_head))
            branch = next(filter(None, map(os.environ.get, service.branches)), None)
            return _Build(
                _commit_id(commit),
                _github_head() if service is _GITHUB else head,
                branch and re.sub("^(refs/heads/|(refs/remotes/)?origin/)", "", branch),
            )
    return _Build()


def _checkout(root: Path) -> list[str] | None:
    """The commit, its parents, and the branch or `HEAD`. None if there is no repository or git."""
    if any((folder / ".git").exists() for folder in (root, *root.parents)):
        command = ["git", "rev-parse", "HEAD", "HEAD^@", "--abbrev-ref", "HEAD"]
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(command, cwd=root, capture_output=True, timeout=10, check=True)
            return done.stdout.decode(errors="replace").split()
    return None


def git_position(root: Path) -> tuple[str | None, str | None]:
    """The commit and branch, from git or else from CI's variables.

    For a pull request the commit is its head, and not the merge that CI makes and throws away.
    """
    build, checkout = _build(), _checkout(root)
    if not checkout:
        return build.head or build.commit, build.branch
    commit, *parents, branch = checkout
    if build.head and commit == build.commit:
        commit = build.head
    elif build.commit and len(parents) > 1:  # Bitbucket and Jenkins merge after checking out
        commit = parents[0] if parents[0].startswith(build.commit) else commit
    if branch != "HEAD":
        return commit, branch
    another_checkout = build.commit and not commit.startswith((build.commit, build.head or "-"))
    return commit, None if another_checkout else build.branch
