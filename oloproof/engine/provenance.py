"""Which commit and branch a run was made on."""

import os
import subprocess
from pathlib import Path

_CI_COMMITS = ("GITHUB_SHA", "CI_COMMIT_SHA")
_CI_BRANCHES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


def _from_ci(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def git_position(root: Path) -> tuple[str | None, str | None]:
    """Both are None outside a repository. CI checks out a bare commit, and may lack git."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None, None
    command = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=10, check=True)
        commit, branch = done.stdout.decode(errors="replace").split()
    except (OSError, ValueError, subprocess.SubprocessError):
        return _from_ci(_CI_COMMITS), _from_ci(_CI_BRANCHES)
    return commit, _from_ci(_CI_BRANCHES) if branch == "HEAD" else branch
