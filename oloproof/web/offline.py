"""The page itself. It fetches nothing, and runs only the script whose hash it names."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from html import escape
from itertools import chain
from typing import Any

from markupsafe import Markup

from oloproof.report.cases.table import CaseTable
from oloproof.report.classifiers import ClassifierTables
from oloproof.report.views import View
from oloproof.web import classifiers
from oloproof.web.explorer import Explorer
from oloproof.web.rendering import STATIC, embeddable, environment
from oloproof_events.storage.store import Store
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import case_answers
from oloproof_projections.run.cases import Cases

MOST_CASES = 100_000
_SLICE = 100
_DATA = b'<script id="explorer-data" type="application/json">'


def _inlined(*names: str) -> dict[str, Markup]:
    text = "".join((STATIC / name).read_text("utf-8") for name in names)
    digest = b64encode(sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": Markup(f"'sha256-{digest}'")}


def _in_parts(data: dict[str, Any]) -> Iterator[bytes]:
    """Its JSON, with each list a slice at a time."""
    for number, (key, value) in enumerate(data.items()):
        yield b"%b%b:" % (b"," if number else b"{", embeddable(key))
        if not isinstance(value, list):
            yield embeddable(value)
            continue
        yield b"["
        for start in range(0, len(value), _SLICE):
            yield b"," * bool(start) + embeddable(value[start : start + _SLICE])[1:-1]
        yield b"]"
    yield b"}"


def page(
    view: View, store: Store, *, include_content: bool, most_cases: int = MOST_CASES
) -> Iterable[bytes]:
    """Its UTF-8, in parts. `store` holds the view's runs. Without `include_content`, the page
    names what an export with no content names, and counts."""
    controls = cases = models = None
    if view.runs:
        table = CaseTable.of(store, view)
        if include_content and view.runs[0].run in (journal := Journal(store)).runs:
            table.people = case_answers(journal, view.runs[0])
        explorer = Explorer(table)
        controls = explorer.controls(with_content=include_content)
        cases = explorer.everything(most_cases, with_content=include_content)
        tables = ClassifierTables.of(Cases(store, view.runs[0]))
        models = classifiers.described(tables, with_content=include_content)
    html = (
        environment()
        .get_template("report.html")
        .render(
            view=view if include_content else view.without_content(),
            controls=controls,
            cases=cases,
            classifiers=models,
            style=_inlined("report.css", "explorer.css"),
            script=_inlined("explorer.js"),
        )
    ).encode()
    if not cases:
        return [html]
    # The cases are nearly all of the page, and a template would copy them five times over.
    before, _, after = html.partition(_DATA + b"null")
    return chain([before, _DATA], _in_parts(cases), [after])


def framed(html: str) -> str:
    """For a notebook. The frame has an origin of its own, so neither can reach into the other."""
    return (
        '<iframe title="Oloproof report" sandbox="allow-scripts" width="100%" height="720" '
        f'frameborder="0" srcdoc="{escape(html)}"></iframe>'
    )
