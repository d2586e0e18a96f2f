"""Where a document's passages can be looked up: a file, a mapping or the user's function."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from inspect import iscoroutinefunction
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import DecodeError, ValidationError, convert, json, to_builtins

from oloproof.calls.steps import Failure
from oloproof.datasets.json_rows import read_json_rows
from oloproof.errors import ConfigError
from oloproof.files.text import format_suffix, open_bytes, read_text
from oloproof.systems.artifacts import Passage
from oloproof.systems.callable import name_of
from oloproof.systems.loading import load
from oloproof.systems.relevance import with_text_ids

Corpus = str | PathLike[str] | Mapping[Any, Any] | Callable[[str], Any]
LookUp = Callable[[str], list[Passage]]

_OBJECT_MEGABYTES = 200
_ID_KEYS = ("doc_id", "id", "_id")
_SHAPES = "A document is its text, a Passage, a list of those, or None."


def look_up_in(corpus: Corpus | None, wanted: Collection[str]) -> LookUp:
    """A file is read at once, for just the `wanted` documents. A function is asked when needed."""
    if corpus is None:
        return lambda _: []
    if callable(corpus):
        return cache(lambda doc_id: _asked(corpus, doc_id))
    if isinstance(corpus, Mapping):
        entries: Iterator[tuple[str, str, Any]] = _entries(corpus, "corpus")
    elif isinstance(corpus, str | PathLike):
        entries = _file_entries(Path(corpus))
    else:
        raise ConfigError("`corpus` is a file, a mapping from doc_id to text, or a function.")
    documents: dict[str, list[Passage]] = {}
    for place, doc_id, document in entries:
        if doc_id in wanted:
            documents.setdefault(doc_id, []).extend(_passages(doc_id, document, place))
    return lambda doc_id: documents.get(doc_id, [])


def named_function(name: str, root: Path) -> Callable[[str], Any]:
    """`module:function`, which is imported only once it is needed, and so after the system."""

    def function(doc_id: str) -> Any:
        return _checked(load(name, root, "corpus"))(doc_id)

    function.__name__ = name
    return function


def _checked(function: Any) -> Any:
    if iscoroutinefunction(function) or not callable(function):
        raise ConfigError(f"{name_of(function)} must be a sync function that takes a doc_id.")
    return function


def _asked(function: Callable[[str], Any], doc_id: str) -> list[Passage]:
    place = f"{name_of(function)}({doc_id!r})"
    try:
        document = _checked(function)(doc_id)
        document = list(document) if isinstance(document, Iterator) else document
    except KeyError:
        return []
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        failure = Failure.of(error)
        raise ConfigError(f"{place} failed: {failure.type}: {failure.message}") from None
    return _passages(doc_id, document, place)


def _passages(doc_id: str, document: Any, place: str) -> list[Passage]:
    passages = []
    for part in document if isinstance(document, list | tuple) else filter(None, [document]):
        try:
            fields = {"text": part} if isinstance(part, str) else dict(to_builtins(part))
            known = {name: fields[name] for name in fields.keys() & Passage.__struct_fields__}
            passage = convert(with_text_ids(known | {"doc_id": doc_id}), Passage)
        except (ValidationError, TypeError, ValueError) as error:
            raise ConfigError(f"{place}: {error}. {_SHAPES}") from None
        if passage.text is None:
            raise ConfigError(f"{place}: the passage has no `text`. Add it.")
        if passage.text.strip():  # or the generator would be blamed for a blank passage
            passages.append(passage)
    return passages


def _entries(documents: Mapping[Any, Any], name: str) -> Iterator[tuple[str, str, Any]]:
    return ((f"{name}, {key!r}", str(key), document) for key, document in documents.items())


def _file_entries(path: Path) -> Iterator[tuple[str, str, Any]]:
    if format_suffix(path) not in (".json", ".jsonl", ".ndjson"):
        raise ConfigError(
            f"{path}: a corpus is a .jsonl or .json file. For any other source, name a "
            "function of the doc_id, as in `--corpus index:passages_of`."
        )
    if documents := _one_object(path):
        yield from _entries(documents, path.name)
        return
    line = 0
    for line, row in read_json_rows(path):
        ids = (row[key] for key in _ID_KEYS if key in row) if isinstance(row, dict) else iter(())
        doc_id = with_text_ids({"doc_id": next(ids, None)})["doc_id"]
        if not isinstance(doc_id, str):
            raise ConfigError(
                f'{path.name}:{line}: the row has no id. Write {{"doc_id": "a", "text": "..."}}.'
            )
        yield f"{path.name}:{line}", doc_id, row
    if not line:
        raise ConfigError(f"{path.name}:1: the corpus has no documents. Export it again.")


def _one_object(path: Path) -> dict[str, Any] | None:
    """A .json file may map each id to its document. Any other holds rows."""
    with open_bytes(path) as file:
        if format_suffix(path) != ".json" or not file.read(4096).lstrip(
            b"\xef\xbb\xbf \t\r\n"
        ).startswith(b"{"):
            return None
    try:
        return json.decode(read_text(path, _OBJECT_MEGABYTES), type=dict[str, Any])
    except (DecodeError, RecursionError):
        return None
