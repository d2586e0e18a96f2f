"""The `dataset:` block: which files hold the cases, and how to read them."""

import os
from glob import glob
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from oloproof.errors import ConfigError
from oloproof.values.json import shown

PARTS = ("id", "input", "expected", "metadata", "group_id", "time_order")
PARTS_WITH_OUTPUT = (*PARTS, "output")

CellType = Literal["text", "number", "integer", "boolean", "json", "file"]
Name = Annotated[str, Meta(min_length=1)]
Names = Annotated[list[Name], Meta(min_length=1)]
Columns = Name | list[Name] | dict[str, Name]


class DatasetSource(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """A dataset's files, and the columns (in JSON, keys or dotted paths) that make its cases.

    One name gives that column's value. A list gives an object with those columns as keys, and a
    mapping one with keys of your choice. A part that is not named here is read from the columns
    of its own name, such as `expected` or `expected.label`.
    """

    path: Name | Names
    """A file, a pattern with `*`, or a list of either."""
    input: Columns | None = None
    expected: Columns | None = None
    metadata: Columns | None = None
    id: Name | None = None
    group_id: Name | None = None
    time_order: Name | None = None
    output: Columns | None = None
    """What a system answered earlier. Only a `recorded` system reads it."""
    turns: Name | None = None
    goal: Name | None = None
    """Either or both take the place of `input`, and make each case a conversation."""
    types: dict[str, CellType] = {}
    split: dict[str, Name] = {}
    """From a column to the separator at which its text becomes a list."""
    delimiter: str | None = None
    columns: Names | None = None
    """The names of all the columns of a table that has no header."""
    sheet: Name | None = None
    rows: Name | None = None
    """Where the rows are in nested JSON or YAML, such as `data.*.questions`."""
    repeats: Literal["sampled"] | None = None
    """`sampled` says that equal inputs are separate draws from real traffic, and not copies."""

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n\0'):
            raise ConfigError(
                f"delimiter is {shown(self.delimiter)}, but must be one character other than a "
                'quote. Write a tab as "\\t", in double quotes.',
                "delimiter",
            )
        if self.input is not None and self.has_conversations:
            raise ConfigError("a case has an `input` or is a conversation. Remove one.", "input")
        for part in PARTS_WITH_OUTPUT:
            if getattr(self, part) in ([], {}):
                raise ConfigError(f"{part} names no column. Name one, or remove it.", part)

    @property
    def has_conversations(self) -> bool:
        return bool(self.turns or self.goal)

    def _paths(self) -> list[str]:
        paths = [self.path] if isinstance(self.path, str | os.PathLike) else self.path
        return [os.fspath(path) for path in paths]

    def files(self, root: Path) -> list[Path]:
        """In the order listed, with the matches of a pattern sorted by name."""
        files = []
        for path in self._paths():
            if "*" not in path or (root / path).exists():
                files.append(root / path)
                continue
            pattern = path.replace("[", "[[]").replace("?", "[?]")
            matches = [root / name for name in sorted(glob(pattern, root_dir=root, recursive=True))]
            # Excel keeps a lock file named ~$... beside a workbook that is open.
            matches = [file for file in matches if file.is_file() and file.name[:2] != "~$"]
            if not matches:
                raise ConfigError(f"{root / path}: no file matches. Check the pattern.")
            files += matches
        return list(dict.fromkeys(files))

    def absolute(self) -> "DatasetSource":
        """The same, whatever the working folder becomes."""
        paths = [str(Path(path).absolute()) for path in self._paths()]
        return structs.replace(self, path=paths[0] if len(paths) == 1 else paths)


def file_source(dataset: object) -> DatasetSource | None:
    """The block that a path or a list of paths stands for. Rows from Python have none."""
    if isinstance(dataset, DatasetSource):
        return dataset
    if isinstance(dataset, str | os.PathLike):
        return DatasetSource(path=os.fspath(dataset))
    paths = dataset if isinstance(dataset, list | tuple) else ()
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return DatasetSource(path=[os.fspath(path) for path in paths])
    return None
