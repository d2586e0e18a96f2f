"""Datasets in YAML. As in settings, `no`, `007` and dates stay text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oloproof.datasets.nested import nested_rows
from oloproof.datasets.rows import FileRows, WantedColumns
from oloproof.datasets.source import DatasetSource
from oloproof.errors import ConfigError
from oloproof.settings.scalars import free_value
from oloproof.settings.yaml_tree import Bare, Items, YamlMapping, read_yaml

OPTIONS = ("rows",)
MAX_MEGABYTES = 32

_LABELS = ("id", "group_id", "time_order")


def read(path: Path, source: DatasetSource, wanted: WantedColumns) -> FileRows:
    return FileRows(_rows(path, source, wanted))


def _rows(path: Path, source: DatasetSource, wanted: WantedColumns) -> Iterator[tuple[int, Any]]:
    document, line = read_yaml(path, MAX_MEGABYTES), 1
    labels = [getattr(source, part) or part for part in _LABELS]
    as_typed = [*labels, *source.types, *source.split]
    try:
        if source.rows is None and not isinstance(document, Items):
            raise ConfigError(
                "the file is not a list of cases. Start each with '- ', or say where the list is: "
                "dataset: {path: FILE, rows: KEY}"
            )
        rows = document if source.rows is None else nested_rows(document, source.rows, wanted)
        for row in rows:
            if not isinstance(row, YamlMapping):
                yield line, free_value(row, ())
                continue
            line = min(row.lines.values(), default=line)
            plain = free_value(row, ())
            for key in as_typed:  # The id 1.10 is not the id 1.1.
                if type(row.get(key)) is Bare and plain[key] is not None:
                    plain[key] = str(row[key])
            yield line, plain
    except ConfigError as error:
        raise ConfigError(f"{path.name}:{line}: {error}") from None
