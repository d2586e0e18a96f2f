"""A project that fits the function or the data file that `init` is given."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from oloproof.datasets.guessing import column_names, ending_like, guessed_columns
from oloproof.datasets.reading import read_dataset
from oloproof.datasets.source import DatasetSource
from oloproof.datasets.tables import fold
from oloproof.errors import ConfigError
from oloproof.examples.signatures import FunctionShape, shape_of
from oloproof.models.messages import is_conversation
from oloproof_events.case import Case

CRITERION = "correct"
_CASES, _PROMPT, _ADAPTER = "cases.jsonl", "prompt.txt", "oloproof_system"
_SAMPLE, _MOST_LABELS, _SHORT_WORDS, _COLUMNS_LISTED = 5000, 100, 5, 30
_ANSWER_KEYS = ("answer", "label", "output", "text", "response", "reply", "result")
_CONTEXT_NAMES = ("context", "passage", "document", "choices", "options")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Fitted(NamedTuple):
    texts: dict[str, str]
    """Each file but the policy, by its path within the project."""
    to_do: str = ""
    """What must be done before a run means anything."""
    columns: Mapping[str, Any] = {}
    """By part of a case, the columns that it is mapped to."""
    cases: int = 0
    """How many there are, up to the number that was sampled."""


def fitted(folder: Path, system: str | None, data: Path | None, named: dict[str, str]) -> Fitted:
    """`named` holds the columns that the user chose, by part of a case."""
    shape = _function(system, folder) if system else None
    texts: dict[str, str] = {}
    dataset: Any = _CASES
    columns: dict[str, Any] = {}
    has_outputs, to_do = False, ""
    if data:
        columns, has_outputs = _dataset_block(data, shape, named)
        cases = _first_cases(data, columns, with_outputs=has_outputs)
        if not _references(cases):
            raise ConfigError(
                f"No column of {data.name} is known to hold the right answers. Name one with "
                f"--expected. {_listed(column_names(data))} To have a model judge the outputs "
                "instead, start from `oloproof init --example judged_answers`."
            )
        path = Path(os.path.relpath(data.resolve(), folder.resolve())).as_posix()
        dataset = {"path": path, **columns} if columns else path
    else:
        assert shape
        row = _first_row(shape)
        cases, texts[_CASES] = [Case(**row)], json.dumps(row) + "\n"
        to_do = f"put your own cases in {_CASES}"
    block: dict[str, Any]
    if system and shape:
        block = {"name": system.rpartition(":")[2], "callable": system}
        if len(shape.arguments) > 1:
            block["callable"], texts[f"{_ADAPTER}.py"] = (
                f"{_ADAPTER}:answer",
                _adapter(system, shape),
            )
        block |= {"params": shape.params} if shape.params else {}
    elif has_outputs:
        block = {"name": "recorded", "recorded": True}
    else:
        model = {"provider": "openai", "model": "gpt-4.1-mini", "template_file": _PROMPT}
        block, texts[_PROMPT] = {"name": "prompt", "prompt": model}, _prompt(cases)
        to_do = f"check {_PROMPT} and the model in oloproof.yaml, set OPENAI_API_KEY"
    config = {
        "version": 1,
        "project": re.sub(r"[^\w-]+", "-", folder.resolve().name).strip("-") or "project",
        "dataset": dataset,
        "system": block,
        "evaluators": [_evaluator(cases, shape, is_prompt=_PROMPT in texts)],
        "concurrency": "auto",
    }
    heading = (
        "# What to run and how to judge it. `oloproof schema` writes a schema for your editor.\n"
    )
    written = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    return Fitted({"oloproof.yaml": heading + written, **texts}, to_do, columns, len(cases))


def _function(system: str, folder: Path) -> FunctionShape:
    if shape := shape_of(system, folder):
        return shape
    if folder.resolve() != Path.cwd() and shape_of(system, Path()):
        raise ConfigError(
            f"{system} is imported from the project's folder, and is not in {folder}. Run "
            "`oloproof init` in the folder that holds it."
        )
    return FunctionShape()  # an installed package, or one that is yet to be written


def _first_cases(data: Path, columns: dict[str, Any], *, with_outputs: bool = False) -> list[Case]:
    source = DatasetSource(**columns, path=data.name)
    rows = read_dataset(source, data.parent, lambda _: None, with_outputs=with_outputs)
    return [case for _, case in islice(rows, _SAMPLE)]


def _tells_rows_apart(data: Path, column: str) -> bool:
    """A `Ticket ID` may, where a `Customer ID` does not."""
    with suppress(ConfigError):
        cases = _first_cases(data, {"id": column, "input": column})
        return len({case.id for case in cases}) == len(cases)
    return False


def _listed(names: list[str]) -> str:
    return f"Its columns are: {', '.join(names[:_COLUMNS_LISTED]) or 'none'}."


def _dataset_block(
    data: Path, shape: FunctionShape | None, named: dict[str, str]
) -> tuple[dict[str, Any], bool]:
    """The columns to map, and whether the outputs are among them."""
    names = column_names(data)
    wanted = shape and (shape.arguments if len(shape.arguments) > 1 else shape.input_keys)
    by_name = {fold(name): name for name in names}
    inputs = {key: by_name[fold(key)] for key in wanted or () if fold(key) in by_name}
    lone = {} if wanted or not shape else {"input": by_name.get(fold(shape.arguments[0]), "")}
    columns: dict[str, Any] = guessed_columns(
        [name for name in names if name not in inputs.values()],
        {part: name for part, name in lone.items() if name} | named,
    )
    unused = [name for name in names if name not in [*columns.values(), *inputs.values()]]
    ids = ending_like("id", unused)
    unused = [name for name in unused if name not in ids]
    if "id" not in columns and (key := next((n for n in ids if _tells_rows_apart(data, n)), None)):
        columns = {"id": key, **columns}
    if "input" not in columns and not inputs:
        # Of two columns that nothing else names, the first is the input and the second the answer.
        is_pair = len(unused) == 2 and "expected" not in columns
        likely = ending_like("input", unused) or (unused[:1] if is_pair else unused)
        if len(likely) != 1:
            raise ConfigError(
                f"No column of {data.name} is known to hold the inputs. Name one with --input. "
                f"{_listed(names)}"
            )
        columns["input"] = likely[0]
        unused.remove(likely[0])
    if wanted and columns.get("input") != "input":
        if lacking := [key for key in wanted if key not in inputs]:
            if len(lacking) > 1 or "input" not in columns:
                raise ConfigError(
                    f"The function takes '{lacking[0]}', but {data.name} has no such column. "
                    f"Rename one of {', '.join(names)}."
                )
            inputs[lacking[0]] = columns["input"]
        columns["input"] = inputs
    elif not shape and columns["input"] != "input":
        context = [name for name in unused if fold(name) in _CONTEXT_NAMES]
        columns["input"] = [*context, columns["input"]] if context else columns["input"]
    has_outputs = "output" in columns and not shape
    if not has_outputs:
        columns.pop("output", None)
    if "expected" not in columns and len(unused) == 1 and fold(unused[0]) not in _CONTEXT_NAMES:
        columns["expected"] = unused[0]
    return {part: name for part, name in columns.items() if name != part}, has_outputs


def _answer_key(keys: tuple[str, ...]) -> str | None:
    return next((key for key in (*_ANSWER_KEYS, *keys) if key in keys), None)


def _first_row(shape: FunctionShape) -> dict[str, Any]:
    keys = shape.arguments if len(shape.arguments) > 1 else shape.input_keys
    given = {key: f"a {key}" for key in keys} or f"a {shape.arguments[0]}"
    key = _answer_key(shape.output_keys)
    right = "the right answer"
    return {"id": "case-1", "input": given, "expected": {key: right} if key else right}


def _adapter(system: str, shape: FunctionShape) -> str:
    module, _, name = system.partition(":")
    define, wait = ("async def", "await ") if shape.is_async else ("def", "")
    arguments = ", ".join(f'{key}=case["{key}"]' for key in shape.arguments)
    return (
        f'"""A case has one input, so this spreads it over the arguments of {name}."""\n\n'
        f"import {module}\n\n\n"
        f"{define} answer(case, **params):\n"
        f"    return {wait}{module}.{name}({arguments}, **params)\n"
    )


def _references(cases: list[Case]) -> list[Any]:
    return [case.expected for case in cases if case.expected is not None]


def _labels(references: list[Any]) -> list[str]:
    """The classes, if the references are a few short texts that each come up again and again."""
    if not all(isinstance(one, str) and len(one.split()) <= _SHORT_WORDS for one in references):
        return []
    labels = sorted(set(references))
    return labels if len(labels) <= min(_MOST_LABELS, len(references) / 2) else []


def _are_numbers(references: list[Any]) -> bool:
    return bool(references) and all(_NUMBER.fullmatch(str(one)) for one in references)


def _prompt(cases: list[Case]) -> str:
    references, given = _references(cases), cases[0].input
    if labels := _labels(references):
        task = f"Answer with exactly one of these labels, and nothing else: {', '.join(labels)}"
    elif _are_numbers(references):
        task = "Answer the question. End your answer with the number."
    elif references and isinstance(references[0], dict):
        task = f"Answer with a JSON object that has these keys: {', '.join(references[0])}"
    else:
        task = "Answer as briefly as you can."
    # The labels are the user's text, and must not be read as a template.
    task = re.sub(r"\{(?=[{%#])", "{{ '{' }}", task)
    if is_conversation(given):
        return f"{task}\n"
    keys = list(given) if isinstance(given, dict) else []
    if keys and all(k.isidentifier() and all(_has(c.input, k) for c in cases) for k in keys):
        return f"{task}\n\n" + "".join(f"{key}: {{{{ input.{key} }}}}\n" for key in keys)
    return f"{task}\n\n{{{{ input }}}}\n"


def _has(value: Any, key: str) -> bool:
    return isinstance(value, dict) and key in value


def _evaluator(
    cases: list[Case], shape: FunctionShape | None, *, is_prompt: bool
) -> dict[str, Any]:
    references, returned = _references(cases), shape.output_keys if shape else ()
    fields: dict[str, Any] = {}
    if isinstance(references[0], dict):
        shared = tuple(key for key in references[0] if key in returned)
        if key := _answer_key(shared):
            return {"type": "exact_match", "criterion": CRITERION, "field": key}
        fields = {"extract": "json"} if is_prompt else {}
        return {"type": "exact_match", "criterion": CRITERION, **fields}
    if key := _answer_key(returned):
        fields = {"field": key}
    if isinstance(references[0], list) and is_prompt:
        fields["match"] = "any"
    if _are_numbers(references) and not _labels(references):
        kind, more = "numeric_match", {"extract": "last_number"} if is_prompt else {}
        return {"type": kind, "criterion": CRITERION, **fields, **more}
    words = sorted(len(one.split()) for one in references if isinstance(one, str))
    if words and words[len(words) // 2] > _SHORT_WORDS:
        return {"type": "token_f1", "criterion": CRITERION, **fields, "pass_at": 0.5}
    lenient = {"normalize": ["case", "space", "punctuation"]} if is_prompt else {}
    return {"type": "exact_match", "criterion": CRITERION, **fields, **lenient}
