"""Streaming the cases of a dataset, in any of its forms, with every row checked."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from oloproof.datasets.cells import EXACT_FLOATS
from oloproof.datasets.columns import Layout, check_names, declared_links
from oloproof.datasets.conversations import conversation_input
from oloproof.datasets.ids import generated_id
from oloproof.datasets.python_rows import frame_rows, is_frame, plain_row
from oloproof.datasets.rows import FileRows, RowWithNan, WantedColumns
from oloproof.datasets.source import PARTS, PARTS_WITH_OUTPUT, DatasetSource, file_source
from oloproof.datasets.tables import TABLE_SUFFIXES, MissingColumn
from oloproof.errors import ConfigError
from oloproof.files.text import format_suffix
from oloproof.values.json import shown
from oloproof_events.case import Case

__all__ = ["Dataset", "DatasetSource", "read_dataset"]

_Records = Iterator[tuple[int, Any]]

_READERS = {
    **dict.fromkeys(TABLE_SUFFIXES, "delimited"),
    **dict.fromkeys((".yaml", ".yml"), "yaml_files"),
    **dict.fromkeys((".xlsx", ".xlsm", ".ods"), "workbooks"),
    ".parquet": "parquet",
}
"""By suffix, the module whose `read` gives a file's rows. Any other file is JSON."""
_BINARY_READERS = ("workbooks", "parquet")
_FORMAT_OPTIONS = ("delimiter", "columns", "sheet", "rows")
_UNREAD_SUFFIXES = {".xls", ".xlsb", ".numbers", ".zip", ".tar", ".arrow", ".bz2", ".xz", ".zst"}
_MAX_REMEMBERED_SHAPES = 1000
_LINES_PER_FILE = 1 << 40
_RECORDED = "recorded"


def read_dataset(
    source: Any, root: Path, warn: Callable[[str], None], *, with_outputs: bool = False
) -> "Dataset":
    """The dataset in files (relative to `root`), an iterable of dicts or a pandas DataFrame.

    `with_outputs` also reads each row's recorded output, into `Case.output`.
    """
    if block := file_source(source):
        return Dataset(block, block.files(root), warn, with_outputs)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise ConfigError(
            f"dataset is {shown(source)}. Give a path, a DatasetSource, a list of dicts or a "
            "DataFrame."
        )
    return Dataset(source, [], warn, with_outputs)


