"""Which commit and branch a run was made on."""

import os
import subprocess
from pathlib import Path

_CI_BRANCHES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


def git_position(root: Path) -> tuple[str | None, str | None]:
    """Both are None outside a repository. CI checks out a bare commit, and names the branch."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None, None
    command = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=10, check=True)
        commit, branch = done.stdout.decode(errors="replace").split()
    except (OSError, ValueError, subprocess.SubprocessError):
        return None, None
    if branch == "HEAD":
        return commit, next(filter(None, map(os.environ.get, _CI_BRANCHES)), None)
    return commit, branch
