"""The projects that `init` writes. The first line of each oloproof.yaml says what it shows."""

import re
from collections.abc import Mapping
from pathlib import Path

from oloproof.errors import ConfigError, nearest
from oloproof.files.folders import GENERATED
from oloproof_events.media import MEDIA_TYPES

_HERE = Path(__file__).parent
_SCAFFOLD = "scaffold"
_CONFIG, _POLICY = "oloproof.yaml", "release.yaml"
_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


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
    folder: Path, system: str | None, data: Path | None
) -> tuple[Mapping[str, str | bytes], str]:
    """A project around a function, a data file or both, and what the user has left to do."""
    from oloproof.examples.fitting import CRITERION, fitted

    if system and not _TARGET.fullmatch(system):
        raise ConfigError("--system takes MODULE:FUNCTION, as in app:answer.")
    texts, to_do = fitted(folder, system, data)
    policy = (_HERE / _SCAFFOLD / _POLICY).read_text("utf-8").replace("correct_label", CRITERION)
    return texts | {_POLICY: policy.replace("label_accuracy", "accuracy")}, to_do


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
