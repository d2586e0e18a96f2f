"""The GitHub Actions workflow that `init --ci github` writes."""

import json
import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from oloproof.config.location import POLICY_FILE
from oloproof.errors import ConfigError
from oloproof.settings.loading import find_settings


def installed_from() -> str | None:
    """The git URL and commit that this copy was installed from, if CI can fetch them too."""
    origin = json.loads(distribution("oloproof").read_text("direct_url.json") or "{}")
    url, vcs = urlsplit(origin.get("url", "")), origin.get("vcs_info", {})
    if vcs.get("vcs") != "git" or url.scheme != "https":
        return None
    return f"git+https://{url.netloc.rpartition('@')[2]}{url.path}@{vcs['commit_id']}"


def _default_branches(repository: Path) -> list[str]:
    command = ["git", "symbolic-ref", "--short", "refs/remotes/origin/HEAD"]
    try:
        head = subprocess.check_output(command, cwd=repository, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError):
        return ["main", "master"]
    return [head.decode(errors="replace").strip().removeprefix("origin/")]


def github_workflow(project: Path) -> tuple[Path, str]:
    """Its path, at the root of the project's repository, and its text."""
    project = project.resolve()
    repository = next((f for f in (project, *project.parents) if (f / ".git").exists()), project)
    folder = project.relative_to(repository).as_posix()
    if "${{" in folder:
        raise ConfigError(f"GitHub would read the folder {folder} as an expression. Rename it.")
    name = "-".join(["oloproof", *re.findall(r"[^\W_]+", folder.lower())])
    source = installed_from()
    fallback = " || '{}'".format(source.replace("'", "''")) if source else ""
    policy = find_settings(project / POLICY_FILE)
    cache_prefix = f"{name}/store/"  # a slash, so that it is no prefix of another folder's keys
    values = {
        "NAME": "Oloproof" if folder == "." else f"Oloproof ({folder})",
        "BRANCHES": _default_branches(repository),
        "FOLDER": folder,
        "POLICY": policy.name if policy else POLICY_FILE,
        "CACHE_PREFIX": cache_prefix,
        "CACHE_KEY": cache_prefix + "${{ github.run_id }}-${{ github.run_attempt }}",
        "FILE": f"{name}.yml",
        "SOURCE": f"${{{{ vars.OLOPROOF_SOURCE{fallback} }}}}",
    }
    template = Path(__file__).with_name("github-workflow.yml").read_text("utf-8")
    text = re.sub(
        "__([A-Z_]+?)__", lambda m: json.dumps(values[m[1]], ensure_ascii=False), template
    )
    return repository / ".github" / "workflows" / f"{name}.yml", text