class Dataset:
    """Iterating streams `(line, Case)`, keeping only the ids in memory.

    A fault is raised when its row is reached, and some only after the last row. So read to the
    end before acting on any. Rows from Python have no `files`, and their lines count from 1.
    Beyond the first file, a line is a number that only `where` can read.
    """

    def __init__(
        self, source: Any, files: list[Path], warn: Callable[[str], None], with_outputs: bool
    ) -> None:
        self.files = files
        self.with_outputs = with_outputs
        self._source = source
        self._warn = warn
        self._parts = PARTS_WITH_OUTPUT if with_outputs else PARTS
        self._part_set = frozenset(self._parts)
        self._shapes: set[tuple[str, ...]] = set()

    def where(self, line: int) -> str:
        """The place of a row, to start a message with."""
        if not self.files:
            return f"dataset row {line}"
        number, line = divmod(line, _LINES_PER_FILE)
        path = self.files[number]
        namesakes = sum(file.name == path.name for file in self.files) > 1
        name = f"{path.parent.name}/{path.name}" if namesakes else path.name
        reader = _reader_of(path, self._source)
        has_lines = reader != "parquet" and not (reader == "json_files" and self._source.rows)
        return f"{name}:{line}" if has_lines else f"{name}, row {line}"

    def folder(self, line: int) -> Path | None:
        """That of the row's file."""
        return self.files[line // _LINES_PER_FILE].parent if self.files else None

    def __iter__(self) -> Iterator[tuple[int, Case]]:
        return self._with_any_output() if self.with_outputs else self._cases()

    def _with_any_output(self) -> Iterator[tuple[int, Case]]:
        has_output = False
        for line, case in self._cases():
            has_output = has_output or case.output is not UNSET or bool(case.recorded)
            yield line, case
        if not has_output:
            raise self._at(
                1,
                "no row has an 'output'. Add the system's answers, or name their column: "
                "dataset: {path: FILE, output: COLUMN}",
            )

    def _cases(self) -> Iterator[tuple[int, Case]]:
        lines: dict[str, int] = {}
        first: tuple[int, Case] | None = None
        ungrouped = unordered = warned = False
        for line, record in self._records():
            try:
                row = self._row(record)
            except ConfigError as error:
                raise self._at(line, error) from None
            generated = not row.id
            if generated:
                row = replace(row, id=generated_id(row))
                if not warned:
                    warned = True
                    self._warn(
                        f"{self.where(line)}: rows without an id get one made from their content, "
                        "which changes when the row is edited. Add ids to keep track of cases."
                    )
            if row.id in lines:
                raise self._duplicate(row.id, lines[row.id], line, generated)
            lines[row.id] = line
            if first is None:
                first = line, row
                ungrouped, unordered = row.group_id is None, row.time_order is None
            if (row.group_id is None) is not ungrouped:
                raise self._all_or_none("group_id", first[0], line, ungrouped)
            if (row.time_order is None) is not unordered:
                raise self._all_or_none("time_order", first[0], line, unordered)
            yield line, row
        if first is None:
            where = f"{self.where(1)}: " if self.files else ""
            raise ConfigError(f"{where}the dataset has no cases. Add at least one row.")

    def _row(self, record: Any) -> Case:
        """The checked case, with an empty id if it has none."""
        if type(record) is not dict:
            record = self._plain(record)
        if not self._part_set.issuperset(record):
            self._check_keys(record, self._parts)
        get = record.get
        case_id, value, metadata = get("id"), get("input"), get("metadata")
        group, order = get("group_id"), get("time_order")
        if value is None and (value := conversation_input(record)) is None:
            raise _no_input(record)
        if type(case_id) is not str or not case_id.strip():
            case_id = "" if case_id is None else _label(case_id, "id")
        if metadata is None:
            metadata = {}
        elif type(metadata) is not dict:
            raise ConfigError(
                f'metadata is {shown(metadata)}. Write an object, such as {{"topic": "billing"}}.'
            )
        return Case(
            case_id,
            value,
            get("expected"),
            metadata,
            None if group is None else _label(group, "group_id"),
            None if order is None else _label(order, "time_order"),
            get("output", UNSET) if self.with_outputs else UNSET,
            _recorded(record) if self.with_outputs else None,
        )

    def _check_keys(self, record: dict[str, Any], wanted: Collection[str]) -> None:
        shape = tuple(record)
        if shape not in self._shapes:
            check_names(record, wanted)
            if len(self._shapes) < _MAX_REMEMBERED_SHAPES:
                self._shapes.add(shape)

    def _plain(self, record: Any) -> dict[str, Any]:
        if not isinstance(record, Mapping):
            raise _not_an_object(record)
        if "input" not in record and (conversation := conversation_input(record)):
            record = {**record, "input": conversation}
        more = (_RECORDED,) if self.with_outputs and _recorded(record) else ()
        return plain_row(record, (*self._parts, *more))

    def _records(self) -> _Records:
        """Each row as a dict with the parts of a case as its keys."""
        source = self._source
        if len(self.files) == 1:
            return self._file(0)
        if self.files:
            return chain.from_iterable(map(self._one_of_several, range(len(self.files))))
        if is_frame(source):
            return self._mapped(DatasetSource(path=""), frame_rows(source), 0)
        return self._each(enumerate(source, 1), self._plain)

    def _one_of_several(self, number: int) -> _Records:
        """An empty file among several is refused too, as its cases would be lost unnoticed."""
        records = self._file(number)
        if (first := next(records, None)) is None:
            raise self._at(number * _LINES_PER_FILE + 1, "the file has no cases. Leave it out.")
        return chain([first], records)

    def _file(self, number: int) -> _Records:
        source, path, offset = self._source, self.files[number], number * _LINES_PER_FILE
        suffix, name = format_suffix(path), _reader_of(path, source)
        if name in _BINARY_READERS and path.suffix.lower() == ".gz":
            raise self._at(offset + 1, f"{suffix} files are compressed already. Unpack it.")
        for option in _FORMAT_OPTIONS:
            readers = (
                {_reader_of(file, source) for file in self.files} if getattr(source, option) else ()
            )
            if readers and not any(option in _module(each).OPTIONS for each in readers):
                raise self._at(offset + 1, f"`{option}` is not for this format. Remove it.")
        required = [link.column for link in declared_links(source, self._parts)]
        if source.input is None and not source.has_conversations:
            required.append("input")
        try:
            rows = file_rows(path, source, WantedColumns(self._parts, required))
        except MissingColumn as error:
            raise ConfigError(
                f"{error} The dataset block says which columns to use: "
                "dataset: {path: FILE, input: COLUMN, expected: COLUMN}; and `columns` names them "
                "if there is no header."
            ) from None
        if offset:
            rows = rows._replace(rows=((offset + line, row) for line, row in rows.rows))
        if source.columns and rows.columns:
            rows = rows._replace(rows=self._without_margins(rows.rows))
        is_mapped = declared_links(source, self._parts) or source.types or source.split
        if rows.columns is None and rows.is_json and not is_mapped:
            return iter(rows.rows)
        return self._mapped(source, rows, offset)

    def _without_margins(self, rows: Iterable[tuple[int, dict[str, str]]]) -> _Records:
        """With no header to mark where a table starts, a title or a total would become a case."""
        line, cells = 0, list[str]()
        for number, (line, row) in enumerate(rows):
            cells = [cell.strip() for name, cell in row.items() if name]
            if not number and len(cells) > 1 and not any(cells[1:]):
                raise self._at(line, "the first row looks like a title. Remove it, or fill it in.")
            yield line, row
        if not all(cells) and cells[0].rstrip(":").lower() in ("total", "totals", "sum"):
            raise self._at(line, "the last row looks like a total. Remove it, or fill it in.")

    def _mapped(self, source: DatasetSource, rows: FileRows, offset: int) -> _Records:
        try:
            layout = Layout(source, self._parts, rows.columns, rows.delimiter)
        except ConfigError as error:
            raise self._at(offset + rows.header_line, error) from None

        def case(row: Any) -> dict[str, Any]:
            if rows.columns is None:
                if not isinstance(row, dict):
                    raise _not_an_object(row)
                self._check_keys(row, layout.keys)
            record = layout.case(row)
            if self.with_outputs:
                record[_RECORDED] = _recorded(row)
            if "input" not in record:
                if not (conversation := conversation_input(row)):
                    raise _no_input(row)
                record["input"] = conversation
            return record if rows.is_json and type(row) is not RowWithNan else self._plain(record)

        has_rows = False
        for record in self._each(rows.rows, case):
            has_rows = True
            yield record
        if has_rows and layout.never_found:
            name = shown(min(layout.never_found))
            raise self._at(
                offset + 1, f"no row has {name}, which the dataset block names. Correct it."
            )

    def _each(self, rows: Iterable[tuple[int, Any]], change: Callable[[Any], Any]) -> _Records:
        for line, row in rows:
            try:
                yield line, change(row)
            except ConfigError as error:
                raise self._at(line, error) from None

    def _at(self, line: int, cause: object) -> ConfigError:
        return ConfigError(f"{self.where(line)}: {cause}")

    def _duplicate(self, case_id: str, first: int, line: int, generated: bool) -> ConfigError:
        if generated:
            cause = f"this row repeats {self.where(first)}. Remove one, or give each an id."
        else:
            cause = f"the id {shown(case_id)} is also at {self.where(first)}. Make each unique."
        return self._at(line, cause)

    def _all_or_none(self, key: str, first: int, line: int, here: bool) -> ConfigError:
        has, lacks = (line, first) if here else (first, line)
        return self._at(
            lacks, f"this row has no {key}, but {self.where(has)} has. Give it to all rows or none."
        )


def _reader_of(path: Path, source: DatasetSource) -> str:
    is_table = source.delimiter or (source.columns and "json" not in format_suffix(path))
    return _READERS.get(format_suffix(path), "delimited" if is_table else "json_files")


def file_rows(path: Path, source: DatasetSource, wanted: WantedColumns) -> FileRows:
    """A file's rows as they are, before any column is mapped."""
    if (suffix := format_suffix(path)) in _UNREAD_SUFFIXES:
        fix = "Save it as .xlsx, CSV (UTF-8), Parquet or JSONL."
        raise ConfigError(f"{path.name}:1: {suffix} files are not read. {fix}")
    rows: FileRows = _module(_reader_of(path, source)).read(path, source, wanted)
    return rows


def _module(reader: str) -> Any:
    """Imported when used, since some readers load large libraries."""
    return import_module(f"{__package__}.{reader}")


def _recorded(record: Mapping[Any, Any]) -> dict[str, Any] | None:
    """Only an object counts, since a table may have a column of dates under this name."""
    recorded = record.get(_RECORDED)
    return recorded if type(recorded) is dict else None


def _label(value: Any, key: str) -> str:
    if type(value) is int or (type(value) is str and value.strip()):
        return str(value)
    if type(value) is float and value.is_integer():  # pandas widens a column that has gaps.
        if abs(value) < EXACT_FLOATS:
            return str(int(value))
        raise ConfigError(f"{key} is {shown(value)}, which has lost digits. Save it as text.")
    raise ConfigError(f"{key} is {shown(value)}. Write non-empty text or a whole number.")


def _not_an_object(record: Any) -> ConfigError:
    return ConfigError(f'the row is {shown(record)}. Write an object, such as {{"input": "Hi"}}.')


def _no_input(record: dict[str, Any]) -> ConfigError:
    if "input" in record:
        return ConfigError("the input is null. Fill it in, or remove the row.")
    if len(record) <= 3 and any(type(value) is list for value in record.values()):
        fix = "If it wraps the list of cases, say where that is: dataset: {path: FILE, rows: KEY}"
    else:
        fix = "Add it, or name the key to use: dataset: {path: FILE, input: KEY}"
    keys = ", ".join(map(shown, list(record)[:8])) or "no keys"
    return ConfigError(f"the row has no 'input' (it has {keys}). {fix}")


def repeats_sampled(source: object) -> bool:
    return isinstance(source, DatasetSource) and source.repeats == "sampled"
