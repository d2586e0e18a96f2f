"""Where a project's files are."""

from pathlib import Path

from oloproof.errors import ConfigError

PROJECT_FILE = "oloproof.yaml"
POLICY_FILE = "release.yaml"


def project_file(named: Path | None = None) -> Path:
    """The file named; else the nearest at or above the working folder; else one that is not yet."""
    if named is not None:
        path = (
            named.resolve() / PROJECT_FILE
            if named.is_dir()
            else named.parent.resolve() / named.name
        )
        if not path.parent.is_dir():
            raise ConfigError(f"There is no folder {path.parent}. Check --config.")
        return path
    here = Path.cwd()
    for folder in (here, *here.parents):
        if any((folder / name).is_file() for name in (PROJECT_FILE, "oloproof.yml")):
            return folder / PROJECT_FILE
    return here / PROJECT_FILE
