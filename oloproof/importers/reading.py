"""Reading per-case results from our own form, promptfoo, Inspect AI and DeepEval."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from oloproof.datasets.json_rows import read_json_rows
from oloproof.datasets.tables import TABLE_SUFFIXES
from oloproof.errors import ConfigError, nearest
from oloproof.files.text import open_bytes
from oloproof.importers.deepeval import read_deepeval
from oloproof.importers.documents import read_document
from oloproof.importers.native import read_native
from oloproof.importers.promptfoo import read_promptfoo
from oloproof.importers.scores import Scores, observed
from oloproof.values.json import TOO_DEEP, shown

# Each tool, and the keys that give away its file or first row. Inspect has "results" too.
_SIGNS = {
    "oloproof": (),
    "inspect": ("eval",),
    "promptfoo": ("results", "testIdx"),
    "deepeval": ("testCases", "conversationalTestCases", "testRunData"),
}
TOOLS = tuple(_SIGNS)


def read_scores(
    path: Path,
    tool: str | None = None,
    *,
    select: str | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> Scores:
    """Read one file, written by `tool` (one of `TOOLS`) or recognised by its content.

    `select` picks one prompt and provider from a promptfoo file that has several. `ranges`
    declares the range of scores, by criterion, for tools that record none.
    """
    if tool is not None and tool.lower() not in TOOLS:
        fix = nearest(tool, TOOLS) or f" Choose from {', '.join(TOOLS)}."
        raise ConfigError(f"--from {shown(tool)} is not a known tool.{fix}")
    try:
        scores = _read(path, tool and tool.lower(), select)
    except RecursionError:
        raise ConfigError(f"{path.name}:1: the JSON {TOO_DEEP}. Flatten it.") from None
    if not scores.cases or not scores.criteria:
        raise ConfigError(f"{path.name}:1: the file holds no results. Export it again.")
    if select is not None and scores.tool != "promptfoo":
        raise ConfigError(f"{path.name}: --select is for promptfoo's files. Leave it out.")
    for name, bounds in (ranges or {}).items():
        _declare_range(scores, name, *bounds)
    return scores


def _read(path: Path, tool: str | None, select: str | None) -> Scores:
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        if tool not in (None, "oloproof"):
            raise ConfigError(f"{path.name}: {tool}'s tables are not read. Export it as JSON.")
        return read_native(path)
    with open_bytes(path) as file:
        is_archive = file.read(2) == b"PK"
    if is_archive and suffix in (".xlsx", ".ods"):
        raise ConfigError(f"{path.name}: workbooks are not read. Save it as CSV (UTF-8).")
    document = None
    if not is_archive and suffix not in (".jsonl", ".ndjson"):
        document = read_document(path)
    match "inspect" if is_archive else tool or _recognise(path, document):
        case "inspect":
            from oloproof.importers import inspect_ai

            if is_archive:
                return inspect_ai.read_inspect_archive(path)
            return inspect_ai.read_inspect_json(path, document)
        case "promptfoo":
            return read_promptfoo(path, document, select)
        case "deepeval":
            return read_deepeval(path, document)
        case _:
            return read_native(path)


def _recognise(path: Path, document: Any) -> str:
    if not isinstance(document, dict):
        _, document = next(read_json_rows(path), (1, None))
    keys = document if isinstance(document, dict) else {}
    return next((tool for tool, signs in _SIGNS.items() if keys.keys() & signs), "oloproof")


def _declare_range(scores: Scores, name: str, low: float, high: float) -> None:
    names = [name for name, criterion in scores.criteria.items() if criterion.kind == "score"]
    if name not in names:
        fix = nearest(name, names) or " Remove its range."
        raise ConfigError(f"{scores.file}: there is no score named {shown(name)}.{fix}")
    if not float("-inf") < low < high < float("inf"):
        raise ConfigError(f"the range of {name} is {low:g} to {high:g}. Give a low, then a high.")
    for value in observed(scores, name):
        if not low <= value <= high:
            raise ConfigError(
                f"{scores.file}: {name} has the score {value}, outside {low:g} to {high:g}. "
                "Correct the range."
            )
    scores.criteria[name] = replace(scores.criteria[name], range=(float(low), float(high)))
