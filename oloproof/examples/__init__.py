"""The projects that `init` writes. The first line of each oloproof.yaml says what it shows."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from oloproof.errors import ConfigError, nearest
from oloproof.files.folders import GENERATED
from oloproof_events.media import MEDIA_TYPES

if TYPE_CHECKING:
    from oloproof.examples.fitting import Fitted

_HERE = Path(__file__).parent
_SCAFFOLD = "scaffold"
_CONFIG, _POLICY = "oloproof.yaml", "release.yaml"
_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_MARGINS = ((340, 5), (120, 10), (0, 15))
"""From so many cases, the margin in points that a change to a tenth of them can usually meet."""


def listed() -> dict[str, str]:
    return {
        path.parent.name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for path in sorted(_HERE.glob(f"*/{_CONFIG}"))
        if path.parent.name != _SCAFFOLD
    }


def _content(path: Path) -> str | bytes:
    return path.read_bytes() if path.suffix in MEDIA_TYPES else path.read_text("utf-8")


def files(example: str | None) -> dict[str, str | bytes]:
    """The content of each file, by its path within the project."""
    if example and example not in listed():
        known = listed()
        raise ConfigError(
            f"There is no example '{example}'.{nearest(example, known)} The examples are: "
            f"{', '.join(known)}."
        )
    source = _HERE / (example or _SCAFFOLD)
    return {
        path.relative_to(source).as_posix(): _content(path)
        for path in sorted(source.rglob("*"))
        if path.is_file() and not GENERATED & {*path.relative_to(source).parts}
    }


def fitted_files(
    folder: Path, system: str | None, data: Path | None, columns: dict[str, str]
) -> "Fitted":
    """A project around a function, a data file or both, with a policy that fits its size."""
    from oloproof.examples.fitting import CRITERION, fitted

    if system and not _TARGET.fullmatch(system):
        raise ConfigError("--system takes MODULE:FUNCTION, as in app:answer.")
    project = fitted(folder, system, data, columns)
    policy = (_HERE / _SCAFFOLD / _POLICY).read_text("utf-8").replace("correct_label", CRITERION)
    points = next(points for cases, points in _MARGINS if project.cases >= cases)
    policy = policy.replace("15 points", f"{points} points").replace("0.15", f"{points / 100}")
    project.texts[_POLICY] = policy.replace("label_accuracy", "accuracy")
    return project


def write(folder: Path, texts: Mapping[str, str | bytes]) -> list[str]:
    """All of the files, or none."""
    if taken := [name for name in texts if (folder / name).exists()]:
        raise ConfigError(
            f"{folder.resolve()} already has {', '.join(taken)}. Name an empty folder: "
            "`oloproof init DIR`."
        )
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(text, bytes):
            (folder / name).write_bytes(text)
        else:
            (folder / name).write_text(text, "utf-8")
    return list(texts)
