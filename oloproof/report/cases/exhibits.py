"""A case's material as text for a reviewer. Nothing is cut, and no number is left to a browser,
which would round a long one."""

import re
from base64 import b64encode
from typing import Any

from msgspec import Struct, json

from oloproof.labels.material import materials, question
from oloproof.report.wording.text import printable_lines
from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category
from oloproof_projections.run.cases import Cases, shown_as
from oloproof_projections.run.conversation import Turn
from oloproof_projections.run.media import StoredFile
from oloproof_projections.run.state import RunState

_ONE_LINE = 60


class ExhibitPart(Struct):
    title: str
    entries: list[tuple[str, str]]
    """Each text, after its name if it has one."""


class Exhibit(Struct, omit_defaults=True):
    """A case as a reviewer is shown it."""

    question: str | None
    given: list[ExhibitPart]
    output: ExhibitPart
    """Of a pair, answer A."""
    sources: list[ExhibitPart]
    absent: list[str]
    """What the judge may have read, and is withheld or erased."""
    second: ExhibitPart | None = None
    """Of a pair, answer B."""
    files: list[tuple[str, str]] = []
    """The name and `data:` address of each file that the case names."""


class _Passage(Struct):
    doc_id: str
    text: str
    chunk_id: str | None = None


class _Context(Struct):
    items: list[_Passage]


def _text(value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        data = json.encode(value)
        value = json.format(data, indent=0 if len(data) <= _ONE_LINE else 2).decode()
    return printable_lines(value)


def _entries(value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict) and value:
        return [(_text(name), _text(one)) for name, one in value.items()]
    return [("", _text(value))]


def _source(value: Any) -> list[tuple[str, str]]:
    if turns := shown_as(list[Turn], value, None):
        return [
            (f"{number}. {who}", _text(said))
            for number, turn in enumerate(turns, 1)
            for who, said in (("user", turn.user), ("reply", turn.reply))
        ]
    context = shown_as(_Context, value, None)
    if not (context and context.items):
        return _entries(value)
    return [
        (_text("#".join(filter(None, (p.doc_id, p.chunk_id)))), _text(p.text))
        for p in context.items
    ]


def _title(name: str) -> str:
    """Such as Context for context/v1, and Output A for output_A."""
    words = re.sub(r"/v\d+", "", name).replace("_", " ")
    return words[0].upper() + words[1:]


def data_address(file: StoredFile) -> str:
    return f"data:{file.media_type};base64,{b64encode(file.data or b'').decode()}"


def exhibit(store: Store, state: RunState, criterion: str, unit: int) -> Exhibit | None:
    """None if its input, output, turns or files are withheld or erased: it cannot be judged."""
    cases, evaluator = Cases(store, state), state.definitions.index[criterion]
    absent, material = cases.unit(unit).absent, next(materials(cases, evaluator, [unit]), None)
    if material is None or Category.raw_inputs in absent:
        return None
    given = [ExhibitPart("Input", _entries(material.input))]
    if material.expected is not None:
        given.append(ExhibitPart("Expected", _entries(material.expected)))
    lacking = {"context": Category.artifacts in absent, "rubric": not state.declaration}
    if "trajectory" in state.started.evaluators[evaluator].reads:
        lacking["names of tools"] = Category.span_names in absent
    files = cases.files(cases.unit(unit))
    asked = question(state, evaluator)
    first, *second = (
        ExhibitPart(_title(name), _entries(output)) for name, output in material.outputs.items()
    )
    return Exhibit(
        asked and _text(asked),
        given,
        first,
        [
            ExhibitPart(_title(kind), _source(value))
            for kind, values in material.sources.items()
            for value in values
        ],
        [name for name, lacks in lacking.items() if lacks],
        second[0] if second else None,
        [(_text(file.name), data_address(file)) for file in files if file.data is not None],
    )
