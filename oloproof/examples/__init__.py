"""The projects that `init` writes. The first line of each oloproof.yaml says what it shows."""

import re
from pathlib import Path

from oloproof.errors import ConfigError, nearest
from oloproof.files.folders import GENERATED

_HERE = Path(__file__).parent
_SCAFFOLD = "scaffold"
_CONFIG = "oloproof.yaml"
_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def listed() -> dict[str, str]:
    return {
        path.parent.name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for path in sorted(_HERE.glob(f"*/{_CONFIG}"))
        if path.parent.name != _SCAFFOLD
    }


def files(example: str | None, system: str | None, folder: Path) -> dict[str, str]:
    """The text of each file, by its path within the project."""
    if example and example not in listed():
        known = listed()
        raise ConfigError(
            f"There is no example '{example}'.{nearest(example, known)} The examples are: "
            f"{', '.join(known)}."
        )
    if system and (example or not _TARGET.fullmatch(system)):
        raise ConfigError("--system takes MODULE:FUNCTION, as in app:answer, and no --example.")
    source = _HERE / (example or _SCAFFOLD)
    found = {
        path.relative_to(source).as_posix(): path.read_text("utf-8")
        for path in sorted(source.rglob("*"))
        if path.is_file() and not GENERATED & {*path.relative_to(source).parts}
    }
    if system:
        project = re.sub(r"[^\w-]+", "-", folder.resolve().name).strip("-") or "project"
        config = found[_CONFIG].replace("app.bot:answer", system)
        config = config.replace("name: support-bot", f"name: {system.rpartition(':')[2]}")
        found[_CONFIG] = config.replace("project: support-bot", f"project: {project}")
        found = {name: text for name, text in found.items() if not name.startswith("app/")}
    return found


def write(folder: Path, texts: dict[str, str]) -> list[str]:
    """All of the files, or none."""
    if taken := [name for name in texts if (folder / name).exists()]:
        raise ConfigError(
            f"{folder.resolve()} already has {', '.join(taken)}. Name an empty folder: "
            "`oloproof init DIR`."
        )
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return list(texts)
